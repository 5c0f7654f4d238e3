//! Separate lists: what applies to one scope, what to all mail, and what to a whole domain.

use serde_json::json;

use crate::support::api::serving;
use crate::support::conversation::Conversation;
use crate::support::dsn::{Dsn, FULL, HARD, complaint_about};
use crate::support::site::Site;

pub const SCOPES: &str = "
[[scope]]
name = 'news'
senders = ['news@example.com', 'lists.example.com', 'news@bounces.example.com']
[[scope]]
name = 'account'
senders = ['example.com']
";
const ANN: &str = "ann@example.org";

/// The scopes in which the address is suppressed, with `-` for mail that has none.
fn stopped_in(site: &Site, address: &str) -> String {
    let scopes = [("news", "--scope news"), ("account", "--scope account"), ("-", "")];
    let stopped = scopes.into_iter().filter(|(_, option)| site.run(&format!("check {address} {option}")).code == 1);
    stopped.map(|(name, _)| name).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_complaint_applies_to_its_scope_and_a_dead_address_everywhere() {
    for (headers, expected) in [
        ("From: News <NEWS@example.com>", "news -"),
        ("From: shop@example.com", "account -"),
        ("Return-Path: <weekly@lists.example.com>\r\nFrom: shop@example.com", "news -"),
        ("Return-Path: <news+ann=example.org@example.com>\r\nFrom: shop@example.com", "news -"),
        ("X-Bouncebox-Scope: made-up\r\nX-Bouncebox-Scope: news\r\nFrom: shop@example.com", "news -"),
        ("X-Bouncebox-Scope: made-up\r\nFrom: shop@example.net", "news account -"),
    ] {
        let site = Site::with_config(SCOPES);
        site.receive(complaint_about(ANN, headers));
        assert_eq!(stopped_in(&site, ANN), expected, "{headers}");
    }
    let site = Site::with_config(SCOPES);
    site.receive(Dsn::new(ANN, HARD));
    assert_eq!(stopped_in(&site, ANN), "news account -");
    assert_eq!(site.rows("events --type report.hard,address.suppressed", "scope"), ["account", "null"]);
}

#[test]
fn every_command_that_takes_a_scope_keeps_to_it() {
    let site = Site::with_config(SCOPES);
    site.receive(Dsn::new("dead@example.org", HARD));
    site.json(&format!("suppress {ANN} --scope news"));
    site.run_with_input("import - --scope ACCOUNT", format!("{ANN}\nbob@example.org\n"));
    assert_eq!(site.rows("list --scope news", "address scope"), ["ann@example.org news", "dead@example.org null"]);
    assert_eq!(site.json("list").len(), 4);
    assert_eq!(site.json("stats")[0]["suppressed"], 3);
    assert_eq!(
        site.run_with_input("scrub - --scope news", format!("{ANN}\nbob@example.org\n")).stdout,
        "bob@example.org\n"
    );
    assert_eq!(
        [site.json("stats --scope account"), site.json("stats --scope news")]
            .map(|it| it[0]["classes"]["hard"].clone()),
        [1, 0]
    );
    for format in ["", "--json"] {
        let copy = Site::with_config(SCOPES);
        copy.run_with_input("import -", site.run(&format!("export {format}")).stdout);
        assert_eq!(copy.json("list"), site.json("list"));
    }

    assert!(site.error("release dead@example.org --scope news").contains("for all mail"));
    assert_eq!(site.rows(&format!("release {ANN} --scope news"), "status"), ["ok"]);
    assert_eq!(stopped_in(&site, ANN), "account -");
    assert_eq!(site.rows("release --scope account --source import,bounce", "address"), [ANN, "bob@example.org"]);
    assert_eq!(site.suppressed(), ["dead@example.org"]);
    for command in ["check a@example.org", "list", "suppress a@example.org", "release a@example.org", "export", "stats"]
    {
        assert!(site.error(&format!("{command} --scope nwes")).contains("has news, account"), "{command}");
    }
}

#[test]
fn releasing_a_bounce_leaves_a_complaint_in_its_scope() {
    let site = Site::with_config(SCOPES);
    site.receive(complaint_about(ANN, "From: news@example.com"));
    site.receive(Dsn::new(ANN, HARD));
    site.json(&format!("release {ANN}"));
    assert_eq!(stopped_in(&site, ANN), "news -");
    assert!(site.run(&format!("show {ANN}")).stdout.contains("Mail of another scope may be sent"));
}

#[test]
fn a_retry_is_stopped_by_its_own_scope_or_its_domain_alone() {
    for (suppress, expected) in [
        ("ann@example.org --scope news", "retry.due"),
        ("ann@example.org --scope account", "retry.dead"),
        ("*@example.org", "retry.dead"),
    ] {
        let site = Site::with_config(SCOPES);
        site.receive(Dsn::new(ANN, FULL));
        site.json(&format!("suppress {suppress}"));
        assert_eq!(site.rows(&format!("retries {ANN} --fire"), "type"), [expected]);
    }
}

#[test]
fn only_an_operator_suppresses_a_whole_domain() {
    for domain in ["*@example.org", "@Example.org", "example.org"] {
        let site = Site::with_config(SCOPES);
        site.json(&format!("suppress {domain}"));
        assert_eq!(
            site.rows(&format!("check {ANN} ann@sub.example.org"), "status whole_domain"),
            ["suppressed true", "ok null"]
        );
        assert_eq!(site.run_with_input("scrub -", format!("a@example.net\n{ANN}\n")).stdout, "a@example.net\n");
        assert!(site.error(&format!("release {ANN}")).contains("release '*@example.org'"));
        site.json(&format!("release {domain}"));
        site.json(&format!("suppress {domain} --scope news"));
        assert_eq!(stopped_in(&site, ANN), "news -");
    }
    let site = Site::new();
    site.receive(Dsn::new("*@example.org", HARD));
    assert!(site.error("suppress ann.lee").contains("it has no @"));
    site.run_with_input("import -", "*@example.net\n");
    assert_eq!((site.suppressed().len(), site.run(&format!("check {ANN} ann@example.net")).code), (2, 0));
}

#[test]
fn the_api_and_the_policy_service_know_scopes() {
    let (site, server, api) = serving(SCOPES);
    api.post("/v1/suppress", json!({ "addresses": [ANN], "scope": "news" })).json();
    assert_eq!(
        ["news", "account"].map(|it| api.get(&format!("/v1/addresses/{ANN}?scope={it}")).json()["status"].clone()),
        ["suppressed", "ok"]
    );
    assert_eq!(
        api.post("/v1/check", json!({ "addresses": [ANN], "scope": "account" })).rows("items", "status"),
        ["ok"]
    );
    assert!(api.get("/v1/suppressions?scope=account").rows("items", "address").is_empty());
    api.get(&format!("/v1/addresses/{ANN}?scope=nwes")).is_problem(422, "no scope nwes");
    let suppress_domain =
        |is_meant| api.post("/v1/suppress", json!({ "addresses": ["*@example.net"], "whole_domains": is_meant }));
    suppress_domain(false).is_problem(422, "a whole domain");
    assert_eq!(suppress_domain(true).rows("items", "status"), ["suppressed"]);
    server.stop();

    let server = site.serve("--policy 127.0.0.1:0");
    let mut postfix = Conversation::connect(server.address("policy"));
    let answers =
        ["news@example.com", "shop@example.com", "other@example.net"].map(|sender| postfix.asks(sender, ANN, ""));
    assert_eq!(answers.map(|answer| answer.contains("REJECT")), [true, false, true]);
}

#[test]
fn scopes_that_are_ambiguous_are_refused() {
    for (more, expected) in [
        ("name = 'News'", "two scopes are named news"),
        ("name = 'more'\nsenders = ['EXAMPLE.com']", "have a sender in common"),
        ("name = 'two words'", "a scope's name"),
    ] {
        assert!(Site::with_config(&format!("{SCOPES}[[scope]]\n{more}")).error("list").contains(expected), "{more}");
    }
}
