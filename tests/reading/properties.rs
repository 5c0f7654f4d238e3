//! What must hold for every sample, however it is stored, encoded or damaged. The random choices are seeded.

use bouncebox::classify::Reader;
use bouncebox::report::{Class, Report};
use fastrand::Rng;

use crate::{classify_messages, expected, sample};

fn samples() -> Vec<String> {
    expected().keys().map(|name| sample(name)).collect()
}

fn suppressed(report: &Report) -> Vec<&str> {
    report.recipients.iter().filter(|to| to.verdict.class.suppresses()).map(|to| to.address.as_str()).collect()
}

fn stored_forms(message: &str) -> [String; 7] {
    [
        message.replace('\n', "\r\n"),
        message.replace('\n', "\r"),
        format!("\u{feff}{message}"),
        format!("From MAILER-DAEMON Thu Jan 15 08:00:00 2026\n{message}"),
        format!("Received: by mx.sender.example; Thu, 15 Jan 2026 09:00:00 +0000\n{message}"),
        format!("{message}\n\n"),
        message.trim_end().to_owned(),
    ]
}

#[test]
fn the_way_a_message_is_stored_changes_no_result() {
    let messages: Vec<_> =
        samples().iter().flat_map(|raw| [raw.clone()].into_iter().chain(stored_forms(raw))).collect();
    let mut reports = classify_messages(&messages);
    reports.iter_mut().for_each(|report| report["source"] = ().into());
    for forms in reports.chunks(8) {
        forms.iter().for_each(|form| assert_eq!(form, &forms[0]));
    }
}

#[test]
fn copies_share_a_fingerprint_and_different_reports_do_not() {
    let reader = Reader::default();
    let fingerprint = |message: &str| reader.read(message.as_bytes()).provenance.fingerprint;
    for message in samples().iter().map(|message| format!("{message}From here on, nothing.\n")) {
        for copy in stored_forms(&message).into_iter().chain([message.replace("\nFrom here", "\n>From here")]) {
            assert_eq!(fingerprint(&copy), fingerprint(&message), "{copy}");
        }
        for (old, new) in
            [("<report-", "<other-"), ("2026 08", "2026 09"), ("Subject: ", "Subject: x"), ("nothing", "more")]
        {
            assert_ne!(fingerprint(&message.replacen(old, new, 1)), fingerprint(&message));
        }
    }
}

#[test]
fn a_quoted_printable_notice_reads_the_same() {
    let (reader, mut rng) = (Reader::default(), Rng::with_seed(1));
    for message in samples().iter().filter(|message| !message.contains("multipart/")) {
        let (head, body) = message.split_once("\n\n").unwrap();
        let mut encode = |byte: u8| match rng.u8(..10) {
            0 => format!("=\n={byte:02X}"),
            _ if byte == b'\n' || byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
            _ => format!("={byte:02X}"),
        };
        let body: String = body.bytes().map(&mut encode).collect();
        let encoded = format!("{head}\nContent-Transfer-Encoding: quoted-printable\n\n{body}");
        assert_eq!(reader.read(encoded.as_bytes()).recipients, reader.read(message.as_bytes()).recipients);
    }
}

#[test]
fn no_truncation_adds_a_suppression() {
    let reader = Reader::default();
    // Each of these is hard until its last words.
    let turns = ["unknown\n    or over quota", "unknown (sender)", "unknown\n    550 Sender verify failed"];
    let turned = turns.map(|turn| sample("hard-no-such-user.eml").replace("user unknown", &format!("user {turn}")));
    assert!(turned.iter().all(|message| suppressed(&reader.read(message.as_bytes())).is_empty()));
    for message in samples().into_iter().chain(turned) {
        let whole = reader.read(message.as_bytes());
        for length in 0..message.len() {
            let cut = reader.read(&message.as_bytes()[..length]);
            let is_true = suppressed(&cut).iter().all(|address| suppressed(&whole).contains(address));
            assert!(is_true, "{:?} from {}", suppressed(&cut), String::from_utf8_lossy(&message.as_bytes()[..length]));
        }
    }
}

#[test]
fn no_damage_panics_or_repeats_a_recipient() {
    let (reader, samples, mut rng) = (Reader::default(), samples(), Rng::with_seed(2));
    for _ in 0..3000 {
        let mut message = rng.choice(&samples).unwrap().clone().into_bytes();
        for _ in 0..rng.u8(1..8) {
            let donor = rng.choice(&samples).unwrap().as_bytes();
            let (at, from) = (rng.usize(..message.len()), rng.usize(..donor.len()));
            let graft = if rng.bool() { donor[from..].iter().take(80).copied().collect() } else { vec![rng.u8(..)] };
            message.splice(at..message.len().min(at + rng.usize(..20)), graft);
        }
        let mut addresses: Vec<_> = reader.read(&message).recipients.into_iter().map(|to| to.address).collect();
        addresses.sort();
        assert!(addresses.windows(2).all(|pair| pair[0] != pair[1]));
    }
}

#[test]
fn no_jumble_of_reply_words_panics_or_is_hard_without_a_link() {
    let (reader, mut rng) = (Reader::default(), Rng::with_seed(3));
    let replies: Vec<Vec<&str>> =
        include_str!("replies.txt").lines().map(|line| line.split(' ').skip(2).collect()).collect();
    let report = sample("hard-no-such-user.eml");
    for _ in 0..5000 {
        let mut piece = || {
            let words = rng.choice(&replies).unwrap();
            let start = rng.usize(..=words.len());
            words[start..rng.usize(start..=words.len())].join(" ") + rng.choice(["", " ", ". ", ": ", "\n "]).unwrap()
        };
        let reply = [piece(), piece(), piece()].concat();
        for recipient in reader.read(report.replace("550 5.1.1 user unknown", &reply).as_bytes()).recipients {
            assert!(recipient.verdict.class != Class::Hard || recipient.verdict.link.is_some(), "{reply}");
        }
    }
}
