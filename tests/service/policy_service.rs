//! The Postfix policy service: its protocol, and the documented snippet in a real Postfix.

use std::io::Write;
use std::net::SocketAddr;

use crate::support::conversation::Conversation;
use crate::support::dsn::{Dsn, FULL, HARD};
use crate::support::postfix::Postfix;
use crate::support::site::{Server, Site, fields_of, wait_until};

const SNIPPET: &str = include_str!("../../deploy/postfix/policy.cf");
const DUNNO: &str = "action=DUNNO";
const REFUSED: &str = "action=REJECT 5.7.1 Suppressed by bouncebox: ";

fn serving(toml: &str) -> (Site, Server) {
    let site = Site::with_config(toml);
    let server = site.serve("--policy 127.0.0.1:0");
    (site, server)
}

fn request(recipient: &str) -> String {
    format!(
        "request=smtpd_access_policy\nprotocol_state=RCPT\nsender=app@example.com\nrecipient={recipient}\nsize=0\n\n"
    )
}

impl<S: std::io::Read + Write> Conversation<S> {
    #[track_caller]
    fn action(&mut self) -> String {
        let action = self.reply();
        assert_eq!(self.reply(), "\n", "after {action:?}");
        action.trim_end().to_owned()
    }

    #[track_caller]
    /// `more` are further lines of the request.
    pub fn asks(&mut self, sender: &str, recipient: &str, more: &str) -> String {
        self.sends(format!("request=smtpd_access_policy\nsender={sender}\nrecipient={recipient}\n{more}\n")).action()
    }

    pub fn asks_after(&mut self, recipient: &str) -> String {
        self.sends(request(recipient)).action()
    }
}

#[test]
fn only_a_suppressed_recipient_is_refused_and_a_release_counts_at_once() {
    let (site, server) = serving("");
    server.deliver(Dsn::new("gone@example.net", HARD).and("full@example.net", FULL));
    let mut postfix = Conversation::connect(server.address("policy"));
    assert_eq!(postfix.asks_after("Gone@Example.NET"), format!("{REFUSED}no-such-user"));
    for other in ["full@example.net", "gone+tag@example.net", "", "postmaster", "gone@", "gone@example..net"] {
        assert_eq!(postfix.asks_after(other), DUNNO, "{other}");
    }
    site.json("release gone@example.net");
    assert_eq!(postfix.asks_after("gone@example.net"), DUNNO);
}

#[test]
fn local_parts_come_without_their_quotes() {
    let (site, server) = serving("");
    site.json(
        r#"suppress '"a b"@example.net' '"a\"b"@example.net' '"a@b"@example.net' ü@bücher.example c@example.net"#,
    );
    let mut postfix = Conversation::connect(server.address("policy"));
    for listed in ["a b@example.net", "a\"b@example.net", "a@b@example.net", "Ü@xn--bcher-kva.example"] {
        assert_eq!(postfix.asks_after(listed), format!("{REFUSED}manual"), "{listed}");
    }
    for another_mailbox in ["\"c\"@example.net", " c@example.net"] {
        assert_eq!(postfix.asks_after(another_mailbox), DUNNO, "{another_mailbox}");
    }
}

#[test]
fn a_reason_stays_one_short_line_of_ascii() {
    let (site, server) = serving("");
    site.json(&format!("suppress a@example.net --reason 'für\n\naction=OK\u{1b}{}'", "x".repeat(900)));
    let mut postfix = Conversation::connect(server.address("policy"));
    assert_eq!(postfix.asks_after("a@example.net"), format!("{REFUSED}f?r action=OK?{}", "x".repeat(86)));
    assert_eq!(postfix.asks_after("b@example.net"), DUNNO);
}

#[test]
fn a_refusal_that_comes_back_as_a_bounce_suppresses_nobody() {
    let (site, server) = serving("");
    let mut postfix = Conversation::connect(server.address("policy"));
    for reason in ["no-such-user", "mailbox-full", "550 5.1.1 User unknown", "gone. 450 4.2.2 mailbox full"] {
        site.json(&format!("suppress a@example.net --reason '{reason}'"));
        let action = postfix.asks_after("a@example.net");
        let reply = action.replace("action=REJECT 5.7.1", "554 5.7.1 <a@example.net>: Recipient address rejected:");
        site.json("release a@example.net");
        server.deliver(Dsn::new("a@example.net", &reply));
        let report = server.logged("report").pop().unwrap();
        assert_eq!(fields_of(&report, "class rule"), "block own-refusal", "{reason}");
        assert_eq!(site.status("a@example.net"), "ok");
    }
}

#[test]
fn requests_may_be_split_joined_and_in_any_order_on_a_unix_socket() {
    let site = Site::new();
    let _server = site.serve("--policy ./policy.sock");
    site.json("suppress a@example.net");
    let mut postfix = Conversation::connect_unix(&site.path("policy.sock"));
    for byte in b"recipient=a@example.net\r\nhelo_name=\xff=\r\nrequest=smtpd_access_policy\r\n\r\n" {
        postfix.sends([*byte]);
    }
    postfix.sends(format!("request=smtpd_access_policy\n\n{}", request("a@example.net")));
    let refused = format!("{REFUSED}manual");
    assert_eq!([postfix.action(), postfix.action(), postfix.action()], [&refused, DUNNO, &refused]);
}

#[test]
fn a_bad_request_gets_no_reply_and_a_warning() {
    let (_site, server) = serving("");
    for bad in
        ["recipient=a@example.net\n\n".into(), "EHLO example.com\n".into(), "a".repeat(70_000), "a=\n".repeat(30_000)]
    {
        let mut client = Conversation::connect(server.address("policy"));
        // The service may hang up before it has taken all.
        let _ = client.stream().write_all(bad.as_bytes());
        client.is_hung_up_on();
    }
    wait_until(|| server.logged("bad policy request").len() == 4);
}

#[test]
fn this_host_may_ask_whatever_the_trusted_networks_are() {
    let (_site, server) = serving("trust.networks = []");
    assert_eq!(Conversation::connect(server.address("policy")).asks_after("a@example.net"), DUNNO);
}

#[test]
fn clients_that_stall_do_not_keep_the_service_from_stopping() {
    let (_site, server) = serving("");
    let mut postfix = Conversation::connect(server.address("policy"));
    assert_eq!(postfix.asks_after("a@example.net"), DUNNO);
    postfix.sends("request=smtpd_");
    server.stop();
    postfix.is_hung_up_on();
}

#[test]
fn the_manual_shows_the_snippet() {
    assert!(include_str!("../../docs/postfix.md").contains(SNIPPET));
}

fn postfix_asking(policy: SocketAddr, settings: &str) -> Postfix {
    Postfix::start(&format!("{settings}\n{}", SNIPPET.replace("127.0.0.1:10040", &policy.to_string())))
}

#[test]
#[ignore = "needs root and Postfix"]
fn postfix_refuses_suppressed_recipients_and_sends_on_while_we_are_down() {
    let site = Site::new();
    let server = site.serve("--policy 127.0.0.1:0");
    server.deliver(Dsn::new("gone@example.net", HARD));
    site.json(r#"suppress '"a \"b"@example.net' staff@example.com"#);
    let postfix = postfix_asking(server.address("policy"), "relay_domains = example.com");
    let mut app = Conversation::greeted(postfix.address);
    app.says("MAIL FROM:<app@example.com>", "250")
        .says(
            "RCPT TO:<Gone@example.net>",
            "554 5.7.1 <Gone@example.net>: Recipient address rejected: Suppressed by bouncebox: no-such-user",
        )
        .says(r#"RCPT TO:<"a \"b"@example.net>"#, "554 5.7.1")
        .says("RCPT TO:<fine@example.net>", "250")
        .says("RCPT TO:<staff@example.com>", "250");
    server.stop();
    app.says("RCPT TO:<gone@example.net>", "250");
}

#[test]
#[ignore = "needs root and Postfix"]
fn postfix_tells_a_client_that_may_not_relay_nothing_of_the_list() {
    let (site, server) = serving("");
    site.json("suppress gone@example.net");
    let postfix = postfix_asking(server.address("policy"), "mynetworks = 192.0.2.0/24\ncompatibility_level = 2");
    let mut stranger = Conversation::greeted(postfix.address);
    stranger.says("MAIL FROM:<someone@example.org>", "250");
    for recipient in ["gone@example.net", "fine@example.net"] {
        stranger.says(&format!("RCPT TO:<{recipient}>"), &format!("454 4.7.1 <{recipient}>: Relay access denied"));
    }
}
