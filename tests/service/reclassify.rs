//! `reclassify`: what a change of rules undoes, what it adds, and what it must leave alone.

use rustix::process::Signal;

use crate::stats::listed;
use crate::support::dsn::{Dsn, FULL, HARD, complaint};
use crate::support::site::{Site, wait_until};

const ANN: &str = "ann@example.org";
/// Hard by its status code, until a rule knows its words.
const FISHING: &str = "550 5.1.1 gone fishing";
const ODD: &str = "550 5.0.0 gone fishing";

fn site_with(config: &str) -> Site {
    let site = Site::with_config(&format!("rules = 'rules.toml'\n{config}"));
    site.write("rules.toml", "");
    site
}

fn teach(site: &Site, reason: &str) {
    site.write("rules.toml", format!("[[rule]]\nid = 'fishing'\nreason = '{reason}'\nphrases = ['gone fishing']"));
}

/// Applies, having checked that the preview foretold it and changed nothing, and that a second run finds nothing.
#[track_caller]
fn reclassify(site: &Site) -> Vec<String> {
    let before = site.json("events");
    let preview = site.rows("reclassify", "address outcome");
    assert_eq!(site.json("events"), before);
    let applied = site.rows("reclassify --apply --by pat --note why", "address outcome");
    assert_eq!(applied, preview);
    assert_eq!(site.run("reclassify --apply").stdout, "");
    applied
}

#[test]
fn a_wrong_suppression_is_lifted_and_comes_back_with_the_old_rules() {
    let site = site_with("");
    let report = Dsn::new(ANN, FISHING).and("bob@example.org", HARD);
    site.receive(&report);
    teach(&site, "policy");
    assert_eq!(reclassify(&site), ["ann@example.org released"]);
    assert_eq!([site.status(ANN), site.status("bob@example.org")], ["ok", "suppressed"]);
    assert_eq!(
        site.rows("events --last 3", "type by note"),
        ["report.reclassified pat why", "address.released pat why", "report.block pat why"]
    );
    assert_eq!(listed(&site, "reasons", "reason count"), ["no-such-user 1", "policy 1"]);
    assert_eq!(site.receive(&report), "duplicate duplicate");

    site.write("rules.toml", "");
    assert_eq!(reclassify(&site), ["ann@example.org suppressed"]);
    assert_eq!(listed(&site, "reasons", "reason count"), ["no-such-user 2"]);
}

#[test]
fn a_suppression_stays_while_another_report_justifies_it() {
    let site = site_with("");
    for (address, second) in [(ANN, HARD), ("bob@example.org", FISHING)] {
        site.receive(Dsn::new(address, FISHING));
        site.receive(Dsn::new(address, second));
    }
    teach(&site, "policy");
    assert_eq!(reclassify(&site), ["ann@example.org recorded", "bob@example.org released", "bob@example.org recorded"]);
    assert_eq!(site.rows("list", "address diagnostic"), [format!("{ANN} {HARD}")]);
}

#[test]
fn the_word_of_operators_and_recipients_stands() {
    let mut site = site_with("allow = ['dee@example.org']");
    site.at("2026-01-15T08:00:00Z");
    site.receive(Dsn::new(ANN, FISHING).and("bob@example.org", FISHING));
    site.receive(Dsn::new("cy@example.org", HARD));
    site.receive(Dsn::new("cy@example.org", ODD).and("dee@example.org", ODD));
    site.at("2026-01-15T09:00:00Z").receive(complaint(ANN));
    site.json("suppress bob@example.org");
    site.json("release cy@example.org");
    for (reason, outcome) in [("policy", "recorded"), ("moved", "spared")] {
        teach(&site, reason);
        assert_eq!(reclassify(&site)[2..], ["cy", "dee"].map(|name| format!("{name}@example.org {outcome}")));
        assert_eq!(site.rows("list", "address source"), ["ann@example.org complaint", "bob@example.org manual"]);
    }
}

#[test]
fn a_held_report_stays_held_even_if_its_sender_is_now_trusted() {
    let site = site_with("trust.networks = []");
    let server = site.serve("");
    server.deliver(Dsn::new(ANN, ODD).and("bob@example.org", ODD));
    site.json(&format!("approve --discard {}", site.rows("events --held", "id")[1]));
    server.stop();
    site.write("bouncebox.toml", "rules = 'rules.toml'\ntrust.unverified = 'apply'");
    let server = site.serve("");
    teach(&site, "moved");
    server.signal(Signal::HUP);
    wait_until(|| server.logged("reloaded").iter().any(|line| line["what"] == "rules"));

    assert_eq!(reclassify(&site), ["ann@example.org held"]);
    assert_eq!(site.status(ANN), "ok");
    assert_eq!(site.rows("events --held", "reason evidence"), ["moved unverified"]);
    assert_eq!(site.rows(&format!("approve {}", site.rows("events --held", "id")[0]), "outcome"), ["suppressed"]);
}

#[test]
fn no_retry_is_scheduled_and_only_a_pointless_one_is_cancelled() {
    let mut site = site_with("");
    site.at("2026-01-15T08:00:00Z").receive(Dsn::new(ANN, FISHING));
    teach(&site, "greylisted");
    site.receive(Dsn::new("bob@example.org", ODD));
    teach(&site, "rate-limited");
    assert_eq!(reclassify(&site), ["ann@example.org released", "bob@example.org recorded"]);
    assert_eq!(site.rows("retries", "address attempt"), ["bob@example.org 2"]);
    teach(&site, "spam");
    assert_eq!(reclassify(&site), ["ann@example.org recorded", "bob@example.org retry-cancelled"]);
    assert_eq!(site.status("bob@example.org"), "ok");
}

#[test]
fn a_soft_history_is_counted_again() {
    let mut site = site_with("");
    teach(&site, "mailbox-full");
    for (day, reply) in [("01", FULL), ("08", ODD), ("16", FULL)] {
        site.at(&format!("2026-01-{day}T08:00:00Z")).receive(Dsn::new(ANN, reply).and("bob@example.org", reply));
        if day == "08" {
            site.at("2026-01-09T08:00:00Z").receive(Dsn::new("bob@example.org", FULL));
        }
    }
    assert_eq!(site.json("list").len(), 2);
    teach(&site, "rate-limited");
    assert_eq!(reclassify(&site), ["ann@example.org released", "bob@example.org recorded"]);
    assert_eq!(site.rows("list", "address source"), ["bob@example.org soft-history"]);
}

#[test]
fn every_page_is_read() {
    let site = site_with("");
    for message in 0..2 {
        let addresses = (0..600).map(|n| format!("{message}.{n}@example.org"));
        site.receive(addresses.fold(Dsn::new(ANN, HARD), |report, address| report.and(&address, FISHING)));
    }
    teach(&site, "policy");
    assert_eq!(reclassify(&site).len(), 1200);
    assert_eq!(site.rows("list", "address"), [ANN]);
}
