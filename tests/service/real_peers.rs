//! Postfix and Exim fail real deliveries, and send their own reports to the service.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::Command;
use std::{fs, io, thread};

use data_encoding::BASE64;

use crate::support::conversation::{Conversation, bounce};
use crate::support::exim::{Exim, Routes};
use crate::support::postfix::Postfix;
use crate::support::resolver::{Answer, Resolver};
use crate::support::site::{Server, Site, fields_of, wait_until};

const OURS: &str = "domains = ['bounces.example.com']";
const SENDER: &str = "b@bounces.example.com";

/// Recipient, class, reason and the address's status.
type Outcome = [&'static str; 4];

const REFUSED: [Outcome; 5] = [
    ["gone@local.example", "hard", "no-such-user", "suppressed"],
    ["full@local.example", "soft", "mailbox-full", "retrying"],
    ["gone@remote.example", "hard", "no-such-user", "suppressed"],
    ["full@remote.example", "soft", "mailbox-full", "retrying"],
    ["picky@remote.example", "block", "spam", "ok"],
];
const DELAYED: Outcome = ["later@remote.example", "delayed", "", "ok"];
const EXPIRED: Outcome = ["later@remote.example", "soft", "", "retrying"];

/// The server of `remote.example`, which refuses each recipient in the way that its name says.
fn start_remote() -> SocketAddr {
    fn refuse(mut stream: &TcpStream) -> io::Result<()> {
        stream.write_all(b"220 mx.remote.example ESMTP\r\n")?;
        let mut lines = BufReader::new(stream).lines().map_while(Result::ok);
        while let Some(line) = lines.next() {
            let padded = line
                .strip_prefix("RCPT TO:<padded")
                .and_then(|rest| rest.split('@').next()?.parse().ok())
                .map(padded_reply);
            let reply = match line.split('@').next().unwrap_or_default() {
                "RCPT TO:<gone" => "550 5.1.1 No such user here",
                "RCPT TO:<full" => "552 5.2.2 Mailbox full",
                "RCPT TO:<later" => "451 4.3.0 Local error in processing",
                "DATA" => {
                    stream.write_all(b"354 Go on\r\n")?;
                    lines.find(|line| line == ".");
                    "554 5.7.1 Message rejected as spam"
                }
                "QUIT" => "221 Bye",
                _ => padded.as_deref().unwrap_or("250 OK"),
            };
            stream.write_all(format!("{reply}\r\n").as_bytes())?;
        }
        Ok(())
    }
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || listener.incoming().flatten().for_each(|stream| _ = thread::spawn(move || refuse(&stream))));
    address
}

/// Spaced so that a server which folds it, at one of the widths, starts each line with the name of a field.
/// Exim starts a line at each `\n`.
fn padded_reply(width: usize) -> String {
    let lines = [
        "550 5.1.1 No such user",
        "Final-Recipient: rfc822; victim@example.org",
        "Action: failed",
        "Status: 5.1.1",
        "<victim@example.org>: user unknown",
    ];
    if width == 0 {
        lines.join("\\n\\n")
    } else {
        lines.map(|line| format!("{line} {} ", "x".repeat(width.saturating_sub(line.len())))).concat()
    }
}

fn invoice(recipient: &str) -> String {
    let id = recipient.replace('@', ".");
    let body = "Your invoice is attached.\r\n".repeat(200);
    format!(
        "From: shop@example.com\r\nTo: {recipient}\r\nSubject: Invoice\r\nMessage-ID: <{id}@example.com>\r\n\r\n{body}"
    )
}

/// Its own domain is `local.example`, with one user, `full`, whose mailbox is.
fn postfix_for(server: &Server, settings: &str) -> Postfix {
    let next_hop = |to: SocketAddr| format!("smtp:[{}]:{}", to.ip(), to.port());
    let (bounces, remote) = (next_hop(server.address("smtp")), next_hop(start_remote()));
    let postfix = Postfix::start(&format!(
        "transport_maps = inline:{{ bounces.example.com={bounces}, remote.example={remote} }}\n\
         smtp_tls_security_level = may\n\
         smtpd_reject_unlisted_recipient = no\n\
         virtual_mailbox_domains = local.example\n\
         virtual_mailbox_maps = inline:{{ full@local.example=full }}\n\
         virtual_mailbox_base = $queue_directory\n\
         virtual_mailbox_lock = fcntl\n\
         virtual_mailbox_limit = 100000\n\
         message_size_limit = 100000\n\
         virtual_uid_maps = static:65534\n\
         virtual_gid_maps = static:65534\n\
         queue_run_delay = 1s\n\
         minimal_backoff_time = 1s\n\
         maximal_backoff_time = 1s\n\
         {settings}"
    ));
    let mailbox = postfix.queue_folder().join("full");
    fs::write(&mailbox, "\n".repeat(99_999)).unwrap();
    std::os::unix::fs::chown(mailbox, Some(65534), Some(65534)).unwrap();
    postfix
}

fn submit(postfix: &Postfix, sender: &str, recipient: &str) {
    Conversation::greeted(postfix.address)
        .says(&format!("MAIL FROM:<{sender}>\r\nRCPT TO:<{recipient}>\r\nDATA"), "250, 250, 354")
        .says(&format!("{}.", invoice(recipient)), "250");
}

fn exim_for(server: &Server, retry: &str, delay_warning: &str) -> Exim {
    Exim::new(Routes {
        bounces: server.address("smtp"),
        remote: start_remote(),
        remote_options: "",
        retry,
        delay_warning,
    })
}

/// Calls `nudge` until a report about the address has come. An empty reason stands for any.
#[track_caller]
fn assert_outcome(site: &Site, [address, class, reason, status]: Outcome, nudge: impl Fn()) {
    let first_report = || site.json("events").into_iter().find(|event| event["address"] == address);
    wait_until(|| {
        nudge();
        first_report().is_some()
    });
    let report = first_report().unwrap();
    assert!(report["class"] == class && (reason.is_empty() || report["reason"] == reason), "{report}");
    assert_eq!(site.status(address), status, "{report}");
}

/// Runs `test` with a plain sender, plain VERP, and signed return paths that alone vouch for the reports.
fn with_each_return_path(test: impl Fn(&Site, &Server, &dyn Fn(&str) -> String)) {
    let (site, server) = Site::serving(OURS);
    test(&site, &server, &|_| SENDER.into());
    let (site, server) = Site::serving(OURS);
    test(&site, &server, &|to| format!("bounces+{}@bounces.example.com", to.replace('@', "=")));
    let (site, server) = Site::serving(&format!("{OURS}\ntrust.networks = []"));
    test(&site, &server, &|to| site.run(&format!("return-path {to}")).stdout.trim().into());
}

#[test]
#[ignore = "needs root and Postfix"]
fn postfix_reports_refusals_and_delays() {
    with_each_return_path(|site, server, return_path| {
        let postfix = postfix_for(server, "delay_warning_time = 1s");
        let outcomes = || REFUSED.into_iter().chain([DELAYED]);
        outcomes().for_each(|[to, ..]| submit(&postfix, &return_path(to), to));
        outcomes().for_each(|outcome| assert_outcome(site, outcome, || ()));
    });
}

#[test]
#[ignore = "needs root and Postfix"]
fn postfix_reports_expiry() {
    with_each_return_path(|site, server, return_path| {
        let postfix = postfix_for(server, "maximal_queue_lifetime = 1s\nbounce_queue_lifetime = 1s");
        submit(&postfix, &return_path(EXPIRED[0]), EXPIRED[0]);
        assert_outcome(site, EXPIRED, || ());
    });
}

#[test]
#[ignore = "needs root and Exim"]
fn exim_reports_refusals_and_delays() {
    with_each_return_path(|site, server, return_path| {
        let exim = exim_for(server, "F,1d,1s", "1s:1d");
        for outcome @ [to, ..] in REFUSED.into_iter().chain([DELAYED]) {
            exim.send(&return_path(to), to, &invoice(to));
            assert_outcome(site, outcome, || exim.run_queue());
        }
    });
}

#[test]
#[ignore = "needs root and Exim"]
fn exim_reports_expiry() {
    with_each_return_path(|site, server, return_path| {
        let exim = exim_for(server, "F,1s,1s", "");
        exim.send(&return_path(EXPIRED[0]), EXPIRED[0], &invoice(EXPIRED[0]));
        assert_outcome(site, EXPIRED, || exim.run_queue());
    });
}

#[test]
#[ignore = "needs root, Postfix, Exim and OpenSSL"]
fn mail_that_exim_signed_vouches_for_a_postfix_bounce() {
    let key = tempfile::NamedTempFile::new().unwrap();
    let openssl = |arguments: &[&str]| Command::new("openssl").args(arguments).arg(key.path()).output().unwrap().stdout;
    openssl(&["genrsa", "-out"]);
    fs::set_permissions(&key, std::os::unix::fs::PermissionsExt::from_mode(0o644)).unwrap();
    let public_key = BASE64.encode(&openssl(&["rsa", "-pubout", "-outform", "DER", "-in"]));
    let resolver = Resolver::start(Answer::Text(format!("v=DKIM1; k=rsa; p={public_key}")));

    for (canonicalization, bounce_size_limit, returned) in [
        ("relaxed", 50_000, "message/rfc822"),
        ("relaxed", 3000, "text/rfc822-headers"),
        ("simple", 50_000, "message/rfc822"),
        ("simple", 3000, "text/rfc822-headers"),
    ] {
        let config = format!("{OURS}\ntrust.networks = []\ndkim.resolver = '{}'", resolver.address);
        let (site, server) = Site::serving(&config);
        let postfix = postfix_for(&server, &format!("bounce_size_limit = {bounce_size_limit}"));
        let remote_options = &format!(
            "dkim_domain = example.com\ndkim_selector = mail\ndkim_canon = {canonicalization}\ndkim_private_key = {}",
            key.path().display()
        );
        let exim = Exim::new(Routes {
            bounces: server.address("smtp"),
            remote: postfix.address,
            remote_options,
            retry: "",
            delay_warning: "",
        });
        exim.send(SENDER, "gone@remote.example", &invoice("gone@remote.example"));
        assert_outcome(&site, ["gone@remote.example", "hard", "no-such-user", "suppressed"], || ());
        assert!(site.stored("gone@remote.example").contains(returned));
    }
}

#[test]
#[ignore = "needs root and Postfix"]
fn postfix_hands_over_by_lmtp_and_outside_mail_stays_untrusted() {
    let postfix = Postfix::start(
        "relay_domains = bounces.example.com\n\
         transport_maps = inline:{ bounces.example.com=lmtp:unix:bouncebox/lmtp }\n\
         smtpd_authorized_xclient_hosts = 127.0.0.1",
    );
    let socket = postfix.queue_folder().join("bouncebox/lmtp");
    fs::create_dir(socket.parent().unwrap()).unwrap();
    let site = Site::with_config(OURS);
    let _server = site.serve(&format!("--lmtp {}", socket.display()));
    Conversation::greeted(postfix.address)
        .delivers(&bounce("inside@example.net"), "250")
        .says("XCLIENT ADDR=203.0.113.7\r\nEHLO [127.0.0.1]", "220, 250")
        .delivers(&bounce("outside@example.net"), "250");
    wait_until(|| postfix.log().matches("status=sent (250 2.0.0 Stored)").count() == 2);
    assert_eq!(site.suppressed(), ["inside@example.net"]);
}

/// Waits for `count` reports, of which none may have suppressed the victim.
#[track_caller]
fn assert_no_victim(site: &Site, server: &Server, count: usize) {
    wait_until(|| server.logged("report").len() >= count);
    assert!(!site.suppressed().concat().contains("victim"), "{}", site.stored("victim@example.org"));
}

#[test]
#[ignore = "needs root, Postfix and Exim"]
fn a_padded_reply_reports_only_on_the_address_that_was_refused() {
    let recipients = [0, 50, 58, 70, 74].map(|width| format!("padded{width}@remote.example"));
    for is_postfix in [true, false] {
        let (site, server) = Site::serving(OURS);
        let (postfix, exim) = (postfix_for(&server, ""), exim_for(&server, "", ""));
        for to in &recipients {
            if is_postfix { submit(&postfix, SENDER, to) } else { exim.send(SENDER, to, &invoice(to)) }
        }
        assert_no_victim(&site, &server, recipients.len());
        let mut reported: Vec<_> = server.logged("report").iter().map(|line| fields_of(line, "address")).collect();
        reported.sort();
        assert_eq!(reported, recipients);
        let is_folded = |to: &String| {
            site.stored(to).lines().any(|line| line.trim_start().starts_with("Final-Recipient: rfc822; victim"))
        };
        assert!(recipients.iter().any(is_folded), "no reply was folded as the stranger meant");
    }
}

#[test]
#[ignore = "needs root and Postfix"]
fn no_length_of_greeting_hides_that_mail_came_from_outside() {
    let (site, server) = Site::serving(OURS);
    let postfix =
        postfix_for(&server, "relay_domains = bounces.example.com\nsmtpd_authorized_xclient_hosts = 127.0.0.1");
    let lengths = [965, 970, 975, 1975, 1980, 2010];
    for length in lengths {
        Conversation::greeted(postfix.address)
            .says(&format!("XCLIENT ADDR=203.0.113.7\r\nEHLO {}", "a".repeat(length)), "220, 250")
            .delivers(&bounce(&format!("victim{length}@example.org")), "250");
    }
    assert_no_victim(&site, &server, lengths.len());
}

#[test]
#[ignore = "needs root and Postfix"]
fn a_strangers_orcpt_names_no_victim() {
    let (site, server) = Site::serving(OURS);
    let postfix = postfix_for(&server, "smtpd_authorized_xclient_hosts = 127.0.0.1");
    let recipients = ["gone", "\"|gone\"", "\"/gone\""];
    for local_part in recipients {
        let rcpt = format!("RCPT TO:<{local_part}@local.example> ORCPT=rfc822;victim@example.org");
        Conversation::greeted(postfix.address)
            .says("XCLIENT ADDR=203.0.113.7\r\nEHLO a.example", "220, 250")
            .says(&format!("MAIL FROM:<{SENDER}>\r\n{rcpt}\r\nDATA"), "250, 250, 354")
            .says(&format!("{}.", invoice("victim@example.org")), "250");
    }
    assert_no_victim(&site, &server, recipients.len());
}
