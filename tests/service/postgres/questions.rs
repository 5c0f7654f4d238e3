//! The HTTP API and the policy service while the database is down.

use serde_json::json;

use super::node;
use crate::support::api::Api;
use crate::support::conversation::Conversation;
use crate::support::database::Database;
use crate::support::dsn::{Dsn, HARD};
use crate::support::site::wait_until;

#[test]
#[ignore = "needs PostgreSQL"]
fn an_outage_is_503_for_applications_and_dunno_for_postfix() {
    let mut database = Database::new();
    let site = node(&database);
    let server = site.serve("--http 127.0.0.1:0 --policy 127.0.0.1:0");
    let (api, mut postfix) = (Api::of(&site, &server), Conversation::connect(server.address("policy")));
    api.post_message("", Dsn::new("gone@example.net", HARD)).json();
    api.get("/healthz").json();

    database.stop();
    assert_eq!(postfix.asks_after("gone@example.net"), "action=DUNNO");
    assert_eq!(server.logged("a policy query was let through").len(), 1);
    api.get("/v1/addresses/gone@example.net").is_problem(503, "store");
    api.post("/v1/check", json!({ "addresses": ["gone@example.net"] })).is_problem(503, "store");
    api.post_message("", Dsn::new("other@example.net", HARD)).is_problem(503, "store");
    wait_until(|| api.get("/healthz").status == 503);

    database.start();
    wait_until(|| api.get("/healthz").status == 200);
    assert_eq!(api.get("/v1/addresses/gone@example.net").json()["status"], "suppressed");
    assert!(postfix.asks_after("gone@example.net").starts_with("action=REJECT"));
    let metrics = api.get("/metrics").text;
    assert!(metrics.contains("bouncebox_policy_answers_total{answer=\"store-failed\"} 1\n"), "{metrics}");
}
