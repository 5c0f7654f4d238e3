//! What the HTTP API does, compared with the command line.

use serde_json::{Value, json};

use crate::support::api::{Api, serving};
use crate::support::dsn::{Dsn, FULL, HARD, SPAM, complaint};
use crate::support::site::fields_of;

const FROM_OUTSIDE: &str = "Received: from mx.example.net ([192.0.2.7]) by mail.example.com";

/// The addresses on each page, up to the last.
fn pages(api: &Api, path: &str) -> Vec<String> {
    let (mut pages, mut after) = (Vec::new(), String::new());
    loop {
        let page = api.get(&format!("{path}{after}"));
        pages.push(page.rows("items", "address").join(" "));
        match &page.json()["next"] {
            Value::String(next) => after = format!("&after={next}"),
            _ => return pages,
        }
    }
}

#[test]
fn a_lookup_gives_the_json_of_check_show_and_stats() {
    let (site, server, api) = serving("");
    server.deliver(Dsn::new("gone@example.net", HARD).and("full@example.net", FULL));
    site.json("suppress a/b+c?@bücher.example");
    let addresses = ["Gone@example.net", "full@example.net", "new@example.net", "a/b+c?@bücher.example"];
    let checked = site.json(&format!("check {}", addresses.join(" ")));
    for (path, expected) in addresses[..3].iter().chain(&["a%2Fb+c%3F%40b%C3%BCcher.example"]).zip(&checked) {
        assert_eq!(&api.get(&format!("/v1/addresses/{path}")).json(), expected);
    }
    let batch = api.post("/v1/check", json!({ "addresses": addresses }));
    assert_eq!(batch.rows("items", "status"), ["suppressed", "retrying", "ok", "suppressed"]);
    assert_eq!(batch.json()["items"], json!(checked));
    assert_eq!([api.get("/v1/addresses/gone@example.net/history").json()], *site.json("show gone@example.net"));
    assert_eq!([api.get("/v1/stats?since=2026-01-01").json()], *site.json("stats --since 2026-01-01"));
}

#[test]
fn changes_by_hand_are_logged_with_who_made_them() {
    let (site, _server, api) = serving("");
    let both = ["a@example.net", "b@example.net"];
    let suppressed = api.post("/v1/suppress", json!({ "addresses": both, "reason": "asked", "by": "shop" }));
    assert_eq!(suppressed.rows("items", "status reason changed"), ["suppressed asked true"; 2]);
    let released = api.post("/v1/release", json!({ "addresses": ["a@example.net", "c@example.net"], "note": "back" }));
    assert_eq!(released.rows("items", "status changed"), ["ok true", "ok false"]);
    assert_eq!(api.post("/v1/forget", json!({ "address": "b@example.net" })).json()["changed"], true);
    assert_eq!(
        site.rows("events", "type address by note"),
        [
            "address.suppressed a@example.net shop null",
            "address.released a@example.net api back",
            "address.forgotten null api null"
        ]
    );
}

#[test]
fn pages_are_full_although_most_records_do_not_match() {
    let (_site, _server, api) = serving("");
    for domain in ["a", "b", "c"] {
        let common: Vec<_> = (0..1000).map(|n| format!("{n}@{domain}.example")).collect();
        api.post("/v1/suppress", json!({ "addresses": common })).json();
        api.post("/v1/suppress", json!({ "addresses": [format!("z@{domain}.example")], "reason": "rare" })).json();
        api.post("/v1/release", json!({ "addresses": [common[0]] })).json();
    }
    assert_eq!(pages(&api, "/v1/suppressions?reason=rare&limit=2"), ["z@a.example z@b.example", "z@c.example"]);
    let sizes =
        pages(&api, "/v1/suppressions?domain=b.example&limit=400").into_iter().map(|page| page.split(' ').count());
    assert_eq!(sizes.collect::<Vec<_>>(), [400, 400, 200]);
    assert_eq!(pages(&api, "/v1/suppressions?source=bounce,complaint"), [""]);
    assert_eq!(api.get("/v1/suppressions").rows("items", "address").len(), 100);

    let first = api.get("/v1/events?type=address.released,retry.due&limit=2");
    assert_eq!(first.rows("events", "address"), ["0@a.example", "0@b.example"]);
    let rest = api.get(&format!("/v1/events?type=address.released&after={}", first.json()["after"]));
    assert_eq!(rest.rows("events", "address"), ["0@c.example"]);
    assert_eq!(fields_of(&rest.json(), "after more"), "3006 false");
}

#[test]
fn a_bulk_release_needs_a_filter_and_spares_complaints() {
    let (site, server, api) = serving("");
    server.deliver(Dsn::new("a@example.net", HARD).and("b@example.org", HARD));
    server.deliver(complaint("c@example.net"));
    let release =
        |query: &str, dry_run| api.post(&format!("/v1/suppressions/release{query}"), json!({ "dry_run": dry_run }));
    release("?limit=5", false).is_problem(422, "filter");
    release("?domain=example.net&sinec=2026-01-01", false).is_problem(400, "unknown field `sinec`");
    for dry_run in [true, false] {
        assert_eq!(
            release("?domain=example.net&since=2026-01-01", dry_run).rows("items", "address"),
            ["a@example.net"]
        );
    }
    assert_eq!(site.rows("list", "address"), ["c@example.net", "b@example.org"]);
}

#[test]
fn retries_are_listed_fired_cancelled_and_revived() {
    let (site, server, api) = serving("");
    server.deliver(Dsn::new("a@example.net", FULL).and("b@example.net", FULL).and("c@example.net", SPAM));
    assert_eq!(api.get("/v1/retries").json()["items"], json!(site.json("retries")));
    assert_eq!(pages(&api, "/v1/retries?limit=1")[..2], site.rows("retries", "address"));
    assert_eq!(pages(&api, "/v1/retries?address=b@example.net"), ["b@example.net"]);
    let intervene = |verb, address| api.post(&format!("/v1/retries/{verb}"), json!({ "address": address }));
    assert_eq!(intervene("fire", "a@example.net").rows("items", "type"), ["retry.due"]);
    assert_eq!(intervene("cancel", "b@example.net").rows("items", "type"), ["retry.cancelled"]);
    intervene("cancel", "b@example.net").is_problem(422, "no such retry");

    let dead = api.get("/v1/dead-letters").json();
    assert_eq!(dead["items"], json!(site.json("retries --dead")));
    let revived = api.post("/v1/dead-letters/revive", json!({ "id": dead["items"][0]["id"] }));
    assert_eq!(revived.rows("items", "address"), ["c@example.net"]);
    assert_eq!(pages(&api, "/v1/dead-letters?limit=5"), [""]);
}

#[test]
fn a_posted_message_is_vouched_for_arrives_now_and_counts_once() {
    let (_site, _server, api) = serving("");
    let report =
        Dsn::new("a@example.net", HARD).and("b@example.net", FULL).header(FROM_OUTSIDE).dated("2020-01-01T00:00:00Z");
    let receipt = api.post_message("", &report);
    assert_eq!(receipt.rows("recipients", "evidence outcome"), ["operator suppressed", "operator retry-scheduled"]);
    assert_eq!(api.post_message("", &report).json()["duplicate"], true);
    api.post_message("", report.to_string().replace("\r\n", "")).is_problem(422, "--data-binary");
    for wrapping in ["multipart/form-data; boundary=a", "application/json"] {
        api.send("POST", "/v1/messages", wrapping, &report.to_string()).is_problem(415, "message/rfc822");
    }
    api.post_message("?verfy=true", &report).is_problem(400, "unknown field `verfy`");
    api.post_message("?recipient=b@bounces.example.com", &report).is_problem(422, "verify=true");
}

#[test]
fn a_message_to_verify_is_held_unless_it_has_evidence() {
    let (site, _server, api) = serving("");
    let outcome = |query: &str, address| {
        api.post_message(query, Dsn::new(address, HARD).header(FROM_OUTSIDE)).rows("recipients", "evidence outcome")
    };
    let signed = api.post("/v1/return-paths", json!({ "addresses": ["a@example.net"] })).rows("items", "return_path");
    let query = url::form_urlencoded::Serializer::new(String::new()).append_pair("recipient", &signed[0]).finish();
    assert_eq!(outcome(&format!("?verify=true&{query}"), "a@example.net"), ["signed-return-path suppressed"]);

    for (address, ruling, status) in [("b@example.net", "approve", "suppressed"), ("c@example.net", "discard", "ok")] {
        assert_eq!(outcome("?verify=true", address), ["unverified held"]);
        let ids = json!({ "ids": [api.get("/v1/events?held=true").json()["events"][0]["id"]] });
        assert_eq!(api.post(&format!("/v1/held/{ruling}"), ids.clone()).rows("items", "address"), [address]);
        assert_eq!(site.status(address), status);
        api.post(&format!("/v1/held/{ruling}"), ids).is_problem(422, "not a held report");
    }
}

#[test]
fn metrics_count_what_happened_and_name_no_address() {
    let (_site, server, api) = serving("");
    server.deliver(Dsn::new("a@example.net", HARD).and("b@example.net", HARD).and("c@example.net", FULL));
    api.post_message("", "Subject: Hello\r\n\r\nHello\r\n").json();
    let crowded =
        (0..1001).fold(Dsn::new("d@example.net", HARD), |report, n| report.and(&format!("{n}@example.net"), HARD));
    api.post_message("", crowded).is_problem(422, "more than 1000 recipients");
    let metrics = api.get("/metrics").text;
    for line in [
        r#"bouncebox_reports_total{class="hard",outcome="suppressed"} 2"#,
        r#"bouncebox_reports_total{class="soft",outcome="retry-scheduled"} 1"#,
        r#"bouncebox_reports_total{class="none",outcome="kept"} 1"#,
        r#"bouncebox_refusals_total{cause="past-limit"} 1"#,
        r#"bouncebox_http_responses_total{status="422"} 1"#,
        "bouncebox_suppressed_addresses 2",
        "bouncebox_scheduled_retries 1",
    ] {
        assert!(metrics.lines().any(|found| found == line), "{line} is not in {metrics}");
    }
    assert!(!metrics.contains("example.net"));
}

#[test]
fn incidents_are_listed_made_final_and_released() {
    let (site, server, api) = serving("");
    server.deliver(Dsn::many(60, "#@example.net", HARD).and("blocked@example.org", SPAM));
    server.deliver(complaint("angry@example.org"));
    assert_eq!(api.get("/v1/incidents").json()["items"], json!(site.json("incidents")));
    let id = site.rows("incidents", "id").concat();
    assert_eq!(api.get(&format!("/v1/incidents/{id}/addresses")).rows("items", "provisional"), ["true"; 60]);
    assert_eq!(api.get(&format!("/v1/dead-letters?incident={id}")).rows("items", "class"), ["hard"; 60]);
    assert_eq!(api.post(&format!("/v1/incidents/{id}/suppress"), json!({})).rows("items", "until"), ["null"; 60]);
    let released =
        api.post(&format!("/v1/suppressions/release?incident={id}"), json!({ "dry_run": false, "resend": true }));
    assert_eq!(released.rows("items", "status revived"), ["retrying 1"; 60]);
    let revived = api.post("/v1/dead-letters/revive-matching?reason=spam", json!({ "by": "ops" }));
    assert_eq!(revived.rows("items", "address by"), ["blocked@example.org ops"]);
    let release =
        |complaints| api.post("/v1/release", json!({ "addresses": ["angry@example.org"], "complaints": complaints }));
    release(false).is_problem(422, "complained");
    assert_eq!(release(true).rows("items", "status"), ["ok"]);
}
