//! Outages suppress nobody for long, and dead addresses are still caught. The clock is frozen.

use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};

use crate::support::dsn::{Dsn, FULL, HARD, NOT_FOUND, TIMED_OUT, mbox};
use crate::support::receiver::Receiver;
use crate::support::site::{Site, fields_of, wait_until};

const EXPIRED: &str = "554 5.4.7 message expired";
const FROM_OUTSIDE: &str = "Received: from mx.example.net ([192.0.2.1]) by example.com";

/// So many days and minutes after the start.
pub fn time(days: i64, minutes: i64) -> String {
    let start: DateTime<Utc> = "2026-01-15T08:00:00Z".parse().unwrap();
    (start + TimeDelta::days(days) + TimeDelta::minutes(minutes)).to_rfc3339_opts(SecondsFormat::Secs, true)
}

fn on(site: &mut Site, days: i64, minutes: i64) -> &Site {
    site.at(&time(days, minutes))
}

/// How many addresses are suppressed for good, and how many provisionally.
#[track_caller]
fn suppressed(site: &Site) -> (usize, usize) {
    let all = site.json("list");
    let provisional = all.iter().filter(|standing| standing["provisional"] == true).count();
    (all.len() - provisional, provisional)
}

fn incidents(site: &Site) -> Vec<String> {
    site.rows("incidents", "kind provider count")
}

fn only_incident(site: &Site) -> String {
    let [id] = site.rows("incidents", "id").try_into().unwrap();
    id
}

/// 120 good addresses are called dead within ten minutes, from `days` after the start.
fn outage(site: &mut Site, days: i64) {
    for part in 0..4 {
        on(site, days, part * 3).receive(Dsn::many(30, &format!("user{part}-#@example.org"), HARD));
    }
}

#[test]
fn hard_bounces_below_the_threshold_suppress_for_good() {
    let mut site = Site::new();
    on(&mut site, 0, 0).receive(Dsn::many(49, "a#@example.org", HARD));
    site.receive(Dsn::many(49, "a#@example.net", HARD));
    on(&mut site, 0, 11).receive(Dsn::many(49, "b#@example.org", HARD));
    assert_eq!((suppressed(on(&mut site, 7, 0)), incidents(&site).len()), ((147, 0), 0));
}

#[test]
fn a_surge_suppresses_for_a_day_back_to_its_first_bounce() {
    let mut site = Site::new();
    on(&mut site, 0, -60).receive(Dsn::new("long-dead@example.org", HARD));
    on(&mut site, 0, 0).receive(Dsn::new("dead@example.net", HARD));
    outage(&mut site, 0);
    assert_eq!((suppressed(&site), incidents(&site)), ((2, 120), vec!["hard-bounces example.org 120".into()]));
    assert_eq!(site.rows("incidents", "since ended"), [format!("{} false", time(0, 0))]);
    let (id, until) = (only_incident(&site), time(1, 0));
    let first = "user0-0@example.org";
    assert_eq!(site.rows(&format!("check {first}"), "status until incident"), [format!("suppressed {until} {id}")]);
    let mut events = site.rows("events --type address.suppressed", "address provisional until");
    events.retain(|event| event.starts_with(first));
    assert_eq!(events, [format!("{first} null null"), format!("{first} true {until}")]);
    assert!(site.run(&format!("show {first}")).stdout.contains(&format!("it is part of incident {id}")));
    assert_eq!(site.json(&format!("incidents {id}")).len(), 120);

    on(&mut site, 0, 300).receive(Dsn::new("hours-later@example.org", HARD));
    assert_eq!(suppressed(on(&mut site, 1, 10)), (2, 1));
    on(&mut site, 2, 0).receive(Dsn::new("days-later@example.org", HARD));
    assert_eq!(suppressed(&site), (3, 0));
}

#[test]
fn the_same_bounces_are_provisional_the_next_day_and_final_after_three() {
    let mut site = Site::new();
    outage(&mut site, 0);
    outage(&mut site, 1);
    assert_eq!(suppressed(&site), (0, 120));
    on(&mut site, 2, 1000).receive(Dsn::new("user0-0@example.org", HARD));
    assert_eq!(suppressed(&site), (0, 1), "even alone");
    outage(&mut site, 3);
    assert_eq!(suppressed(on(&mut site, 9, 0)), (120, 0));
}

#[test]
fn a_weekly_newsletter_is_usual_from_its_second_week_but_its_outage_is_not() {
    let mut site = Site::new();
    for week in 0..3 {
        on(&mut site, week * 7, 0).receive(Dsn::many(300, &format!("week{week}-#@example.org"), HARD));
    }
    assert_eq!((suppressed(&site), incidents(&site).len()), ((600, 0), 1));
    on(&mut site, 21, 0).receive(Dsn::many(900, "good#@example.org", HARD));
    assert_eq!(suppressed(&site), (600, 900));
}

#[test]
fn an_outage_that_was_released_or_is_long_past_does_not_hide_the_next() {
    for (is_released, days) in [(true, 7), (false, 102)] {
        let mut site = Site::new();
        outage(&mut site, 0);
        if is_released {
            site.json(&format!("release --incident {}", only_incident(&site)));
        }
        outage(&mut site, days);
        assert_eq!(suppressed(&site), (0, 120), "{days}");
    }
}

#[test]
fn a_customers_dead_addresses_do_not_hide_a_big_providers_outage() {
    let mut site = Site::new();
    on(&mut site, 0, 0).receive(Dsn::many(50, "#@closed.example", HARD).remote_server("aspmx.l.google.com"));
    let outage = Dsn::new("ann@customer.example", HARD).remote_server("aspmx.l.google.com");
    on(&mut site, 30, 0).receive((0..60).fold(outage, |report, n| report.and(&format!("{n}@gmail.com"), HARD)));
    assert_eq!(suppressed(&site), (0, 61));
}

#[test]
fn an_incident_that_spreads_reaches_back_no_further_than_a_new_one() {
    let mut site = Site::new();
    on(&mut site, 0, 0).receive(Dsn::many(50, "#@closed.example", HARD).remote_server("aspmx.l.google.com"));
    on(&mut site, 0, 70).receive(Dsn::new("dead@gmail.com", HARD));
    on(&mut site, 0, 600).receive(Dsn::many(30, "#@gmail.com", HARD));
    assert_eq!(suppressed(&site), (1, 80));
}

#[test]
fn an_incident_reaches_back_to_more_reports_than_one_commit_takes() {
    let site = Site::new();
    let reports = (0..3).map(|part| Dsn::many(800, &format!("ann@{part}-#.example"), NOT_FOUND));
    site.receive(mbox(reports.chain([Dsn::new("ann@gmail.com", NOT_FOUND)])));
    assert_eq!((suppressed(&site), incidents(&site)), ((0, 0), vec!["our-fault null 2401".into()]));
}

#[test]
fn a_bounce_that_was_released_is_confirmed_by_no_later_one() {
    for released_on in [0, 4] {
        let mut site = Site::new();
        on(&mut site, 0, 0).receive(Dsn::new("ann@flaky.example", NOT_FOUND));
        on(&mut site, released_on, 60).json("release ann@flaky.example");
        on(&mut site, 60, 0).receive(Dsn::new("ann@flaky.example", NOT_FOUND));
        assert_eq!(suppressed(&site), (0, 1));
    }
}

#[test]
fn releasing_an_outage_of_four_days_lifts_what_it_made_final() {
    let mut site = Site::new();
    (0..4).for_each(|days| outage(&mut site, days));
    assert_eq!(suppressed(&site), (120, 0));
    site.json(&format!("release --incident {}", only_incident(&site)));
    assert_eq!(suppressed(&site), (0, 0));
}

#[test]
fn the_retries_that_an_incident_cancelled_are_revived_with_its_dead_letters() {
    let mut site = Site::new();
    on(&mut site, 0, -60).receive(Dsn::new("user0-0@example.org", FULL).message_id("receipt@example.com"));
    outage(&mut site, 0);
    let release = format!("release --incident {} --resend", only_incident(&site));
    assert_eq!((site.rows(&release, "revived")[0].as_str(), site.json(&release).len()), ("2", 0));
    assert!(site.rows("retries user0-0@example.org", "message_id attempt").contains(&"receipt@example.com 2".into()));
}

#[test]
fn a_provider_counts_as_one_across_its_domains() {
    for (pattern, domains) in [("ann@customer#.example", 60), ("user#@customer@.example", 3)] {
        let site = Site::new();
        let address = |n: usize| pattern.replace('#', &n.to_string()).replace("@.", &format!("{}.", n % domains));
        site.receive(Dsn::on_all((0..60).map(address), HARD).remote_server("mx7.hoster.example"));
        assert_eq!((suppressed(&site), incidents(&site)), ((0, 60), vec!["hard-bounces hoster.example 60".into()]));
    }
}

#[test]
fn a_domain_that_is_not_found_is_suppressed_for_three_days_and_then_for_good() {
    let mut site = Site::new();
    for (days, expected) in [(0, format!("true {}", time(3, 0))), (2, format!("true {}", time(3, 0)))] {
        on(&mut site, days, 0).receive(Dsn::new("ann@typo.example", NOT_FOUND));
        assert_eq!(site.rows("list", "provisional until"), [expected]);
    }
    assert_eq!(on(&mut site, 3, 0).status("ann@typo.example"), "ok");
    site.receive(Dsn::new("ann@typo.example", NOT_FOUND).and("bob@typo.example", NOT_FOUND));
    assert_eq!((suppressed(&site), incidents(&site).len()), ((1, 1), 0));
    site.receive(Dsn::new("bob@typo.example", HARD));
    assert_eq!(suppressed(&site), (2, 0), "a server's own word needs no second bounce");
}

#[test]
fn a_broken_resolver_suppresses_nobody_and_what_it_caused_is_lifted() {
    for reply in [
        NOT_FOUND,
        "X-Postfix 5.0.0 Unrouteable address",
        "550 5.0.0 Unrouteable address",
        "550 5.1.2 recipient domain not found",
    ] {
        let mut site = Site::new();
        on(&mut site, -4, 0).receive(Dsn::new("ann@flaky.example", reply));
        on(&mut site, 0, -60).receive(Dsn::new("ann@typo.example", reply));
        on(&mut site, 0, 0).receive(Dsn::many(20, "ann@before#.example", reply).and("ann@flaky.example", reply));
        site.receive(Dsn::new("dead@example.org", HARD));
        assert_eq!(on(&mut site, 0, 5).receive(Dsn::new("ann@gmail.com", reply)), "spared");
        on(&mut site, 0, 30).receive(Dsn::many(20, "ann@after#.example", reply).and("dead@example.net", HARD));
        assert_eq!(site.suppressed(), ["ann@typo.example", "dead@example.net", "dead@example.org"], "{reply}");
        assert_eq!(incidents(&site), ["our-fault null 42"]);
        assert_eq!(site.rows("events --type address.released", "why"), ["our-fault"; 21]);

        let id = only_incident(&site);
        assert!(site.error(&format!("suppress --incident {id}")).contains("our own fault"));
        assert_eq!(site.rows(&format!("release --incident {id} --resend"), "status"), ["retrying"; 42]);
        on(&mut site, 1, 0).receive(Dsn::new("bob@before1.example", reply));
        assert_eq!(site.rows("check bob@before1.example", "provisional"), ["true"]);
    }
}

#[test]
fn timeouts_that_are_our_fault_count_against_nobody() {
    let big_providers = || Dsn::new("ann@gmail.com", TIMED_OUT).and("ann@outlook.com", TIMED_OUT);
    let many_domains = || Dsn::many(20, "ann@domain#.example", TIMED_OUT);
    let exims = |words| Dsn::many(1, "ann@gmail.com", words).and("ann@yahoo.com", words);
    for (others, expected) in [
        (big_providers(), 0),
        (many_domains(), 0),
        (Dsn::many(15, "#@gmail.com", TIMED_OUT), 0),
        (exims("X-Postfix 5.0.0 Connection timed out: retry timeout exceeded"), 0),
        (exims("X-Postfix 5.0.0 host lookup did not complete: retry timeout exceeded"), 0),
        (Dsn::many(5, "#@qq.com", TIMED_OUT), 1),
    ] {
        let mut site = Site::new();
        for days in [0, 7, 14] {
            on(&mut site, days, 0).receive(Dsn::new("ann@example.org", TIMED_OUT));
        }
        on(&mut site, 14, 5).receive(others);
        assert_eq!((site.suppressed().len(), incidents(&site).len()), (expected, 1 - expected));
    }
}

#[test]
fn the_usual_dead_servers_of_a_newsletter_are_not_our_fault_and_a_big_provider_is_never_counted_against() {
    let mut site = Site::new();
    for week in 0..4 {
        on(&mut site, week * 7, 0)
            .receive(Dsn::many(20, "ann@dead#.example", TIMED_OUT).and("ann@gmail.com", TIMED_OUT));
    }
    assert_eq!(
        (site.suppressed().len(), incidents(&site).len(), site.status("ann@gmail.com")),
        (20, 1, "retrying".into())
    );
}

#[test]
fn monthly_mail_that_expires_three_times_is_suppressed_past_the_next_mailing() {
    let mut site = Site::new();
    let outcomes = [0, 31, 62].map(|days| on(&mut site, days, 0).receive(Dsn::new("ann@example.org", EXPIRED)));
    assert_eq!(outcomes, ["retry-scheduled", "retry-scheduled", "suppressed"]);
    assert_eq!(on(&mut site, 93, 0).rows("list", "source until"), [format!("soft-history {}", time(124, 0))]);
}

#[test]
fn the_thresholds_the_run_and_an_expiry_are_settings() {
    let mut site = Site::with_config(
        "alerts.hard_bounces = 3\n[suppression]\nprovisional_for = '2h'\nhard_expiry = '5d'\n\
         run_messages = 2\nrun_span = '0s'\nrun_suppresses_for = '1d'",
    );
    on(&mut site, 0, 0)
        .receive(Dsn::many(3, "#@a.example", HARD).and("ann@b.example", HARD).and("ann@c.example", EXPIRED));
    site.receive(Dsn::new("ann@c.example", EXPIRED));
    let expected = [("true", time(0, 120)), ("null", time(5, 0)), ("null", time(1, 0))];
    assert_eq!(site.rows("list", "provisional until")[2..], expected.map(|(flag, until)| format!("{flag} {until}")));
}

#[test]
fn no_stranger_or_subscriber_starts_an_incident_that_lifts_other_suppressions() {
    let (site, server) = Site::serving("domains = ['bounces.example.com']");
    server
        .deliver(Dsn::many(9, "dead#@gmail.com", HARD).and("dead@gmail.com", HARD).and("ann@typo.example", NOT_FOUND));
    server.deliver(Dsn::new("dead@customer.example", HARD).remote_server("aspmx.l.google.com"));

    server.deliver(Dsn::many(60, "held#@gmail.com", HARD).and("held@gmail.com", NOT_FOUND).header(FROM_OUTSIDE));
    // Each subscriber has a signed return path, and can write any report on their own address.
    let own = (0..60).flat_map(|n| [(format!("{n}@own.example"), HARD), (format!("me+{n}@gmail.com"), HARD)]);
    let own: Vec<_> = own.chain([("me@gmail.com".into(), NOT_FOUND), ("me@outlook.com".into(), TIMED_OUT)]).collect();
    let addresses: Vec<_> = own.iter().map(|(address, _)| address.as_str()).collect();
    for ((address, reply), path) in
        own.iter().zip(site.rows(&format!("return-path {}", addresses.join(" ")), "return_path"))
    {
        server.send_to(&path, Dsn::new(address, reply).remote_server("mx.google.com").header(FROM_OUTSIDE));
    }
    // Our own server reports what their domains and their servers do.
    for domain in ["a.example", "b.example", "c.example"] {
        server.deliver(Dsn::many(30, &format!("me@sub#.{domain}"), TIMED_OUT));
        server.deliver(Dsn::many(30, &format!("#@{domain}"), "550 5.1.2 host gmail.com not found"));
        server.deliver(Dsn::many(30, &format!("me#@{domain}"), HARD).remote_server("aspmx.l.google.com"));
    }
    server.deliver(Dsn::many(60, "me@made-up#.example", NOT_FOUND).and("me@sub.gmail.com", NOT_FOUND));
    server.deliver(Dsn::new("odd@gmail.com", "553 5.1.2 no"));
    (0..60).for_each(|_| server.deliver(Dsn::new("again@gmail.com", HARD)));

    assert_eq!(incidents(&site), ["hard-bounces own.example 60", "hard-bounces google.com 90"]);
    assert_eq!(
        site.rows("check dead@gmail.com dead@customer.example ann@typo.example", "status incident"),
        ["suppressed null"; 3]
    );
}

#[test]
fn a_surge_in_reports_from_outside_is_an_incident_too() {
    let (site, server) = Site::serving("domains = ['bounces.example.com']");
    let addresses: Vec<_> = (0..50).map(|n| format!("user{n}@{}", ["gmail.com", "googlemail.com"][n % 2])).collect();
    for (address, path) in
        addresses.iter().zip(site.rows(&format!("return-path {}", addresses.join(" ")), "return_path"))
    {
        server.send_to(&path, Dsn::new(address, HARD).header(FROM_OUTSIDE));
    }
    assert_eq!((suppressed(&site), incidents(&site)), ((0, 50), vec!["hard-bounces google.com 50".into()]));
}

#[test]
fn one_command_lifts_an_incident_and_revives_its_mail() {
    let mut site = Site::new();
    outage(&mut site, 0);
    site.receive(Dsn::new("dead@example.net", HARD));
    site.json("suppress user0-0@example.org");
    let release = format!("release --incident {} --resend", only_incident(&site));
    assert_eq!(site.rows(&format!("{release} --dry-run"), "status"), ["suppressed"; 119]);
    assert_eq!(site.rows(&release, "status changed revived"), ["retrying true 1"; 119]);
    assert_eq!(site.suppressed(), ["dead@example.net", "user0-0@example.org"]);
    assert_eq!((site.json("retries").len(), site.json(&release).len()), (119, 0));
    assert_eq!(site.rows("incidents", "resolution"), ["released"]);

    on(&mut site, 0, 30).receive(Dsn::new("user1-0@example.org", HARD));
    assert_eq!(suppressed(&site), (2, 1), "the outage was not over");
    assert!(site.error("release --incident 99999").contains("no incident 99999"));
}

#[test]
fn lost_mail_can_be_revived_after_the_suppressions_have_lapsed_but_not_once_it_is_stale() {
    for (days, revived) in [(2, 120), (8, 0)] {
        let mut site = Site::new();
        outage(&mut site, 0);
        let release = format!("release --incident {} --resend", only_incident(&site));
        assert_eq!((on(&mut site, days, 0).json(&release).len(), site.json("retries").len()), (revived, revived));
    }
}

#[test]
fn an_archive_in_any_order_gives_the_same_incident_and_replay_names_it() {
    // The surge runs over midnight.
    let report = |n: i64| Dsn::new(&format!("user{n}@example.org"), HARD).dated(&time(0, 955 + n / 12));
    for seed in 0..3 {
        let mut reports: Vec<_> = (0..120).map(report).collect();
        if seed > 0 {
            fastrand::Rng::with_seed(seed).shuffle(&mut reports);
        }
        let mut site = Site::new();
        let ran = on(&mut site, 200, 0).run_with_input("replay -", mbox(reports));
        let make_final = format!("suppress --incident {}", only_incident(&site));
        assert!(ran.stderr.contains(&format!("`bouncebox {make_final}`")), "{ran:?}");
        assert_eq!((suppressed(&site), incidents(&site)), ((0, 0), vec!["hard-bounces example.org 120".into()]));
        assert!(
            !site.run_with_input("replay -", Dsn::new("a@example.net", HARD).to_string()).stderr.contains("incident")
        );
        assert_eq!((site.json(&make_final).len(), suppressed(&site)), (120, (121, 0)));
    }
}

#[test]
fn making_an_incident_final_spares_those_who_were_released_or_have_had_mail_since() {
    let mut site = Site::new();
    outage(&mut site, 0);
    on(&mut site, 1, 20).json("release user0-0@example.org");
    site.receive(Dsn::new("user0-1@example.org", "250 2.0.0 ok").action("delivered"));
    site.json("forget user0-2@example.org");
    let id = only_incident(&site);
    assert_eq!(site.json(&format!("suppress --incident {id}")).len(), 117);
    assert_eq!(suppressed(on(&mut site, 2, 0)), (117, 0));
    assert_eq!(site.json(&format!("release --incident {id}")).len(), 117);
}

#[test]
fn a_provisional_suppression_survives_export_and_reclassify_as_it_is() {
    let mut site = Site::new();
    outage(&mut site, 0);
    let listed = site.json("list");
    for format in ["", "--json"] {
        let mut copy = Site::new();
        on(&mut copy, 0, 9).run_with_input("import -", site.run(&format!("export {format}")).stdout);
        assert_eq!(copy.json("list"), listed);
    }
    site.write("rules.toml", "[[rule]]\nid = 'closed'\nreason = 'account-disabled'\nphrases = ['user unknown']");
    site.write("bouncebox.toml", "rules = 'rules.toml'");
    assert_eq!((site.json("reclassify --apply").len(), suppressed(&site)), (120, (0, 120)));
}

#[test]
fn an_incident_is_told_when_it_starts_and_when_it_ends_with_the_command_to_run() {
    let person = Receiver::new();
    let mut site = Site::with_config(&person.table("format = 'slack'"));
    for (minutes, address, alerts) in [(0, "a#@example.org", 1), (50, "b#@example.org", 1), (100, "", 1), (110, "", 2)]
    {
        let server = on(&mut site, 0, minutes).serve("");
        if !address.is_empty() {
            server.deliver(Dsn::many(60, address, HARD));
        }
        person.accepted(alerts);
        server.stop();
    }
    let id = only_incident(&site);
    let texts: Vec<_> = person.posts().iter().map(|post| fields_of(&post.body, "text")).collect();
    assert!(texts[0].contains(&format!("Incident {id} has started: `example.org` called")), "{texts:?}");
    assert!(texts[1].contains(&format!("Incident {id} has ended (reports: 120)")) && texts.len() == 2, "{texts:?}");
    assert!(texts.iter().all(|text| text.contains(&format!("`bouncebox release --incident {id} --resend`"))));
    assert_eq!(site.rows("events --type incident.started,incident.ended", "at"), [time(0, 0), time(0, 110)]);

    let _server = on(&mut site, 1, 50).serve("");
    wait_until(|| site.with_real_clock().json("events --type address.released").len() == 120);
}

#[test]
fn listmonk_hears_of_a_hard_bounce_only_once_it_is_final_and_out_of_reach() {
    let listmonk = Receiver::new();
    let mut site = Site::with_config(&listmonk.table("format = 'listmonk'"));
    let mut told = 0;
    // The complaint is sent last, so that all that was due has been sent once it has arrived.
    let mut told_at = |site: &mut Site, days, minutes, report: Option<Dsn>| {
        let (server, last) = (on(site, days, minutes).serve(""), format!("angry{told}@example.net"));
        report.into_iter().for_each(|report| server.deliver(report));
        wait_until(|| site.with_real_clock().json("stats")[0]["webhooks"][0]["behind"] == 0);
        server.deliver(crate::support::dsn::complaint(&last));
        wait_until(|| listmonk.posts().iter().any(|post| post.body["email"] == last));
        server.stop();
        let posts = listmonk.posts().split_off(told);
        told += posts.len();
        posts
            .iter()
            .filter(|post| post.body["type"] == "hard")
            .map(|post| fields_of(&post.body, "email"))
            .collect::<Vec<_>>()
    };
    let first = Dsn::many(40, "a#@example.org", HARD).and("dead@example.net", HARD).and("ann@typo.example", NOT_FOUND);
    assert_eq!(told_at(&mut site, 0, 0, Some(first)), [""; 0]);
    assert_eq!(told_at(&mut site, 0, 5, Some(Dsn::many(10, "b#@example.org", HARD))), [""; 0]);
    assert_eq!(told_at(&mut site, 0, 40, None), ["dead@example.net"]);
    assert_eq!(told_at(&mut site, 3, 0, Some(Dsn::new("a0@example.org", HARD))), [""; 0]);
    assert_eq!(told_at(&mut site, 3, 30, None), ["a0@example.org"]);
    site.json(&format!("suppress --incident {}", only_incident(&site)));
    assert_eq!(told_at(&mut site, 3, 31, None).len(), 49);
}
