//! `stats`: what is counted, on which day, and how it is shown.

use serde_json::Value;

use crate::support::dsn::{Dsn, FULL, HARD, SPAM};
use crate::support::receiver::{Receiver, status};
use crate::support::site::{Site, fields_of, wait_until};

pub fn listed(site: &Site, list: &str, fields: &str) -> Vec<String> {
    site.json("stats")[0][list].as_array().unwrap().iter().map(|item| fields_of(item, fields)).collect()
}

fn three_days() -> Site {
    let mut site = Site::new();
    let twice = Dsn::new("a@example.org", HARD).and("b@example.org", HARD).and("c@example.net", FULL);
    site.at("2026-01-13T23:59:59Z").receive(&twice);
    site.at("2026-01-15T00:00:00Z").receive(&twice);
    site.receive(Dsn::new("d@example.org", SPAM).and("e@eu.example.org", SPAM));
    site
}

fn days(figures: &Value) -> Vec<String> {
    let days = figures["days"].as_array().unwrap().iter();
    days.map(|day| format!("{} {}", fields_of(day, "date"), fields_of(&day["classes"], "hard soft block"))).collect()
}

#[test]
fn each_applied_report_counts_once_on_its_day() {
    let site = three_days();
    let figures = &site.json("stats --since 2d")[0];
    assert_eq!(days(figures), ["2026-01-13 2 1 0", "2026-01-14 0 0 0", "2026-01-15 0 0 2"]);
    assert_eq!(fields_of(figures, "suppressed pending_retries dead_letters held to_verify"), "2 1 4 0 null");
    assert_eq!(listed(&site, "reasons", "reason count"), ["no-such-user 2", "spam 2", "mailbox-full 1"]);
    assert_eq!(listed(&site, "domains", "domain count"), ["example.org 3", "eu.example.org 1", "example.net 1"]);
    assert_eq!(listed(&site, "blockers", "by reason status count"), ["example.org spam 5.7.1 2"]);

    assert_eq!(days(&site.json("stats")[0]).len(), 30);
    assert_eq!(days(&site.json("stats --since 2026-01-13 --until 2026-01-14")[0]), ["2026-01-13 2 1 0"]);
    assert!(site.error("stats --since 2026-01-14 --until 2026-01-13").contains("starts after its end"));
}

#[test]
fn the_chart_fits_a_terminal_and_needs_no_colour() {
    let site = three_days();
    let long = format!("{}.example", "d".repeat(63));
    site.receive(Dsn::new(&format!("f@{long}"), &format!("550 5.0.0 \x1b[2J{}", "鳥 が飛ぶ ".repeat(40))));
    let plain = site.run("stats").stdout;
    assert!(plain.contains(&format!("  2026-01-13  3  {}{}\n  2026-01-14  0\n", "█".repeat(32), "░".repeat(16))));
    assert!(plain.lines().all(|line| console::measure_text_width(line) <= 80) && !plain.contains('\x1b'), "{plain}");

    let coloured = site.command("stats").env("CLICOLOR_FORCE", "1").env_remove("NO_COLOR").output().unwrap().stdout;
    let coloured = String::from_utf8(coloured).unwrap();
    assert_ne!(coloured, plain);
    assert_eq!(console::strip_ansi_codes(&coloured), plain);
}

#[test]
fn unknown_wording_counts_together_and_names_nobody() {
    let site = Site::new();
    for (name, id) in [("ann", "q7si41"), ("bob", "4F2A9C")] {
        let address = format!("{name}@example.org");
        site.receive(Dsn::new(&address, &format!("550 5.0.0 <{address}> {name} has gone fishing [{id}]")));
    }
    site.receive(Dsn::new("c@example.org", HARD));
    let expected = ["2 unknown 550 5.0.0 <address> has gone fishing #"];
    assert_eq!(listed(&site, "unrecognised", "count class diagnostic"), expected);
}

#[test]
fn a_held_report_counts_once_it_is_approved() {
    let site = Site::with_config("trust.networks = []");
    let server = site.serve("");
    server.deliver(Dsn::new("a@example.org", HARD));
    let shown = site.run("stats").stdout;
    assert!(shown.contains("1  held reports") && shown.contains("trust.networks"), "{shown}");
    assert_eq!(site.json("stats")[0]["classes"]["hard"], 0);
    site.json(&format!("approve {}", site.rows("events --held", "id")[0]));
    assert_eq!(site.json("stats")[0]["classes"]["hard"], 1);
}

#[test]
fn counts_expire_with_the_events() {
    let mut site = three_days();
    for time in ["2026-04-12T12:00:00Z", "2026-04-15T12:00:00Z"] {
        site.at(time).receive(Dsn::new("z@example.org", HARD));
    }
    assert!(site.error("stats --until 2026-01-14").contains("only to 2026-01-15"));
    let kept = &site.at("2026-01-15T12:00:00Z").json("stats --since 2d")[0];
    assert_eq!(days(kept), ["2026-01-13 0 0 0", "2026-01-14 0 0 0", "2026-01-15 0 0 2"]);
}

#[test]
fn a_failing_webhook_shows_with_its_lag_and_error() {
    let app = Receiver::new();
    app.answers(|_| status(503));
    let (site, _server) = Site::serving(&app.table(""));
    site.json("suppress ann@example.org");
    wait_until(|| site.json("stats")[0]["webhooks"][0]["last_error"].is_string());
    let shown = site.run("stats").stdout;
    assert_eq!(shown.matches("are behind").count(), 1, "{shown}");
    let (lag, error) = shown.split_once("last failed with:").unwrap();
    assert!(lag.contains("are behind\n  1  standard-127.0.0.1-") && error.contains("503"), "{shown}");
}
