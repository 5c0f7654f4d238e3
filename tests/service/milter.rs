//! The milter's decisions, with the test playing the mail server.

use crate::scopes::SCOPES;
use crate::support::conversation::Conversation;
use crate::support::dsn::{Dsn, HARD};
use crate::support::milter::{Milter, letter};
use crate::support::site::{Server, Site};

pub const SENDER: &str = "bounces@bounces.example.com";
const ANN: &str = "ann@example.org";
const GONE: &str = "gone@example.org";
const REFUSAL: &str = "y554 5.7.1 Suppressed by bouncebox: no-such-user";

/// With a frozen clock, and `gone@example.org` suppressed.
pub fn serving(toml: &str) -> (Site, Server) {
    let mut site = Site::with_config(&format!("domains = ['bounces.example.com']\n{toml}\n{SCOPES}"));
    site.at("2026-01-15T08:00:00Z").receive(Dsn::new(GONE, HARD));
    let server = site.serve("--milter 127.0.0.1:0 --policy 127.0.0.1:0");
    (site, server)
}

fn invoice() -> String {
    letter("shop@example.com", "1@example.com")
}

#[test]
fn a_suppressed_recipient_is_refused_or_taken_out_and_show_says_how_often() {
    let (site, server) = serving("");
    let mut milter = Milter::local(&server);
    assert_eq!(milter.send("app@example.com", &[ANN, GONE], &invoice()), [REFUSAL]);
    milter.is_smtp = false;
    assert_eq!(milter.send("app@example.com", &["Gone@example.org", ANN], &invoice()), ["-<Gone@example.org>"]);
    assert_eq!(milter.send("app@example.com", &[GONE], &invoice()), ["d"]);
    assert_eq!(milter.send("app@example.com", &[GONE, "root"], &invoice()), [format!("-<{GONE}>")]);
    Conversation::connect(server.address("policy")).asks("cron@example.com", GONE, "");
    server.stop();
    let shown = site.run(&format!("show {GONE}")).stdout;
    assert!(shown.contains("refused 5 times, last at 2026-01-15T08:00:00Z, from cron@example.com"), "{shown}");
}

#[test]
fn incoming_mail_and_bounces_are_left_alone() {
    let (site, server) = serving("milter.networks = ['198.51.100.0/24']");
    let mut stranger = Milter::connect(&server, "192.0.2.1");
    assert_eq!(stranger.send(SENDER, &[GONE], &invoice()), ["a"]);
    assert_eq!(Milter::local(&server).send("", &[GONE], &invoice()), ["a"]);
    assert!(Milter::local(&server).send(SENDER, &["b@bounces.example.com"], &invoice()).is_empty());
    let mut filter = Milter::local(&server);
    filter.is_smtp = false;
    let came = |with| format!("Received: from a (a [192.0.2.1])\r\n\tby example.com with {with} id 1\r\n{}", invoice());
    assert!(filter.send(SENDER, &[GONE, ANN], &came("ESMTPS")).is_empty());
    assert_eq!(filter.send(SENDER, &[GONE], &came("ESMTPSA")), ["d"]);
    stranger.login = "shop";
    assert_eq!(stranger.send(SENDER, &[GONE], &invoice()), [REFUSAL]);
    stranger.login = "";
    assert_eq!(stranger.send(SENDER, &[GONE], &invoice()), ["a"]);
    assert_eq!(Milter::connect(&server, "198.51.100.7").send(SENDER, &[GONE], &invoice()), [REFUSAL]);
    server.stop();
    assert_eq!(site.json("stats")[0]["sent"], 0);
}

#[test]
fn a_plain_sender_of_ours_is_signed_for_a_single_recipient() {
    let (site, server) = serving("");
    let mut milter = Milter::local(&server);
    let signed = site.with_real_clock().rows(&format!("return-path {ANN}"), "return_path").concat();
    assert_eq!(milter.send(SENDER, &[ANN], &invoice()), [format!("e<{signed}>")]);
    assert_eq!(milter.send(SENDER, &[ANN, GONE], &invoice()), [REFUSAL.into(), format!("e<{signed}>")]);
    assert_eq!(milter.send(SENDER, &[ANN, "Ann@example.org"], &invoice()), [format!("e<{signed}>")]);
    for (sender, recipients) in [
        (SENDER, &[ANN, "bob@example.org"][..]),
        ("shop@example.com", &[ANN]),
        ("bounces+4711@bounces.example.com", &[ANN]),
        (&signed, &[ANN]),
    ] {
        assert!(milter.send(sender, recipients, &invoice()).is_empty(), "{sender}");
    }
}

#[test]
fn the_scope_comes_from_the_envelope_or_from_and_outlasts_the_signing() {
    let (site, server) = serving("");
    site.with_real_clock().json(&format!("suppress {ANN} --scope news --reason left"));
    let (mut milter, refusal) = (Milter::local(&server), "y554 5.7.1 Suppressed by bouncebox: left");
    assert_eq!(Conversation::connect(server.address("policy")).asks("www@host.example", ANN, ""), "action=DUNNO");
    let news = letter("news@example.com", "2@example.com");
    assert_eq!(milter.send("news@example.com", &[ANN], &invoice()), [refusal]);
    assert_eq!(milter.send("www@host.example", &[ANN], &news), [refusal]);
    assert_eq!(milter.send("www@host.example", &[ANN, "bob@example.org"], &news), [format!("-<{ANN}>")]);
    assert!(milter.send("www@host.example", &[ANN], &invoice()).is_empty());
    assert_eq!(milter.send("www@host.example", &[ANN], &letter("a@host.example", "3@example.com")), [refusal]);
    assert_eq!(milter.send("news@bounces.example.com", &["bob@example.org"], &invoice())[0], "hX-Bouncebox-Scope news");
}

#[test]
fn nothing_is_counted_twice() {
    let (site, server) = serving("");
    let (mut milter, mut policy) = (Milter::local(&server), Conversation::connect(server.address("policy")));
    policy.asks(SENDER, ANN, "instance=1\n");
    milter.send(SENDER, &[ANN, "bob@example.org", GONE, ANN], &invoice());
    milter.send(SENDER, &[ANN], &format!("Received: by filter.example.com\r\n{}", invoice()));
    for more in ["instance=2\n", "instance=2\n", "protocol_state=DATA\n", "client_address=192.0.2.1\n"] {
        policy.asks("cron@example.com", ANN, more);
    }
    server.stop();
    assert_eq!(
        site.rows("stats --by sender", "name sent"),
        ["shop@example.com 2", "cron@example.com 1", "app@example.com 0"]
    );
}

#[test]
fn a_client_that_breaks_the_protocol_is_hung_up_on_and_harms_nobody() {
    let (_site, server) = serving("");
    for bytes in [&b"\0\0\0\0"[..], b"\xff\xff\xff\xff", b"\0\0\0\x02Ox", b"\0\0\0\x01?", b"EHLO example.com\r\n"] {
        Conversation::connect(server.address("milter")).sends(bytes).is_hung_up_on();
    }
    assert_eq!(Milter::local(&server).send(SENDER, &[GONE], &invoice()), [REFUSAL]);
}
