//! People are told of trouble: soon, once, and never in a storm.

use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::Value;

use crate::support::disk::Disk;
use crate::support::dsn::{Dsn, GREYLISTED, HARD, SPAM};
use crate::support::receiver::{Receiver, status};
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

#[test]
fn a_burst_is_one_digest_in_the_log_and_at_the_webhook_and_routine_bounces_are_none() {
    let person = Receiver::new();
    let site = Site::with_config(&format!("retry.max_attempts = 1\n{}", person.table(ALERTS)));
    for report in [
        Dsn::many(300, "#@example.org", GREYLISTED),
        Dsn::many(5, "#@example.com", SPAM),
        Dsn::many(49, "#@example.net", HARD),
        Dsn::many(100, "ann@#.example", HARD),
    ] {
        site.receive(report);
    }
    let server = site.serve("");
    assert_eq!(digests(&person, 1), ["blocks 5, dead-letters 300"]);
    let alerts = &person.posts()[0].body["data"]["alerts"];
    assert_eq!(fields_of(&alerts[0], "provider reasons"), r#"example.com {"spam":5}"#);
    wait_until(|| server.logged("alert").len() == 2);
    assert!(server.logged("alert")[0]["text"].as_str().unwrap().starts_with("5 messages blocked by `example.com`"));
    assert!(site.run("events --type alert.raised").stdout.contains("blocks 5, dead-letters 300"));
}

#[test]
fn blocks_and_deferrals_are_told_by_provider_to_the_webhooks_that_chose_them() {
    let (everything, deferrals) = (Receiver::new(), Receiver::new());
    let site = Site::with_config(
        &(everything.table(ALERTS) + &deferrals.table("events = ['alert.*']\ntopics = ['deferrals']")),
    );
    for report in [
        Dsn::many(6, "ann@customer#.example", SPAM).remote_server("mx.hoster.example"),
        Dsn::many(7, "#@example.net", SPAM),
        Dsn::many(4, "#@few.example", SPAM),
        Dsn::many(20, "#@example.com", "554 5.7.1 Recipient address rejected: Suppressed by bouncebox: manual"),
        Dsn::many(10, "#@example.org", "421 4.7.28 rate limited").action("delayed"),
        Dsn::many(20, "#@routine.example", GREYLISTED),
    ] {
        site.receive(report);
    }
    let _server = site.serve("");
    let alerts = everything.accepted(1)[0].body["data"]["alerts"].as_array().unwrap().clone();
    assert_eq!(
        alerts.iter().map(|alert| fields_of(alert, "topic provider count")).collect::<Vec<_>>(),
        ["blocks hoster.example 6", "blocks example.net 7", "deferrals example.org 10"]
    );
    assert_eq!(digests(&deferrals, 1), ["deferrals 10"]);
    assert!(deferrals.events(1, "text")[0].starts_with("10 messages deferred by `example.org` (rate-limited 10)"));
    assert!(!site.run("stats --json").stdout.contains(r#""by":"example.com""#));
}

#[test]
fn one_block_from_each_of_many_providers_is_told_too() {
    let person = Receiver::new();
    let site = Site::with_config(&person.table(ALERTS));
    site.receive(Dsn::many(10, "ann@#.example", SPAM));
    let _server = site.serve("");
    assert_eq!(digests(&person, 1), ["blocks 10"]);
}

#[test]
fn a_webhook_that_fails_or_is_far_behind_is_told_through_the_others_alone() {
    let (person, failing, slow) = (Receiver::new(), Receiver::down(), Receiver::new());
    slow.answers(|_| (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "600")]).into_response());
    let tables = [person.table(ALERTS), failing.table(""), slow.table("")];
    let mut site = Site::with_config(&format!("alerts.interval = '0s'\n{}", tables.concat()));
    site.at("2026-01-15T08:00:00Z").json("suppress ann@example.org");
    let server = site.at("2026-01-15T08:15:00Z").serve("");
    let names = site.with_real_clock().json("stats")[0]["webhooks"].as_array().unwrap().clone();
    for (topic, webhook) in [("webhook-behind", &names[2]["name"]), ("webhook-failing", &names[1]["name"])] {
        let is_it = |alert: &Value| alert["topic"] == topic && alert["webhook"] == *webhook;
        wait_until(|| {
            person.posts().iter().any(|post| post.body["data"]["alerts"].as_array().unwrap().iter().any(is_it))
        });
    }
    server.stop();

    slow.answers(|_| status(204));
    let _server = site.serve("");
    let told = || slow.posts().iter().map(|post| post.text.as_str()).collect::<String>();
    wait_until(|| told().contains("webhook-failing"));
    assert!(!told().contains(names[2]["name"].as_str().unwrap()));
}

#[test]
fn nothing_is_told_twice_or_lost_over_a_crash_and_an_archive_is_not_told_at_all() {
    let person = Receiver::new();
    let mut site = Site::with_config(&person.table(ALERTS));
    let server = site.at("2026-01-15T08:00:00Z").serve("");
    server.deliver(Dsn::many(5, "#@example.com", SPAM));
    person.accepted(1);
    server.deliver(
        Dsn::many(2, "#@example.org", HARD).header("Received: from mx.example.net ([192.0.2.1]) by example.com"),
    );
    drop(server);
    site.replay("", Dsn::many(60, "#@example.net", HARD).dated("2026-01-15T07:59:00Z"));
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
