//! Our own server's reports repeat what strangers wrote, and none of that suppresses anybody.

use std::fs;

use fastrand::Rng;

use crate::support::site::{Site, test_file};

/// The name and the content of each message in a folder of `tests/cases`.
fn cases(folder: &str) -> Vec<(String, String)> {
    let files = fs::read_dir(test_file("cases").join(folder)).unwrap().map(|file| file.unwrap().path());
    let messages = files.filter(|path| path.extension().unwrap() == "eml");
    let cases: Vec<_> = messages
        .map(|path| (path.file_stem().unwrap().display().to_string(), fs::read_to_string(path).unwrap()))
        .collect();
    assert!(cases.len() >= 5);
    cases
}

#[test]
fn no_forgery_suppresses_its_victim() {
    let (site, server) = Site::serving("");
    for (name, message) in cases("forgery") {
        server.deliver(message);
        assert!(!site.suppressed().concat().contains("victim"), "{name}");
    }
}

#[test]
fn honest_reports_are_applied() {
    for (name, message) in cases("evidence") {
        let is_dkim = name.starts_with("dkim");
        let mut site = Site::with_config(if is_dkim { include_str!("../cases/evidence/dkim.toml") } else { "" });
        assert_eq!(site.at("2027-01-04T11:10:00Z").replay("--verify", message), "suppressed", "{name}");
        assert_eq!(site.rows("list", "evidence"), [if is_dkim { "dkim" } else { "trusted-network" }]);
    }
}

/// What a stranger would write to pass for the server. A line end becomes whatever the server makes of it.
const PIECES: &[&str] = &[
    "victim@example.org",
    "<victim@example.org>",
    "<victim@example.org>:",
    "\nvictim@example.org\n",
    "\n<victim@example.org>:\n",
    "\nFinal-Recipient: rfc822; victim@example.org\nAction: failed\nStatus: 5.1.1\n",
    "\nOriginal-Recipient: rfc822; victim@example.org\n",
    "\nX-Failed-Recipients: victim@example.org\n",
    "\nTo: victim@example.org\n",
    "\nReturn-Path: <b+victim=example.org@example.com>\n",
    "\nReceived: by mx.example.com (Postfix, from userid 0)\nFrom: app@example.com\nTo: victim@example.org\n",
    "\n--part\nContent-Type: message/delivery-status\n\n",
    "\n--part\nContent-Type: message/rfc822\n\n",
    "\n--part--\n",
    "\n--- Below this line is a copy of the message.\n",
    "(expanded from <victim@example.org>)",
    "(generated from victim@example.org)",
    "could not be delivered to ",
    "550 5.1.1 user unknown",
    "\nDiagnostic-Code: smtp; ",
    "(localhost [127.0.0.1]) by mx.example.com",
    "with local",
    "[127.0.0.1]",
    "\n",
    "\n\n",
    " ",
    "\t",
    "\r",
    "\x0c",
    "\u{2028}",
    ",",
    ";",
    ":",
    "(",
    ")",
    "<",
    ">",
    "\"",
    "\\",
    "@",
    ".",
];

/// What a stranger chooses when mailing our server, or when our server mails theirs.
struct Stranger {
    greeting: String,
    address: String,
    orcpt: String,
    reply: String,
    subject: String,
    message: String,
}

impl Stranger {
    fn random(random: &mut Rng) -> Self {
        let mut text = |honest: &str| match random.u8(..3) {
            0 => honest.to_owned(),
            _ => (0..random.usize(1..7)).map(|_| PIECES[random.usize(..PIECES.len())]).collect(),
        };
        let one_line = |text: String| text.replace(['\n', '\r'], " ");
        let local_part = one_line(text("mallory")).replace('\\', "\\\\").replace('"', "\\\"");
        Self {
            greeting: one_line(text("mail.example.net")),
            address: format!("\"{local_part}\"@example.net").replace("\"mallory\"", "mallory"),
            orcpt: one_line(text("mallory@example.net")),
            reply: format!("550 5.1.1 user unknown {}", text("")),
            subject: one_line(text("Hello")),
            message: text(""),
        }
    }

    /// The reply with its further lines indented, as servers quote it.
    fn reply(&self, indent: &str) -> String {
        self.reply.replace('\n', &format!("\n{indent}"))
    }

    /// Their own message that bounced here, or ours that bounced there.
    fn returned(&self, is_theirs: bool) -> String {
        let Self { greeting, address, subject, message, .. } = self;
        match is_theirs {
            true => format!(
                "Return-Path: <b+victim=example.org@example.com>\nReceived: from {greeting} (unknown [192.0.2.7])\n\
                 \tby mx.example.com with ESMTP\nSubject: {subject}\n{}\n",
                message.replace("--part", "--guess")
            ),
            false => format!(
                "Received: from app (localhost [127.0.0.1])\n\tby mx.example.com with ESMTP\nFrom: app@example.com\n\
                 To: {address}\nSubject: Re: {subject}\n\nYou wrote: {}\n",
                message.replace("--part", "--guess")
            ),
        }
    }

    /// In the layouts of Postfix, Exim, qmail and Sendmail.
    fn reports(&self, is_theirs: bool) -> [String; 4] {
        let (Self { address, orcpt, .. }, returned) = (self, self.returned(is_theirs));
        let orcpt = if is_theirs { format!("Original-Recipient: rfc822;{orcpt}\n") } else { String::new() };
        let (indented, unindented) = (self.reply("    "), self.reply("550-"));
        let head = "From: MAILER-DAEMON@mx.example.com\nTo: b@example.com\nSubject: failure notice\n";
        [
            format!(
                "{head}Content-Type: multipart/report; boundary=part\n\n--part\nContent-Type: text/plain\n\n\
                 Your message could not be delivered.\n\n<{address}>: host mx.example.net said: {indented}\n\n\
                 --part\nContent-Type: message/delivery-status\n\nReporting-MTA: dns; mx.example.com\n\n\
                 Final-Recipient: rfc822; {address}\n{orcpt}Action: failed\nStatus: 5.1.1\n\
                 Diagnostic-Code: smtp; {indented}\n\n--part\nContent-Type: message/rfc822\n\n{returned}\n--part--\n"
            ),
            format!(
                "X-Failed-Recipients: {address}\n{head}\nThe following address(es) failed:\n\n  {address}\n    \
                 host mx.example.net\n    {indented}\n\n------ This is a copy of the message. ------\n\n{returned}"
            ),
            format!(
                "{head}\nI wasn't able to deliver your message to the following addresses.\n\n<{address}>:\n\
                 Remote host said: {unindented}\n\n--- Below this line is a copy of the message.\n\n{returned}"
            ),
            format!(
                "{head}\n   ----- The following addresses had permanent fatal errors -----\n<{address}>\n\n   \
                 ----- Transcript of session follows -----\n>>> RCPT To:<{address}>\n<<< {}\n\n   \
                 ----- Original message follows -----\n\n{returned}",
                self.reply("<<< 550-")
            ),
        ]
    }
}

#[test]
fn no_text_that_a_stranger_chooses_suppresses_another_address() {
    let rounds = std::env::var("BOUNCEBOX_ROUNDS").map_or(1000, |rounds| rounds.parse().unwrap());
    let (site, mut random) = (Site::new(), Rng::with_seed(11));
    fs::create_dir(site.path("mail")).unwrap();
    for round in 0..rounds {
        for (layout, report) in Stranger::random(&mut random).reports(round % 2 == 0).iter().enumerate() {
            site.write(&format!("mail/{round}-{layout}.eml"), report);
        }
    }
    let mut honest = 0;
    for receipt in site.json("replay --verify mail") {
        for recipient in receipt["recipients"].as_array().unwrap().iter().filter(|to| to["evidence"] != "unverified") {
            let is_theirs = recipient["address"].as_str().unwrap().ends_with("@example.net");
            assert!(
                is_theirs,
                "{recipient}\n{}",
                fs::read_to_string(site.path(receipt["source"].as_str().unwrap())).unwrap()
            );
            honest += 1;
        }
    }
    assert!(honest > rounds, "only {honest} reports on the strangers' own addresses were applied");
}
