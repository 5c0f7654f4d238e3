//! Backoff, dead letters and the scheduler, with a frozen clock and no jitter.

use std::time::Instant;

use crate::support::dsn::{Dsn, FULL, GREYLISTED, HARD, SPAM};
use crate::support::site::{Site, wait_until};

const ANN: &str = "ann@example.org";

fn site(retry: &str) -> Site {
    Site::with_config(&format!("[retry]\njitter = 0\n{retry}"))
}

fn at<'a>(site: &'a mut Site, time: &str) -> &'a Site {
    site.at(&format!("2026-01-15T{time}Z"))
}

fn invoice(reply: &str) -> Dsn {
    Dsn::new(ANN, reply).message_id("invoice@app.example.com").subject("Invoice")
}

fn schedule(site: &Site) -> Vec<String> {
    site.rows("retries", "attempt due_at")
}

/// Runs the service until only `remaining` retries are waiting.
fn run_scheduler(site: &Site, remaining: usize) {
    let server = site.serve("");
    let running = site.with_real_clock();
    wait_until(|| running.json("retries").len() == remaining);
    server.stop();
}

#[test]
fn hard_bounces_are_dead_letters_at_once_and_soft_ones_are_retried() {
    for (reply, outcome, status, retries, dead) in [
        ("550 5.1.1 user unknown", "suppressed", "suppressed", 0, 1),
        ("550 5.1.10 domain not found", "suppressed", "suppressed", 0, 1),
        ("452 4.2.2 mailbox full", "retry-scheduled", "retrying", 1, 0),
        ("421 4.7.0 greylisted", "retry-scheduled", "retrying", 1, 0),
        (SPAM, "dead-letter", "ok", 0, 1),
    ] {
        let site = site("");
        assert_eq!((site.receive(invoice(reply)), site.status(ANN)), (outcome.into(), status.into()), "{reply}");
        assert_eq!((site.json("retries").len(), site.json("retries --dead").len()), (retries, dead), "{reply}");
    }
}

#[test]
fn waits_grow_by_the_factor() {
    for (settings, steps) in [
        ("", [("08:00:00", "08:01:00"), ("08:01:00", "08:04:00"), ("08:04:00", "08:13:00")]),
        ("base = \"2s\"\nfactor = 2", [("08:00:00", "08:00:02"), ("08:00:02", "08:00:06"), ("08:00:06", "08:00:14")]),
        ("cap = \"2m\"", [("08:00:00", "08:01:00"), ("08:01:00", "08:03:00"), ("08:03:00", "08:05:00")]),
    ] {
        let mut site = site(settings);
        for (attempt, (failed, due)) in (2..).zip(steps) {
            at(&mut site, failed).receive(invoice(GREYLISTED));
            assert_eq!(schedule(&site), [format!("{attempt} 2026-01-15T{due}Z")]);
            assert_eq!(site.rows(&format!("check {ANN}"), "next_retry_at"), [format!("2026-01-15T{due}Z")]);
        }
    }
}

#[test]
fn the_last_attempt_is_a_dead_letter_that_stays_dead_and_condemns_nobody() {
    let mut site = site("max_attempts = 3");
    let outcomes =
        ["08:00:00", "08:01:00", "08:04:00", "08:05:00"].map(|time| at(&mut site, time).receive(invoice(GREYLISTED)));
    assert_eq!(outcomes, ["retry-scheduled", "retry-scheduled", "dead-letter", "recorded"]);
    assert_eq!(
        site.rows("retries --dead", "address message_id attempt why"),
        [format!("{ANN} invoice@app.example.com 3 attempts-used-up")]
    );
    assert_eq!((schedule(&site).len(), site.status(ANN)), (0, "ok".into()));
}

#[test]
fn a_reason_has_its_own_values() {
    for (settings, due) in [("base = \"1s\"", "12:00:00"), ("[retry.mailbox-full]\nbase = \"10m\"", "08:10:00")] {
        let mut site = site(settings);
        at(&mut site, "08:00:00").receive(invoice(FULL));
        assert_eq!(schedule(&site), [format!("2 2026-01-15T{due}Z")]);
    }
}

#[test]
fn jitter_only_adds_and_spreads_a_burst() {
    let mut site = Site::new();
    let burst = (0..30).fold(invoice(GREYLISTED), |report, n| report.and(&format!("{n}@example.org"), GREYLISTED));
    at(&mut site, "08:00:00").receive(burst);
    let due = site.rows("retries", "due_at");
    assert!(due.iter().all(|due| ("2026-01-15T08:01:00".."2026-01-15T08:01:13").contains(&due.as_str())), "{due:?}");
    assert_ne!(due.first(), due.last());
}

#[test]
fn different_messages_count_apart_until_a_suppression_cancels_them() {
    let mut site = site("");
    at(&mut site, "08:00:00").receive(Dsn::new(ANN, GREYLISTED));
    at(&mut site, "08:02:00").receive(Dsn::new(ANN, GREYLISTED));
    assert_eq!(schedule(&site), ["2 2026-01-15T08:01:00Z", "2 2026-01-15T08:03:00Z"]);
    site.receive(Dsn::new(ANN, HARD));
    assert_eq!(site.rows("events --type retry.cancelled", "count"), ["2"]);
    assert_eq!(site.receive(Dsn::new(ANN, GREYLISTED)), "dead-letter");
    assert!(schedule(&site).is_empty());
}

#[test]
fn a_delay_warning_schedules_nothing_and_a_success_ends_the_retries() {
    let site = site("");
    assert_eq!(site.receive(invoice(FULL).action("delayed")), "recorded");
    assert_eq!(site.status(ANN), "ok");
    site.receive(invoice(FULL));
    site.receive(invoice("250 2.0.0 ok").action("delivered"));
    assert_eq!((schedule(&site).len(), site.status(ANN)), (0, "ok".into()));
}

#[test]
fn a_retry_fires_once_across_restarts_with_what_the_application_needs() {
    let mut site = Site::with_config("headers = [\"X-Order\"]\n[retry]\njitter = 0");
    at(&mut site, "08:00:00").receive(invoice(GREYLISTED).returned_header("X-Order: 4711"));
    site.receive(Dsn::new("later@example.org", FULL));
    for _ in 0..2 {
        run_scheduler(at(&mut site, "08:01:00"), 1);
    }
    assert_eq!(
        site.rows("events --type retry.due", "address message_id subject attempt reason headers"),
        [r#"ann@example.org invoice@app.example.com Invoice 2 greylisted {"x-order":"4711"}"#]
    );
}

#[test]
fn after_downtime_retries_are_paced_and_stale_ones_are_dead_letters() {
    let mut site = site("pace = 1");
    site.at("2026-01-13").receive(invoice(GREYLISTED));
    let burst = (1..500)
        .fold(Dsn::new("0@example.org", GREYLISTED), |report, n| report.and(&format!("{n}@example.org"), GREYLISTED));
    at(&mut site, "08:00:00").receive(burst);
    let started = Instant::now();
    let server = at(&mut site, "09:00:00").serve("");
    wait_until(|| site.with_real_clock().json("events --type retry.due").len() >= 2);
    server.stop();
    // A slow machine only makes the bound larger.
    let (seconds, fired) = (started.elapsed().as_secs() as usize, 500 - schedule(&site).len());
    assert!(fired <= seconds + 1, "{fired} fired in {seconds} s at pace = 1");
    assert_eq!(site.rows("retries --dead", "address why"), [format!("{ANN} overdue")]);
}

#[test]
fn resending_under_new_ids_ends_in_a_dead_letter() {
    for keeps_subject in [true, false] {
        let mut site = site("max_attempts = 3");
        at(&mut site, "08:00:00");
        for round in 1..=6 {
            let report = Dsn::new(ANN, GREYLISTED);
            let outcome = site.receive(if keeps_subject { report.subject("Invoice") } else { report });
            assert_eq!(outcome, if round < 6 { "retry-scheduled" } else { "dead-letter" });
            site.run(&format!("retries {ANN} --fire"));
        }
    }
}

#[test]
fn receipts_with_one_subject_each_get_their_own_attempts() {
    let site = site("");
    let receipt = |number| Dsn::new(ANN, FULL).subject("Your receipt").message_id(&format!("{number}@example.com"));
    for expected in ["retry-scheduled", "retry-scheduled", "dead-letter"] {
        for number in 1..=3 {
            assert_eq!(site.receive(receipt(number)), expected);
            site.run(&format!("retries {ANN} --fire"));
        }
    }
    assert_eq!(site.rows("retries --dead", "attempt why"), ["3 attempts-used-up"; 3]);
}

#[test]
fn messages_that_are_days_apart_are_no_loop() {
    let mut site = site("max_attempts = 2");
    for day in [1, 4, 7, 10, 13] {
        let site = site.at(&format!("2026-01-{day:02}"));
        assert_eq!(site.receive(Dsn::new(ANN, GREYLISTED).subject("Your receipt")), "retry-scheduled");
        site.json(&format!("retries {ANN} --fire"));
    }
}

#[test]
fn one_attempt_means_no_retry_for_any_reason() {
    let site = site("max_attempts = 1");
    for reply in [FULL, GREYLISTED, "554 5.4.7 message expired"] {
        assert_eq!(site.receive(Dsn::new(ANN, reply)), "dead-letter", "{reply}");
    }
}

#[test]
fn stale_mail_is_neither_retried_nor_revived() {
    let sent_on = |day| Dsn::new(ANN, GREYLISTED).returned_header(&format!("Date: {day} Jan 2026 08:00:00 +0000"));
    let mut site = site("");
    assert_eq!([8, 7].map(|day| at(&mut site, "08:00:00").receive(sent_on(day))), ["retry-scheduled", "dead-letter"]);
    let arrived =
        Dsn::new(ANN, GREYLISTED).to_string().replace("Reporting", "Arrival-Date: 1 Jan 2026 08:00 +0000\r\nReporting");
    assert_eq!(site.receive(arrived), "dead-letter");
    assert_eq!(site.receive(sent_on(1).dated("2026-01-02T08:00:00Z")), "retry-scheduled", "it was new when it failed");
    assert_eq!(site.rows("retries --dead", "why"), ["too-old"; 2]);

    site.receive(invoice(GREYLISTED));
    site.receive(Dsn::new("bob@example.org", SPAM));
    assert_eq!(site.at("2026-01-23").receive(invoice(GREYLISTED)), "dead-letter", "it counts from its first failure");
    for id in site.rows("retries --dead", "id") {
        assert!(site.error(&format!("retries --revive {id}")).contains("retry.max_age"));
    }
}

#[test]
fn dead_letters_are_listed_and_revived_with_the_filters_of_list() {
    let mut site = site("");
    at(&mut site, "08:00:00").receive(Dsn::new("early@example.org", SPAM));
    at(&mut site, "09:00:00").receive(Dsn::new(ANN, SPAM).and("dead@example.org", HARD).and("bob@example.net", SPAM));
    let dead = |filter| site.rows(&format!("retries --dead {filter}"), "address").join(" ");
    assert_eq!(dead("--domain example.org --since 30m --reason spam"), ANN);
    assert_eq!(dead("--remote-server example.net"), "bob@example.net");
    assert_eq!([dead("--source bounce"), dead("--rule no-such-user")], ["dead@example.org"; 2]);
    assert_eq!(
        site.rows("retries --revive --domain example.org --since 30m", "address type"),
        [format!("{ANN} retry.scheduled")]
    );
    assert_eq!(dead(""), "early@example.org dead@example.org bob@example.net");
    assert!(site.error("retries --revive").contains("filter") && site.error("retries --since 1h").contains("--dead"));
}

#[test]
fn an_operator_fires_cancels_and_revives() {
    let mut site = site("max_attempts = 2");
    at(&mut site, "08:00:00").receive(invoice(GREYLISTED));
    site.receive(Dsn::new(ANN, FULL));
    let fired =
        site.rows(&format!("retries {ANN} --fire --message-id '<invoice@app.example.com>' --by ops"), "type by");
    assert_eq!(fired, ["retry.due ops"]);
    assert_eq!(site.rows(&format!("retries {ANN} --cancel"), "type reason"), ["retry.cancelled mailbox-full"]);
    assert!(site.error(&format!("retries {ANN} --fire")).contains("no such retry"));

    site.receive(invoice(GREYLISTED));
    let revive = format!("retries --revive {}", site.rows("retries --dead", "id").concat());
    site.json(&revive);
    assert_eq!((schedule(&site), site.json("retries --dead").len()), (vec!["3 2026-01-15T08:00:00Z".into()], 0));
    assert!(site.error(&revive).contains("not a dead letter"));

    site.receive(invoice(HARD));
    assert!(
        site.error(&format!("retries --revive {}", site.rows("retries --dead", "id").concat()))
            .contains("is suppressed")
    );
    assert_eq!(site.json("retries --dead").len(), 1);
}

#[test]
fn an_archive_schedules_no_retry() {
    let mut site = site("");
    site.at("2026-03-01");
    assert_eq!(site.replay("", invoice(GREYLISTED).dated("2026-01-15T08:00:00Z")), "recorded");
    assert_eq!(site.replay("", Dsn::new(ANN, GREYLISTED)), "recorded", "mail with no date may be of any age");
    assert_eq!(site.replay("", Dsn::new("gone@example.org", HARD).dated("2026-01-15T08:00:00Z")), "suppressed");
    assert_eq!(site.rows("list", "since"), ["2026-01-15T08:00:00Z"]);
    assert!(schedule(&site).is_empty());
}
