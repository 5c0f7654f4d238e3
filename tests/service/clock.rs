//! A wrong clock destroys nothing, and leaves no lasting harm.

use crate::support::dsn::{Dsn, FULL, HARD};
use crate::support::site::{Site, wait_until};

const ANN: &str = "ann@example.org";
const OTHER_MAIL: &str = "Subject: Any replay runs retention\r\n\r\n";

#[test]
fn a_spell_at_the_wrong_time_deletes_and_ends_nothing() {
    for wrong_time in ["2027-01-15", "2020-01-15"] {
        let (mut site, report) = (Site::new(), Dsn::new(ANN, HARD).and("full@example.org", FULL));
        site.at("2026-01-15").receive(&report);
        site.run_with_input("import -", "email,reason,until\npaused@example.org,bounced,2026-02-01\n");
        let state = |site: &Site| {
            ["list", "retries", "retries --dead", "show --raw ann@example.org"].map(|line| site.json(line))
        };
        let before = state(&site);

        let server = site.at(wrong_time).serve("");
        wait_until(|| server.log_text().contains("the clock has jumped"));
        server.stop();
        assert_eq!(state(site.at("2026-01-15T01:00:00Z")), before, "{wrong_time}");
        assert_eq!(site.receive(&report), "duplicate duplicate");
    }
}

#[test]
fn what_arrives_while_the_clock_is_behind_is_kept_for_its_full_time() {
    let (mut site, report) = (Site::new(), Dsn::new(ANN, HARD));
    site.at("2026-01-15").receive(OTHER_MAIL);
    site.at("2020-01-15").receive(&report);
    site.at("2026-01-20").receive(OTHER_MAIL);
    assert!(site.stored(ANN).contains(HARD));
    assert_eq!(site.receive(&report), "duplicate");
}

#[test]
fn what_was_dated_in_the_future_holds_up_no_bounce_retry_or_retention() {
    let mut site = Site::with_config("retention.events = '5d'");
    site.at("2026-01-15").receive(Dsn::new(ANN, HARD));
    site.run_with_input("import -", "email,reason,until\npaused@example.org,bounced,2026-02-01\n");
    site.at("2027-01-15").json(&format!("release {ANN}"));
    site.receive(Dsn::new("full@example.org", FULL).and("paused@example.org", FULL));

    assert_eq!(site.at("2026-01-16").receive(Dsn::new(ANN, HARD)), "suppressed");
    assert_eq!(site.rows("events --type retry.due", "address"), ["full@example.org"]);
    site.at("2026-01-22").receive(OTHER_MAIL);
    assert_eq!(site.rows("events", "type"), ["mail.kept"]);
}

#[test]
fn retention_resumes_once_the_clock_has_kept_to_its_new_time() {
    let mut site = Site::new();
    site.at("2026-01-15").receive(Dsn::new(ANN, HARD));
    for (day, is_kept) in [("2027-01-15", true), ("2027-01-17", true), ("2027-01-18", false)] {
        site.at(day).receive(OTHER_MAIL);
        assert_eq!(site.stored(ANN).contains(HARD), is_kept, "{day}");
    }
}
