//! Messages made to exhaust or mislead the reader. Test threads have the 2 MiB of stack that the service's have.

use std::fs;

use bouncebox::classify::Reader;
use bouncebox::report::{Class, Limit, Report};

use crate::{classify, classify_command, sample};

const HEAD: &str = "From: MAILER-DAEMON@example.com\nSubject: failure notice\n";

fn read(message: &str) -> Report {
    Reader::default().read(message.as_bytes())
}

fn nested_messages() -> String {
    "Content-Type: message/rfc822\n\n".repeat(200_000)
}

fn nested_multiparts() -> String {
    (0..200_000).map(|level| format!("Content-Type: multipart/mixed; boundary=b{level}\n\n--b{level}\n")).collect()
}

fn failures(count: usize) -> String {
    (0..count).map(|index| format!("<u{index}@example.com>:\nuser unknown\n\n")).collect()
}

#[test]
fn a_message_over_a_limit_has_no_recipients() {
    let fields: String = (0..1001).map(|index| format!("Final-Recipient: rfc822; u{index}@example.com\n\n")).collect();
    for (rest, limit) in [
        (nested_messages(), Limit::Nesting),
        (nested_multiparts(), Limit::Nesting),
        (format!("Content-Type: multipart/mixed; boundary=b\n\n{}", "--b\n\n".repeat(1001)), Limit::Parts),
        (format!("\n{}", failures(1001)), Limit::Recipients),
        (format!("Content-Type: message/delivery-status\n\n{fields}"), Limit::Recipients),
    ] {
        let report = read(&format!("{HEAD}{rest}"));
        assert_eq!((report.exceeded, report.recipients.len()), (Some(limit), 0));
    }
    assert_eq!(read(&format!("{HEAD}\n{}", failures(1000))).recipients.len(), 1000);
}

#[test]
fn classify_names_the_limit() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, nested_messages()).unwrap();
    let output = classify([file.path()]);
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("more than 20 levels of MIME nesting"));
}

#[test]
fn depth_inside_the_returned_message_costs_nothing() {
    for inside in [nested_messages(), nested_multiparts()] {
        let report = sample("hard-no-such-user.eml").replace("text/rfc822-headers", "message/rfc822");
        let report = read(&report.replace("X-Campaign: january\n", &inside));
        assert_eq!((report.exceeded, report.recipients[0].verdict.class), (None, Class::Hard));
    }
}

#[test]
fn texts_are_bounded_lines_that_cannot_steer_a_terminal() {
    let noise = "é\x1b[2J\u{202e}\n x".repeat(5000);
    let message = sample("hard-no-such-user.eml").replace("user unknown", &format!("user unknown {noise}"));
    let message = message.replace("January", &noise).replace("<hard-no", &format!("<{noise}"));
    let report = read(&message);
    let diagnostic = Some(report.recipients[0].verdict.diagnostic.clone());
    for (text, most) in [(diagnostic, 1000), (report.original.subject, 500), (report.original.message_id, 998)] {
        let text = text.unwrap();
        assert!((most - 10..=most).contains(&text.len()) && !text.contains(['\x1b', '\u{202e}', '\n']), "{text:?}");
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, message).unwrap();
    assert!(!classify_command().arg("--explain").arg(file.path()).output().unwrap().stdout.contains(&0x1b));
}
