//! The samples, and the details that a report gives beyond its verdicts.

use std::fs;

use bouncebox::classify::{Reader, Rules};
use bouncebox::report::{Class, FoundIn, Report};
use serde_json::{Value, json};

use crate::{classify, classify_command, expected, reports, sample, sample_path};

fn read(message: &str) -> Report {
    Reader::default().read(message.as_bytes())
}

#[test]
fn every_sample_has_its_expected_result() {
    let expected = expected();
    assert_eq!(fs::read_dir(sample_path("")).unwrap().count(), expected.len(), "a sample lacks its expected result");
    let reports = reports(&classify(expected.keys().map(|name| sample_path(name))));
    assert_eq!(reports.len(), expected.len());
    for ((name, expected), report) in expected.iter().zip(reports) {
        let brief = |to: &Value| json!({"address": to["address"], "class": to["class"], "reason": to["reason"]});
        let recipients: Vec<_> = report["recipients"].as_array().unwrap().iter().map(brief).collect();
        assert_eq!(&json!({"kind": report["kind"], "recipients": recipients}), expected, "{name}");
    }
}

#[test]
fn json_has_the_documented_fields() {
    let path = sample_path("hard-no-such-user.eml");
    let expected = json!({
        "source": path, "position": null, "kind": "bounce", "unaddressed": null,
        "reporting_server": "mail.sender.example", "date": "2026-01-15T08:00:00Z",
        "recipients": [{
            "address": "gone@example.com", "class": "hard", "reason": "no-such-user", "status": "5.1.1",
            "diagnostic": "550 5.1.1 user unknown", "rule": "no-such-user", "remote_server": "mx.example.com",
            "found_in": "final-recipient", "forwarded_to": null, "link": "status",
        }],
        "original": {
            "message_id": "hard-no-such-user@sender.example", "subject": "Your January statement",
            "sender": "news@sender.example", "envelope_id": null, "list_id": "statements.sender.example", "headers": {},
            "campaign": "january",
        },
    });
    assert_eq!(reports(&classify([&path])), [expected]);
}

#[test]
fn explain_shows_the_source_the_text_and_the_rule() {
    let output =
        classify_command().arg("--explain").arg(sample_path("block-sendmail-transcript.eml")).output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    for line in
        ["found in       the text of the notice", "judged text    550 We do not relay\n", "rule           relay-denied"]
    {
        assert!(text.contains(line), "{text}");
    }
}

#[test]
fn configured_headers_are_taken_from_attached_and_inline_originals() {
    let reader = Reader::new(Rules::default(), vec!["X-CAMPAIGN".to_owned(), "X-Absent".to_owned()]);
    for name in ["hard-no-such-user", "hard-qmail-text"] {
        let original = reader.read(sample(&format!("{name}.eml")).as_bytes()).original;
        assert_eq!(original.headers, [("x-campaign".to_owned(), "january".to_owned())].into());
        assert_eq!(original.message_id, Some(format!("{name}@sender.example")));
    }
}

#[test]
fn the_original_recipient_is_reported_with_its_forwarding_target() {
    let fields = "Original-Envelope-Id: job-7\n\nOriginal-Recipient: utf-8; caf\\x{E9}@example.org\nFinal-Recipient";
    let report = read(&sample("hard-no-such-user.eml").replace("\nFinal-Recipient", fields));
    assert_eq!(report.recipients[0].address.as_str(), "café@example.org");
    assert_eq!(report.recipients[0].forwarded_to, "gone@example.com".parse().ok());
    assert_eq!(report.original.envelope_id.as_deref(), Some("job-7"));
}

#[test]
fn provenance_keeps_what_trust_needs() {
    let signed = "DKIM-Signature: v=1;\n\td=sender.example\nReturn-Path: <B+Tag@sender.example>";
    let message = sample("hard-no-such-user.eml").replace("Return-Path: <bounces@sender.example>", signed);
    let message = format!("Received: from a ([192.0.2.9])\n\tby b\n{message}").replace('\n', "\r\n");
    let provenance = read(&message).provenance;
    assert_eq!(provenance.received, ["from a ([192.0.2.9]) by b"]);
    assert_eq!(provenance.return_paths, ["bounces@sender.example", "B+Tag@sender.example"]);
    assert_eq!(provenance.addressees, ["gone@example.com".parse().unwrap()]);
    let block = &message[message.find("DKIM-").unwrap()..message.rfind("\r\n--report--").unwrap()];
    assert_eq!(provenance.signed_headers.as_deref(), Some(block.as_bytes()));
}

#[test]
fn a_guess_is_never_suppressed_and_leaves_its_verdict_for_the_return_path() {
    let report = read(&sample("hard-qmail-text.eml").replace("<nobody@example.net>:\n", ""));
    assert_eq!((report.recipients[0].found_in, report.recipients[0].verdict.class), (FoundIn::Guess, Class::Unknown));
    assert_eq!(report.unaddressed.map(|verdict| verdict.class), Some(Class::Hard));
}

#[test]
fn a_redacted_complaint_names_nobody() {
    let report = read(&sample("complaint-abuse.eml").replace("annoyed@", "redacted@"));
    assert_eq!(report.recipients, []);
    assert_eq!(report.unaddressed.map(|verdict| verdict.class), Some(Class::Complaint));
}

#[test]
fn a_wrapped_report_counts_only_if_a_mail_system_wrapped_it() {
    let inner = sample("hard-no-such-user.eml");
    let wrapped = |head: &str| read(&format!("{head}\nContent-Type: message/rfc822\n\n{inner}")).recipients.len();
    assert_eq!(wrapped("From: MAILER-DAEMON@example.com"), 1);
    assert_eq!(wrapped("From: sales@example.com\nSubject: Look at this"), 0);
    assert_eq!(wrapped("From: postmaster@example.com\nSubject: Fwd: Undelivered Mail"), 0);
}

#[test]
fn a_bounce_inside_the_returned_message_is_not_read() {
    let report = read(&format!("{}\n{}", sample("soft-expired-text.eml"), sample("hard-no-such-user.eml")));
    assert_eq!(report.recipients.iter().map(|to| to.address.as_str()).collect::<Vec<_>>(), ["stale@example.org"]);
}

#[test]
fn legacy_charsets_are_decoded_whether_declared_or_not() {
    // "Пользователь не найден" in Windows-1251.
    let cause = b"\xcf\xee\xeb\xfc\xe7\xee\xe2\xe0\xf2\xe5\xeb\xfc \xed\xe5 \xed\xe0\xe9\xe4\xe5\xed";
    for content_type in ["text/plain; charset=windows-1251", "text/plain"] {
        let head =
            format!("From: MAILER-DAEMON\nSubject: failure notice\nContent-Type: {content_type}\n\n<a@example.com>:\n");
        assert_eq!(Reader::default().read(&[head.as_bytes(), cause].concat()).recipients[0].verdict.class, Class::Hard);
    }
}
