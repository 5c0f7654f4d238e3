//! A failure counts only against the address that the report shows to have failed.

use std::fs;

use crate::support::dsn::{Dsn, FULL, HARD};
use crate::support::site::{Site, test_file};

const ANN: &str = "ann@example.org";

/// A message of `tests/cases/reading`, sent to Ann's signed return path where it asks for one.
fn case(site: &Site, name: &str) -> String {
    site.receive(Dsn::new("first@example.net", FULL));
    let path = site.rows(&format!("return-path {ANN}"), "return_path").remove(0);
    fs::read_to_string(test_file("cases/reading").join(format!("{name}.eml"))).unwrap().replace("RETURN-PATH", &path)
}

fn site_with_domain() -> Site {
    Site::with_config("domains = ['bounces.sender.example']")
}

/// A report that mail to Ann failed at `target`.
fn forwarded(target: &str, reply: &str) -> String {
    let report = Dsn::new(target, reply).to_string();
    report.replace("Final-Recipient:", &format!("Original-Recipient: rfc822; {ANN}\r\nFinal-Recipient:"))
}

fn sent_to(path: &str, report: impl ToString) -> String {
    format!("X-Original-To: {path}@example.com\r\n{}", report.to_string())
}

#[test]
fn each_case_reads_as_it_should() {
    for (name, expected, suppressed) in [
        ("relayhost-not-found", "ann soft", ""),
        ("transport-not-found", "ann soft", ""),
        ("mx-host-has-no-address", "ann soft", ""),
        ("dnssec-failure", "ann soft", ""),
        ("bad-header-address-after-data", "ann block", ""),
        ("relays-own-suppression-list", "ann block", ""),
        ("reply-names-another-recipient", "ann unknown bob hard", "bob"),
        ("senders-own-quota", "ann soft", ""),
        ("in-reply-to-suffix", "ann hard", "ann"),
        ("reply-in-extension-field", "gone hard", "gone"),
        ("automatic-reply-about-delivery", "", ""),
        ("one-alias-member-left", "team hard", ""),
        ("dead-bcc", "ann hard", ""),
        ("sympa-verp", "ann hard", "ann"),
        ("batv-around-signed-path", "ann hard", "ann"),
        ("ses-permanent", "ann hard", "ann"),
        ("ses-mailbox-full", "ann soft", ""),
        ("ses-possible-complainants", "ann unknown bob unknown", ""),
    ] {
        let site = site_with_domain();
        site.receive(case(&site, name));
        let names = |rows: &[String]| rows.join(" ").replace("@example.org", "");
        let types = "--type report.hard --type report.soft --type report.block --type report.unknown";
        assert_eq!(names(&site.rows(&format!("events {types}"), "address class")[1..]), expected, "{name}");
        assert_eq!(names(&site.suppressed()), suppressed, "{name}");
    }
}

#[test]
fn a_signed_path_inside_a_batv_tag_is_evidence() {
    let site = site_with_domain();
    let outside = "Received: from gw.example.org ([192.0.2.9]) by mx.example.com; 15 Jan 2026 08:00 +0000\n";
    site.replay("--verify", format!("{outside}{}", case(&site, "batv-around-signed-path")));
    assert_eq!(site.rows("list", "address evidence"), ["ann@example.org signed-return-path"]);
}

#[test]
fn ses_says_which_message_failed() {
    let site = site_with_domain();
    site.receive(case(&site, "ses-permanent"));
    assert_eq!(site.rows("events --type report.hard", "message_id subject"), ["7@app.example.com Hi"]);
}

#[test]
fn a_failed_forward_suppresses_nobody_however_often_and_show_says_so() {
    let mut site = Site::new();
    for day in ["2026-01-01", "2026-01-10", "2026-01-20", "2026-01-30"] {
        assert_eq!(site.at(day).receive(forwarded("left@example.net", HARD)), "spared");
        site.receive(forwarded("left@example.net", FULL));
    }
    assert!(site.suppressed().is_empty());
    assert!(site.run(&format!("show {ANN}")).stdout.contains("forwarded to left@example.net, which failed"));
}

#[test]
fn the_same_mailbox_under_another_name_counts() {
    for (target, outcome) in [
        ("ann@mail.example.org", "suppressed"),
        ("ann+in@example.org", "suppressed"),
        ("ann@tenant.onmicrosoft.com", "suppressed"),
        ("ann@example.routing.hoster.test", "suppressed"),
        ("ann@localhost", "suppressed"),
        ("ann@example.net", "spared"),
        ("bob@example.org", "spared"),
        ("bob@localhost", "spared"),
        ("bob", "spared"),
    ] {
        assert_eq!(Site::new().receive(forwarded(target, HARD)), outcome, "{target}");
    }
}

#[test]
fn a_target_counts_wherever_the_report_names_it() {
    let actual =
        Dsn::new(ANN, HARD).to_string().replace("Action:", "X-Actual-Recipient: rfc822; bob@example.net\r\nAction:");
    let notice =
        |entry| format!("From: MAILER-DAEMON@example.org\nSubject: Undelivered mail\n\n{entry}: 550 No such user\n");
    let both = "Content-Type: multipart/report; boundary=b\n\n--b\n\nbob@example.net\n  (expanded from: <ann@example.org>)\n\n\
                --b\nContent-Type: message/delivery-status\n\nFinal-Recipient: rfc822; ann@example.org\nStatus: 5.1.1\n\n--b--\n";
    for report in [actual, notice("<bob> (expanded from <ann@example.org>)"), both.into()] {
        assert_eq!(Site::new().receive(&report), "spared", "{report}");
    }
}

#[test]
fn a_list_owner_can_suppress_on_forwards_and_reclassify_takes_that_back() {
    let site = Site::with_config("[suppression]\non_forward = true");
    assert_eq!(site.receive(forwarded("left@example.net", HARD)), "suppressed");
    assert!(site.json("reclassify").is_empty());
    site.write("bouncebox.toml", "");
    site.json("reclassify --apply");
    assert_eq!(site.status(ANN), "ok");
    assert!(site.json("reclassify").is_empty());
}

#[test]
fn dead_sounding_words_without_a_link_count_towards_the_run_of_failures() {
    for (reply, expected) in [
        ("550 Account closed", vec!["soft-history possibly-dead"]),
        ("550 Nope", vec![]),
        ("550 <bob@example.org>: user unknown", vec![]),
        ("Name service error for name=relay.example.net type=A: Host not found", vec![]),
    ] {
        let mut site = Site::new();
        for day in ["2026-01-01", "2026-01-08", "2026-01-15"] {
            site.at(day).receive(Dsn::new(ANN, reply));
        }
        assert_eq!(site.rows("list", "source reason"), expected, "{reply}");
    }
}

#[test]
fn another_programs_return_path_names_its_recipient_or_nobody() {
    for (path, failed, expected) in [
        ("bounces+1234567-9f3a-ann=example.org", "|pipe", vec![ANN]),
        ("news-return-42-ann=example.org", "|pipe", vec![ANN]),
        ("b+4711-ann=example.org", ANN, vec![ANN]),
        ("b+4711-ann=example.org", "bob@example.net", vec!["bob@example.net"]),
        ("b+4711-ann=example.org", "|pipe", vec![]),
        ("b+ann=example.org-123", ANN, vec![ANN]),
        ("b+user=ann.lee", ANN, vec![ANN]),
    ] {
        let site = Site::new();
        site.receive(sent_to(path, Dsn::new(failed, HARD)));
        assert_eq!(site.suppressed(), expected, "{path} {failed}");
    }
}

#[test]
fn a_redacted_return_path_is_nobodys() {
    let complaint = "Content-Type: multipart/report; boundary=b\n\n--b\nContent-Type: message/feedback-report\n\n\
                     Feedback-Type: abuse\nOriginal-Mail-From: <b+NAME=example.org@example.com>\n\n--b--\n";
    for (name, expected) in [
        ("ann", vec![ANN]),
        ("alexxxx", vec!["alexxxx@example.org"]),
        ("a*n", vec![]),
        ("redacted", vec![]),
        ("axxxxx", vec![]),
        ("5d41402abc4b2a76b9719d911017c592", vec![]),
    ] {
        let site = Site::new();
        site.receive(complaint.replace("NAME", name));
        assert_eq!(site.suppressed(), expected, "{name}");
    }
}
