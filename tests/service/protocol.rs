//! SMTP and LMTP as their RFCs describe them.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;

use rustix::process::Signal;

use crate::support::conversation::{Conversation, ENVELOPE, bounce, bounce_of_size, bounce_returning};
use crate::support::site::{Site, wait_until};

const OURS: &str = "domains = ['bounces.example.com', 'bücher.example']";

#[test]
fn the_hello_lists_the_extensions() {
    let (_site, server) = Site::serving(OURS);
    let mut client = Conversation::connect(server.address("smtp"));
    client.hears("220 bounces.example.com ESMTP").says("HELO client.example", "250 bounces.example.com\r\n");
    let reply = client.sends("EHLO client.example\r\n").reply();
    let offered: Vec<_> = reply.lines().skip(1).map(|line| &line[4..]).collect();
    assert_eq!(
        offered,
        ["SIZE 52428800", "PIPELINING", "8BITMIME", "SMTPUTF8", "CHUNKING", "STARTTLS", "ENHANCEDSTATUSCODES"]
    );
    client.says("QUIT", "221 2.0.0").is_hung_up_on();
}

#[test]
fn commands_keep_their_order() {
    let (_site, server) = Site::serving(OURS);
    Conversation::connect(server.address("smtp"))
        .hears("220")
        .says("RSET", "250")
        .says("MAIL FROM:<>", "503 5.5.1")
        .says("LHLO client.example", "500")
        .says("EHLO", "501")
        .says("ehlo [192.0.2.1]", "250")
        .says("RCPT TO:<postmaster>", "503")
        .says("MAIL FROM:<> FRILLS=1", "555")
        .says("mail from: <> SIZE=100 BODY=8BITMIME SMTPUTF8", "250 2.1.0")
        .says("MAIL FROM:<>", "503")
        .says("DATA", "503")
        .says("RCPT TO:<postmaster>", "250 2.1.5")
        .says("NOOP\r\nVRFY postmaster\r\nHELP\r\nEXPN staff\r\nAUTH PLAIN\r\nFROB", "250, 252, 214, 502, 502, 500")
        .says("RSET\r\nDATA", "250, 503")
        .says(&format!("{ENVELOPE}EHLO client.example\r\nDATA"), "250, 250, 250, 503")
        .says("MAIL FROM:<MAILER-DAEMON>", "250");
}

#[test]
fn only_our_domains_and_postmaster_get_mail() {
    let (_site, server) = Site::serving(OURS);
    let mut client = server.smtp();
    client.says("MAIL FROM:<> SMTPUTF8", "250");
    for (recipient, expected) in [
        ("b@BOUNCES.example.com", "250"),
        ("PostMaster", "250"),
        ("ü@bücher.example", "250"),
        ("b@xn--bcher-kva.example", "250"),
        (&format!("{}@bounces.example.com", "b".repeat(280)), "250"),
        ("b+dots..here.=example.net@bounces.example.com", "250"),
        ("@relay.example:b@bounces.example.com", "250"),
        ("@bounces.example.com:b@example.net", "550"),
        ("postmaster@example.net", "550"),
        ("b@sub.bounces.example.com", "550"),
        ("b@bounces.example.com.example.net", "550"),
        ("\"b@bounces.example.com\"@example.net", "550"),
        ("b@[127.0.0.1]", "550"),
        ("root", "501"),
        ("", "501"),
    ] {
        client.says(&format!("RCPT TO:<{recipient}>"), expected);
    }
}

#[test]
fn without_domains_it_takes_everything_but_only_on_loopback() {
    let (_site, server) = Site::serving("");
    server.smtp().says("MAIL FROM:<>\r\nRCPT TO:<anyone@example.net>", "250, 250");
    let error = Site::new().error("serve --smtp 0.0.0.0:0");
    assert!(error.contains("--domain"), "{error}");
}

#[test]
fn a_message_is_stored_as_it_was_sent() {
    let (site, server) = Site::serving(OURS);
    let body = format!("Subject: Odd\r\n\r\n.dot\r\nbare\nLF, bare\rCR, \0, é\r\n{}", "long".repeat(10_000));
    let message = bounce_returning("gone@example.net", &body);
    server.smtp().delivers(&message.replace("\r\n.", "\r\n.."), "250 2.0.0").delivers("", "250");
    assert!(site.stored("gone@example.net").contains(&message));
}

#[test]
fn nothing_but_crlf_dot_crlf_ends_a_message() {
    let (_site, server) = Site::serving(OURS);
    let mut client = server.smtp();
    for end in
        ["\n.\n", "\n.\r\n", "\r\n.\n", "\r.\r", "\r.\r\n", "\r\n.\r", "\r\n.\r\r\n", "\r\n.\0\r\n", "\r\n\0.\r\n"]
    {
        let smuggling = format!("Subject: Hello\r\n\r\nHello{end}{ENVELOPE}DATA\r\n{}", bounce("good@example.net"));
        client.delivers(&smuggling, "250").says("HELP", "214");
    }
}

#[test]
fn pipelined_commands_may_be_cut_anywhere() {
    let (site, server) = Site::serving(OURS);
    let script = |address| format!("{ENVELOPE}DATA\r\n{}.\r\n", bounce(address));
    let mut client = server.smtp();
    client.sends(script("a@example.net") + &script("b@example.net"));
    for byte in script("c@example.net").bytes() {
        client.sends([byte]);
    }
    client.says("QUIT", &format!("{}221", "250, 250, 354, 250, ".repeat(3)));
    assert_eq!(site.suppressed(), ["a@example.net", "b@example.net", "c@example.net"]);
}

#[test]
fn chunks_make_one_message() {
    let (site, server) = Site::serving(OURS);
    let message = bounce_returning("gone@example.net", "Subject: Dots\r\n\r\n.\r\n..\r\n");
    let (first, second) = message.split_at(100);
    server
        .smtp()
        .says("BDAT 6\r\nQUIT", "503")
        .sends(format!("{ENVELOPE}BDAT 100\r\n{first}"))
        .hears("250, 250, 250")
        .says("DATA\r\nRCPT TO:<postmaster>", "503, 503")
        .sends(format!("BDAT {}\r\n{second}BDAT 0 LAST\r\n", second.len()))
        .hears("250, 250 2.0.0 Stored")
        .says(&format!("{ENVELOPE}BDAT 2\r\nxyRSET\r\nBDAT 0 LAST"), "250, 250, 250, 250, 503")
        .says("BDAT many\r\nNOOP", "421")
        .is_hung_up_on();
    assert!(site.stored("gone@example.net").contains(&message));
}

#[test]
fn an_unfinished_message_is_not_stored() {
    let (site, server) = Site::serving(OURS);
    let mut client = server.smtp();
    client.starts_data().sends(bounce("cut@example.net")).stream().shutdown(std::net::Shutdown::Write).unwrap();
    client.is_hung_up_on();
    assert_eq!(site.suppressed(), [""; 0]);
}

#[test]
fn a_web_page_cannot_post_a_report() {
    let (site, server) = Site::serving(OURS);
    let body = format!("EHLO page.example\r\n{ENVELOPE}DATA\r\n{}.", bounce("good@example.net"));
    for (path, expected) in [("x".into(), "220, 421"), ("x".repeat(3000), "220, 500, 421")] {
        let request = format!("POST /{path} HTTP/1.1\r\nHost: localhost\r\n\r\n{body}");
        Conversation::connect(server.address("smtp")).says(&request, expected).is_hung_up_on();
    }
    assert_eq!(site.suppressed(), [""; 0]);
}

#[test]
fn lmtp_answers_once_for_each_accepted_recipient() {
    let site = Site::with_config(&format!("{OURS}\nsmtp.max_size = '1KiB'"));
    let server = site.serve("--lmtp 127.0.0.1:0");
    let envelope = format!("{ENVELOPE}RCPT TO:<b@example.net>\r\nRCPT TO:<postmaster>\r\n");
    let chunk = bounce("b@example.net");
    Conversation::connect(server.address("lmtp"))
        .hears("220 bounces.example.com LMTP")
        .says("EHLO client.example\r\nHELO client.example\r\nLHLO client.example", "500, 500, 250")
        .says(&format!("{envelope}DATA"), "250, 250, 550, 250, 354")
        .says(&format!("{}.", bounce("a@example.net")), "250, 250")
        .says(&format!("{envelope}DATA"), "250, 250, 550, 250, 354")
        .says(&format!("{}.", bounce_of_size("large@example.net", 2000)), "552, 552")
        .sends(format!("{envelope}BDAT {} LAST\r\n{chunk}", chunk.len()))
        .says("QUIT", "250, 250, 550, 250, 250, 250, 221");
    assert_eq!(site.suppressed(), ["a@example.net", "b@example.net"]);
}

#[test]
fn a_unix_socket_replaces_only_a_stale_one() {
    let site = Site::with_config(OURS);
    let path = site.path("lmtp");
    let serve = "serve --smtp 127.0.0.1:0 --lmtp ./lmtp";
    fs::write(&path, "precious").unwrap();
    assert!(site.error(serve).contains("not a socket"));
    fs::remove_file(&path).unwrap();
    let other = UnixListener::bind(&path).unwrap();
    assert!(site.error(serve).contains("another program listens"));
    drop(other);
    // A child that another test is starting may hold a copy of the socket for a moment.
    wait_until(|| std::os::unix::net::UnixStream::connect(&path).is_err());

    let server = site.serve("--lmtp ./lmtp");
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o666);
    let mut client = Conversation::connect_unix(&path);
    client.says("LHLO client.example", "220, 250").delivers(&bounce("gone@example.net"), "250");
    assert_eq!(site.suppressed(), ["gone@example.net"]);
    server.stop();
    assert!(!path.exists());
}

#[test]
fn stopping_answers_what_is_stored_and_sends_the_rest_away() {
    let (site, server) = Site::serving(OURS);
    let [mut idle, mut halfway, mut busy] = [(); 3].map(|()| server.smtp());
    halfway.starts_data().sends(bounce("halfway@example.net"));
    let script: String =
        (0..20).map(|n| format!("{ENVELOPE}DATA\r\n{}.\r\n", bounce(&format!("{n}@example.net")))).collect();
    busy.delivers(&bounce("first@example.net"), "250").sends(script);
    server.signal(Signal::TERM);
    idle.hears("421 4.3.2").is_hung_up_on();
    halfway.hears("421 4.3.2").is_hung_up_on();
    let replies = std::iter::repeat_with(|| busy.reply()).take_while(|reply| !reply.starts_with("421"));
    let stored = replies.take(81).filter(|reply| reply.contains("Stored")).count();
    server.stop();
    assert_eq!(site.suppressed().len(), 1 + stored);
}
