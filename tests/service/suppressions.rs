//! What suppresses an address, what must not, and how it is explained and undone.

use crate::support::dsn::{Dsn, FULL, GREYLISTED, HARD, complaint};
use crate::support::site::{Site, wait_until};

const ANN: &str = "ann@example.org";

/// Ann's status after these reports, each on its day of January 2026.
fn after(reports: impl IntoIterator<Item = (u32, Dsn)>) -> (Site, String) {
    let mut site = Site::new();
    for (day, report) in reports {
        let date = chrono::NaiveDate::from_yo_opt(2026, day).unwrap();
        site.at(&date.to_string()).receive(report);
    }
    let status = site.status(ANN);
    (site, status)
}

#[test]
fn three_full_mailboxes_over_two_weeks_suppress_for_thirty_days() {
    let (mut site, _) = after([1, 8, 15].map(|day| (day, Dsn::new(ANN, FULL).subject("Newsletter"))));
    assert_eq!(site.rows("list", "source reason until"), ["soft-history mailbox-full 2026-02-14T00:00:00Z"]);
    assert_eq!(site.at("2026-02-13T23:59:59Z").status(ANN), "suppressed");
    assert_eq!(site.at("2026-02-14").status(ANN), "ok");
    let _server = site.serve("");
    wait_until(|| site.with_real_clock().rows("events --type address.released", "why") == ["expired"]);
}

#[test]
fn anything_less_does_not() {
    let full = |day| (day, Dsn::new(ANN, FULL));
    let delivered = (9, Dsn::new(ANN, "250 2.0.0 ok").action("delivered"));
    for (case, reports) in [
        ("too close together", [1, 8, 14].map(full).to_vec()),
        ("too far apart", [1, 14, 62].map(full).to_vec()),
        ("only two", [1, 20].map(full).to_vec()),
        ("one message", [1, 8, 15].map(|day| (day, Dsn::new(ANN, FULL).message_id("one@example.com"))).to_vec()),
        ("not her fault", [1, 8, 15].map(|day| (day, Dsn::new(ANN, GREYLISTED))).to_vec()),
        ("one arrived", vec![full(1), full(8), delivered, full(15)]),
    ] {
        assert_ne!(after(reports).1, "suppressed", "{case}");
    }
}

#[test]
fn the_same_report_counts_once_however_it_comes() {
    let site = Site::new();
    let report = Dsn::new(ANN, GREYLISTED).and("ANN@example.org", GREYLISTED);
    let server = site.serve("");
    server.deliver(&report);
    server.deliver(
        report.clone().header("Received: from localhost ([127.0.0.1]) by mx.example.com; 15 Jan 2026 08:00 +0000"),
    );
    server.stop();
    assert_eq!(site.receive(report.to_string().replace("\r\n", "\n")), "duplicate");
    assert_eq!(site.rows("events", "type attempt"), ["report.soft null", "retry.scheduled 2"]);
}

#[test]
fn a_report_from_before_a_release_does_not_suppress_again() {
    let mut site = Site::new();
    site.at("2026-01-15T08:00:00Z").receive(Dsn::new(ANN, HARD));
    site.at("2026-01-15T10:00:00Z").json(&format!("release {ANN}"));
    assert_eq!(site.replay("", Dsn::new(ANN, HARD).dated("2026-01-15T09:00:00Z")), "spared");

    let server = site.at("2026-01-15T11:00:00Z").serve("");
    server.deliver(Dsn::new(ANN, HARD).dated("2026-01-15T09:59:00Z"));
    assert_eq!(site.with_real_clock().status(ANN), "ok");
    server.deliver(Dsn::new(ANN, HARD).dated("2026-01-15T10:30:00Z"));
    assert_eq!(site.with_real_clock().status(ANN), "suppressed");
}

#[test]
fn a_poisoned_hour_is_undone_in_one_command() {
    let mut site = Site::new();
    site.at("2026-01-14").receive(Dsn::new("long-dead@example.org", HARD));
    site.at("2026-01-15T08:30:00Z");
    site.receive(
        Dsn::new(ANN, HARD)
            .and("angry@example.org", HARD)
            .and("bob@example.net", HARD)
            .and("eve@sub.example.org", HARD),
    );
    site.receive(complaint("angry@example.org"));
    site.json("suppress manual@example.org");
    site.at("2026-01-15T09:00:00Z").receive(Dsn::new("later@example.org", HARD));

    let hour = "--since 2026-01-15T08:00:00Z --until 2026-01-15T09:00:00Z";
    let would_release = |filter: &str| site.rows(&format!("release --dry-run {hour} {filter}"), "address").join(" ");
    assert_eq!(would_release("--domain EXAMPLE.org"), ANN);
    assert_eq!(would_release("--remote-server example.org"), "ann@example.org eve@sub.example.org");
    assert_eq!(would_release("--remote-server ample.org"), "");
    assert_eq!(would_release("--reason no-such-domain"), "");
    assert_eq!(would_release("--rule no-such-rule"), "");
    assert_eq!(would_release("--source complaint,manual"), "angry@example.org manual@example.org");
    assert_eq!(site.json("list").len(), 7);

    site.json(&format!("release --domain example.org {hour} --by ops --note outage"));
    assert_eq!((site.status(ANN), site.json("list").len()), ("ok".into(), 6));
    assert_eq!(site.rows("events --type address.released", "address by note"), [format!("{ANN} ops outage")]);
    assert!(site.error("release").contains("required"));
}

#[test]
fn long_lists_cross_pages_whole() {
    let site = Site::new();
    let addresses: Vec<String> = (0..2100).map(|n| format!("{n:04}@example.org")).collect();
    site.json(&format!("suppress {}", addresses.join(" ")));
    let _server = site.serve("");
    assert_eq!(site.rows("list", "address"), addresses);
    assert_eq!(site.rows("events", "address"), addresses);
    assert_eq!(site.rows("events --after 999 --limit 2", "id"), ["1000", "1001"]);
    assert_eq!(site.json("release --source manual").len(), 2100);
    assert!(site.json("list").is_empty());
}

#[test]
fn the_allow_list_spares_bounces_but_not_complaints() {
    let site = Site::with_config("allow = [\"Ann@example.org\", \"example.net\"]");
    assert_eq!(
        site.receive(Dsn::new(ANN, HARD).and("bob@example.net", HARD).and("bob@example.org", HARD)),
        "spared spared suppressed"
    );
    assert_eq!(site.receive(complaint("bob@example.net")), "suppressed");
    assert_eq!(site.rows(&format!("suppress {ANN}"), "status"), ["suppressed"]);
}

#[test]
fn releasing_a_complaint_needs_a_flag_and_a_bulk_release_prints_the_new_status() {
    let site = Site::new();
    site.receive(Dsn::new("bob@example.org", HARD));
    ["ann@example.org", "eve@example.org"].into_iter().for_each(|address| _ = site.receive(complaint(address)));
    assert!(site.error(&format!("release bob@example.org {ANN}")).contains("add --complaints"));
    assert!(site.run(&format!("show {ANN}")).stdout.contains(&format!("release --complaints {ANN}")));
    assert_eq!(site.suppressed().len(), 3);
    assert_eq!(site.rows(&format!("release --complaints {ANN}"), "status"), ["ok"]);
    assert_eq!(site.rows("release --domain example.org --resend", "address status"), ["bob@example.org retrying"]);
    assert_eq!(site.rows("release --domain example.org --complaints", "address status"), ["eve@example.org ok"]);
}

#[test]
fn show_explains_and_keeps_hostile_text_harmless() {
    let mut site = Site::new();
    let report =
        Dsn::new("`id`@example.org", "550 5.1.1 user unknown \u{1b}[2J\u{202e}").subject("=?utf-8?q?a=1B[31m=07?=");
    site.at("2026-01-15T08:00:00Z").receive(&report);
    let shown = site.run("show '`id`@example.org'").stdout;
    for expected in [
        "is suppressed",
        "2026-01-15T08:00:00Z",
        "550 5.1.1 user unknown",
        "mx.example.org",
        "rule: ",
        "release '`id`@",
    ] {
        assert!(shown.contains(expected), "{expected} in {shown}");
    }
    for text in [shown, site.run("events").stdout, site.run("list").stdout, site.run("retries --dead").stdout] {
        assert!(!text.contains(['\u{1b}', '\u{7}', '\u{202e}']), "{text:?}");
    }
    assert_eq!(site.run("show '`id`@example.org' --raw").stdout, report.to_string());
}

#[test]
fn raw_reports_come_as_an_mbox_that_replays() {
    let site = Site::new();
    site.receive(Dsn::new(ANN, FULL));
    site.receive(format!("{}\r\nFrom here on, an epilogue.\r\n", Dsn::new(ANN, HARD)));
    assert_eq!(site.replay("", site.run(&format!("show {ANN} --raw")).stdout), "duplicate duplicate");
}

#[test]
fn forget_leaves_no_trace_in_answers_messages_or_backups() {
    let site = Site::new();
    site.receive(Dsn::new(ANN, FULL));
    site.receive(Dsn::new("bob@example.net", HARD));
    site.receive(Dsn::new(ANN, GREYLISTED));
    assert_eq!(site.rows(&format!("forget {ANN} nobody@example.org --by ops"), "changed"), ["true", "false"]);
    assert_eq!(site.rows("events --last 1", "type address by"), ["address.forgotten null ops"]);
    for line in ["events", "retries", "retries --dead", "list"] {
        assert!(!site.run(&format!("{line} --json")).stdout.contains("example.org"), "{line}");
    }
    assert_eq!(site.run(&format!("show {ANN} --raw")).stdout, "");
    assert!(site.run("show bob@example.net --raw").stdout.contains(HARD));

    site.json("backup copy");
    site.json("restore --force copy");
    for file in walkdir::WalkDir::new(site.path("data")).into_iter().map(Result::unwrap) {
        let content = String::from_utf8_lossy(&std::fs::read(file.path()).unwrap_or_default()).into_owned();
        assert!(!content.contains("ann@") && !content.contains("org ann"), "{file:?}");
    }
}
