//! People are told of trouble: soon, once, and never in a storm.

use serde_json::Value;

use crate::support::disk::Disk;
use crate::support::dsn::{Dsn, GREYLISTED, HARD, SPAM};
use crate::support::receiver::Receiver;
use crate::support::site::{Site, fields_of, wait_until};

const ALERTS: &str = "events = ['alert.*']";

/// Waits for `count` digests. Each is a line of its alerts' topics and counts.
#[track_caller]
fn digests(person: &Receiver, count: usize) -> Vec<String> {
    let line = |alerts: &Value| {
        alerts.as_array().unwrap().iter().map(|alert| fields_of(alert, "topic count")).collect::<Vec<_>>().join(", ")
    };
    person.accepted(count).iter().map(|post| line(&post.body["data"]["alerts"])).collect()
}

/// One report on `count` addresses at `domain`.
fn many(count: usize, domain: &str, reply: &str) -> Dsn {
    (1..count).fold(Dsn::new(&format!("0@{domain}"), reply), |report, n| report.and(&format!("{n}@{domain}"), reply))
}

#[test]
fn a_burst_is_one_digest_in_the_log_and_at_the_webhook() {
    let person = Receiver::new();
    let site = Site::with_config(&format!("retry.max_attempts = 1\n{}", person.table(ALERTS)));
    for report in [
        many(300, "example.org", GREYLISTED),
        many(5, "example.com", SPAM),
        many(10, "a.example.net", HARD),
        many(10, "b.example.net", HARD),
        many(19, "other.example", HARD),
    ] {
        site.receive(report);
    }
    let server = site.serve("");
    assert_eq!(digests(&person, 1), ["blocks 5, dead-letters 300, hard-bounces 20, undeliverable 44"]);
    let alerts = &person.posts()[0].body["data"]["alerts"];
    assert_eq!(fields_of(&alerts[2], "provider reasons"), r#"example.net {"no-such-user":20}"#);
    wait_until(|| server.logged("alert").len() == 4);
    assert!(server.logged("alert")[0]["text"].as_str().unwrap().starts_with("5 messages blocked (spam 5)"));
    assert!(site.run("events --type alert.raised").stdout.contains("blocks 5, dead-letters 300"));
}

#[test]
fn nothing_is_told_twice_or_lost_over_a_crash_and_an_archive_is_not_told_at_all() {
    let person = Receiver::new();
    let mut site = Site::with_config(&person.table(ALERTS));
    let server = site.at("2026-01-15T08:00:00Z").serve("");
    server.deliver(Dsn::new("a@example.org", HARD));
    person.accepted(1);
    server.deliver(many(2, "example.org", HARD).header("Received: from mx.example.net ([192.0.2.1]) by example.com"));
    drop(server);
    site.replay("", many(30, "example.net", HARD).dated("2026-01-15T07:59:00Z"));
    let _server = site.at("2026-01-15T08:00:45Z").serve("");
    wait_until(|| digests(&person, 1).last().unwrap() == "held-reports 2");
    assert_eq!(site.with_real_clock().json("events --type alert.raised").len(), 2);
}

#[test]
fn a_low_or_full_disk_is_told_while_mail_is_deferred() {
    for (config, reply, topic) in
        [("store.reserve = '1EB'", "452", "disk-full 1"), ("alerts.disk_margin = '1EB'", "250", "disk-low 1")]
    {
        let person = Receiver::new();
        let site = Site::with_config(&format!("{config}\n{}", person.table(ALERTS)));
        let server = site.serve("");
        assert_eq!(&server.send_to("bounces@example.com", Dsn::new("a@example.org", GREYLISTED))[..3], reply);
        assert_eq!(digests(&person, 1), [topic]);
    }
}

#[test]
#[ignore = "needs root"]
fn a_disk_with_no_room_even_for_the_alert_is_told() {
    let person = Receiver::new();
    let site = Site::with_config(&person.table(ALERTS));
    let disk = Disk::mount(&site.path("data"), 400);
    let server = site.serve("");
    let _filler = disk.fill_leaving(0);
    assert_eq!(digests(&person, 1), ["disk-full 1"]);
    assert_eq!(person.events(1, "id"), ["0"]);
    wait_until(|| server.logged("alert").len() == 1);
}
