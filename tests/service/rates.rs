//! Rates: the mail that went out, against what came back.

use std::ops::Range;

use crate::milter::{SENDER, serving};
use crate::support::dsn::{Dsn, FULL, HARD, complaint_about};
use crate::support::milter::{Milter, letter};
use crate::support::site::{Server, Site, fields_of, wait_until};

const NEWS: &str = "X-Campaign: january\r\nFrom: news@example.com";

/// One message to the addresses that are numbered in place of the `#` in `pattern`.
fn mail(server: &Server, headers: &str, pattern: &str, numbers: Range<usize>) {
    let recipients: Vec<_> = numbers.map(|n| pattern.replace('#', &n.to_string())).collect();
    let recipients: Vec<_> = recipients.iter().map(String::as_str).collect();
    Milter::local(server).send(
        SENDER,
        &recipients,
        &format!("{headers}\r\n{}", letter("app@example.com", "1@example.com")),
    );
}

#[test]
fn rates_are_given_by_provider_sender_scope_and_campaign() {
    let (mut site, server) = serving("");
    server.stop();
    let server = site.at("2026-01-15T09:30:00Z").serve("--milter 127.0.0.1:0");
    mail(&server, NEWS, "#@gmail.com", 0..60);
    mail(&server, NEWS, "#@googlemail.com", 0..20);
    mail(&server, "To: all", "#@sub.example.net", 0..20);
    server.stop();
    site.at("2026-01-15T10:10:00Z")
        .receive(Dsn::many(4, "#@gmail.com", HARD).and("5@gmail.com", FULL).returned_header(NEWS));
    site.receive(complaint_about("6@gmail.com", NEWS));

    let stats = &site.json("stats")[0];
    assert_eq!(fields_of(stats, "sent bounce_rate hard_bounce_rate complaint_rate"), "100 0.05 0.04 0.01");
    assert!(fields_of(stats, "notes").contains("The rates start at 2026-01-15T09:00:00Z"));
    assert!(site.run("stats").stdout.contains("100  5.00% bounced, 4.00% hard, 1.00% complained"));
    let by = |group| site.rows(&format!("stats --by {group}"), "name sent hard hard_bounce_rate complaint_rate");
    assert_eq!(
        by("provider"),
        ["google.com 80 4 0.05 0.0125", "example.net 20 0 0.0 0.0", "example.org 0 1 null null"]
    );
    assert_eq!(by("sender"), ["news@example.com 80 4 0.05 0.0125", "app@example.com 20 1 0.0 0.0"]);
    assert_eq!(by("scope"), ["news 80 4 0.05 0.0125", "account 20 1 0.0 0.0"]);
    assert_eq!(by("campaign"), ["january 80 4 0.05 0.0125"]);
    assert_eq!(by("provider --scope news"), ["google.com 80 4 0.05 0.0125"]);
    assert_eq!(site.rows("stats --by campaign", "last_seen"), ["2026-01-15T10:10:00Z"]);
    let hourly = "stats --by campaign --hourly";
    assert_eq!(site.rows(hourly, "hour sent hard"), ["2026-01-15T09:00:00Z 80 0", "2026-01-15T10:00:00Z 0 4"]);
    assert!(site.at("2026-01-18").json(hourly).is_empty());
}

#[test]
fn without_sent_counts_it_gives_counts_and_says_how_to_get_rates() {
    let site = Site::new();
    site.receive(Dsn::new("ann@example.org", HARD));
    assert_eq!(site.rows("stats --by provider", "name hard bounce_rate"), ["example.org 1 null"]);
    assert!(
        site.run("stats --by provider").stderr.contains("--milter") && site.run("stats").stdout.contains("--milter")
    );
    assert!(site.run("stats --by sender --since 200d").stderr.contains("go back only to"));
    assert!(site.error("stats --by sender --until 2001-01-01").contains("go back only to"));
}

#[test]
fn a_high_rate_on_enough_mail_raises_an_alert() {
    for (sent, hard, complaints, expected) in
        [(200, 11, 3, &["complaint-rate 3", "bounce-rate 12"][..]), (240, 11, 2, &[]), (50, 11, 3, &[])]
    {
        let (site, server) = serving("");
        mail(&server, "To: all", "#@example.net", 0..sent);
        server.stop();
        site.receive(Dsn::many(hard, "#@example.net", HARD));
        (0..complaints).for_each(|n| _ = site.receive(complaint_about(&format!("10{n}@example.net"), NEWS)));
        // Something that is always told, last in the same digest.
        site.replay(
            "--verify",
            Dsn::new("a@example.net", HARD).header("Received: from a ([192.0.2.1]) by example.com"),
        );
        let server = site.serve("");
        let told = || server.logged("alert").iter().map(|line| fields_of(line, "topic count")).collect::<Vec<_>>();
        wait_until(|| told().contains(&"held-reports 1".into()));
        assert_eq!(told().split_last().unwrap().1, expected);
    }
}

#[test]
fn incidents_go_by_the_share_of_the_mail_sent() {
    for (sent, hard, incidents) in [(2000, 60, 0), (1000, 60, 1), (30, 30, 1)] {
        let (site, server) = serving("");
        mail(&server, "To: all", "#@gmail.com", 0..sent);
        server.stop();
        site.receive(Dsn::many(hard, "#@gmail.com", HARD));
        assert_eq!(site.rows("incidents", "count"), vec![hard.to_string(); incidents], "{hard} of {sent}");
    }
}
