//! What servers say and how they lay it out, from the tables beside this file.

use bouncebox::classify::{Reader, Rules};
use bouncebox::report::Reason;

use crate::{classify_messages, gist};

#[test]
fn each_reply_has_its_class_and_reason() {
    let lines = include_str!("replies.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let cases: Vec<[&str; 3]> = lines.map(|line| line.splitn(3, ' ').collect::<Vec<_>>().try_into().unwrap()).collect();
    let messages: Vec<_> = cases.iter().map(|[.., reply]| report_quoting(reply)).collect();
    let mut faults = String::new();
    for ([class, reason, reply], report) in cases.into_iter().zip(classify_messages(&messages)) {
        let found = &report["recipients"][0];
        if found["class"] != class || (reason != "*" && found["reason"] != reason) {
            faults += &format!("{reply}\n  is {class} {reason}, not {} by {}\n", found["class"], found["rule"]);
        }
    }
    assert!(faults.is_empty(), "{faults}");
}

fn report_quoting(reply: &str) -> String {
    format!(
        "From: MAILER-DAEMON@sender.example\nContent-Type: multipart/report; boundary=b\n\n\
         --b\nContent-Type: message/delivery-status\n\n\
         Final-Recipient: rfc822; ann@example.com\nAction: failed\nStatus: 5.0.0\nDiagnostic-Code: smtp; {reply}\n\n\
         --b\nContent-Type: text/rfc822-headers\n\nFrom: news@sender.example\n\n--b--\n"
    )
}

#[test]
fn the_example_rule_file_changes_a_verdict() {
    let reader = Reader::new(Rules::load(Some(include_str!("../../deploy/rules.toml"))).unwrap(), Vec::new());
    let report = reader.read(report_quoting("550 5.1.1 GW-712").as_bytes());
    assert_eq!(report.recipients[0].verdict.reason, Reason::RateLimited);
}

#[test]
fn each_notice_reports_on_its_recipients() {
    let (mut cases, mut messages) = (Vec::new(), Vec::new());
    for case in include_str!("notices.txt").split("\n=== ").skip(1) {
        let (title, message) = case.split_once('\n').unwrap();
        let (head, body) =
            message.split_at(if message.starts_with('\n') { 0 } else { message.find("\n\n").unwrap() + 1 });
        let from = if head.contains("From: ") { "" } else { "From: MAILER-DAEMON@example.com\n" };
        cases.push(title.rsplit_once(": ").unwrap());
        messages.push(format!("To: bounces@sender.example\n{from}{head}{body}"));
    }
    let mut faults = String::new();
    for ((name, expected), report) in cases.into_iter().zip(classify_messages(&messages)) {
        if gist(&report) != expected {
            faults += &format!("{name}: {expected}\n  not {} in {}\n", gist(&report), report["recipients"]);
        }
    }
    assert!(faults.is_empty(), "{faults}");
}
