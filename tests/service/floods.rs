//! What a stranger or one subscriber can cause is in proportion to what they send, and shuts nobody else out.

use crate::support::dsn::{Dsn, HARD, SPAM};
use crate::support::site::Site;

const ANN: &str = "ann@example.org";

fn from(host: &str, report: Dsn) -> Dsn {
    report.header(&format!("Received: from a.example (unknown [{host}]) by front.example.com"))
}

#[test]
fn a_long_list_of_recipients_is_held_together_and_can_still_be_approved() {
    let (site, server) = Site::serving("");
    let report = (1..1000).fold(Dsn::new(ANN, HARD), |report, n| report.and(&format!("{n}@example.org"), HARD));
    server.deliver(from("192.0.2.7", report));
    let held = site.rows("events --held", "address count");
    assert_eq!((held.len(), held[0].as_str(), held[10].as_str()), (11, "ann@example.org null", "null 990"));
    assert_eq!(site.json("approve --all").len(), 1000);
    assert_eq!(site.json("list").len(), 1000);
}

#[test]
fn one_signed_return_path_has_a_daily_allowance_and_names_no_blocker_but_its_own_domain() {
    let mut site = Site::with_config("domains = ['bounces.example.com']");
    let server = site.at("2026-01-15").serve("");
    let commands = site.with_real_clock();
    let path = commands.rows(&format!("return-path {ANN}"), "return_path").concat();
    let block = || from("192.0.2.7", Dsn::new(ANN, SPAM)).to_string().replace("mx.example.org", "mx.innocent.example");
    (0..52).for_each(|_| assert!(server.send_to(&path, block()).starts_with("250")));
    let too_many = "too many reports on this address came from outside in one day";
    assert_eq!(commands.rows("events --held", "held_because"), [too_many; 2]);
    assert_eq!(crate::stats::listed(&commands, "blockers", "by count"), ["example.org 1"]);

    server.send_to(&path, from("192.0.2.7", Dsn::new(ANN, HARD)));
    assert_eq!(commands.status(ANN), "suppressed", "the day's first report of a class counts");
}

#[test]
fn junk_shuts_out_only_its_sender_and_only_for_the_day() {
    let mut site = Site::with_config("store.stranger_budget = '1MiB'");
    let server = site.at("2026-01-15").serve("");
    let junk = || from("192.0.2.7", Dsn::new("victim@example.org", HARD));
    let accepted = (0..200).take_while(|_| server.send_to("b@example.com", junk()).starts_with("250")).count();
    assert!((30..100).contains(&accepted), "{accepted}");
    assert!(server.send_to("b@example.com", junk()).starts_with("452"));
    server.deliver(from("198.51.100.7", Dsn::new("other@example.org", HARD)));
    server.deliver(Dsn::new(ANN, HARD));
    server.stop();

    assert_eq!(site.run_with_input("replay --verify -", junk().to_string()).code, 75);
    assert_eq!(site.at("2026-01-16").replay("--verify", junk()), "held");
}
