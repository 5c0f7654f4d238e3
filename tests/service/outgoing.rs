//! The milter in a real Postfix, with the lines that the manual gives, and no help from the application.

use std::process::{Child, Command};
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::process::Signal;

use crate::milter::SENDER;
use crate::scopes::SCOPES;
use crate::support::conversation::Conversation;
use crate::support::dsn::complaint_about;
use crate::support::mail_server::{MailServer, Taken};
use crate::support::milter::letter;
use crate::support::postfix::{Postfix, unused_address};
use crate::support::site::{Server, Site, wait_until};

const SNIPPET: &str = include_str!("../../deploy/postfix/milter.cf");

struct Host {
    site: Site,
    server: Server,
    postfix: Postfix,
    remote: MailServer,
    /// The recipients that the remote server was asked for.
    tried: Arc<Mutex<Vec<String>>>,
}

impl Host {
    /// At the remote server, `gone` is unknown, and `full` is full the first time.
    fn start(settings: &str) -> Self {
        let (remote, tried) = (MailServer::start(), Arc::<Mutex<Vec<String>>>::default());
        let asked = tried.clone();
        remote.answers(move |command| {
            let name = command.strip_prefix("RCPT TO:<")?.split('@').next()?;
            let is_first = !asked.lock().iter().any(|earlier| earlier == name);
            asked.lock().push(name.into());
            match name {
                "gone" => Some("550 5.1.1 No such user"),
                "full" if is_first => Some("552 5.2.2 Mailbox full"),
                _ => None,
            }
        });
        let relay = unused_address();
        let site = Site::with_config(&format!(
            "domains = ['bounces.example.com']\nretry.mailbox-full.base = '1s'\nresend.relay = '{relay}'\n{SCOPES}"
        ));
        let server = site.serve("--milter 127.0.0.1:0 --policy 127.0.0.1:0");
        let [bounces, remote_mx] =
            [server.address("smtp"), remote.address].map(|to| format!("smtp:[{}]:{}", to.ip(), to.port()));
        let settings = format!(
            "transport_maps = inline:{{ bounces.example.com={bounces}, remote.example={remote_mx} }}\n{SNIPPET}{settings}"
        );
        let ports = [("127.0.0.1:10041", "milter"), ("127.0.0.1:10040", "policy")];
        let settings =
            ports.iter().fold(settings, |text, (port, name)| text.replace(port, &server.address(name).to_string()));
        let postfix = Postfix::start_at(relay, &settings);
        Self { site, server, postfix, remote, tried }
    }

    fn sendmail(&self, from: &str, id: &str, names: &[&str]) {
        let recipients: Vec<_> = names.iter().map(|name| format!("{name}@remote.example")).collect();
        self.postfix.sendmail(SENDER, &recipients.iter().map(String::as_str).collect::<Vec<_>>(), &letter(from, id));
    }

    fn submit(&self, id: &str, name: &str, expected: &str) {
        let mut session = Conversation::greeted(self.postfix.address);
        session
            .says(&format!("MAIL FROM:<{SENDER}>"), "250")
            .says(&format!("RCPT TO:<{name}@remote.example>"), expected);
        if expected == "250" {
            session.says("DATA", "354").says(&(letter("shop@example.com", id).replace("\n.", "\n..") + "."), "250");
        }
    }

    /// Each as its recipients and Message-ID, sorted.
    fn arrived(&self, count: usize) -> Vec<String> {
        let line = |Taken { recipients, text, .. }: &Taken| {
            format!(
                "{} {}",
                recipients.concat(),
                text.split("Message-ID: <").nth(1).unwrap().split('@').next().unwrap()
            )
        };
        let mut lines: Vec<_> = self.remote.taken(count).iter().map(line).collect();
        lines.sort();
        lines
    }
}

#[test]
#[ignore = "needs root and Postfix"]
fn with_sendmail_alone_a_retry_arrives_once_the_dead_stay_dead_and_a_complainer_gets_a_reset() {
    let host = Host::start("");
    host.sendmail("shop@example.com", "invoice@example.com", &["full", "gone"]);
    host.sendmail("news@example.com", "news1@example.com", &["angry"]);
    assert_eq!(host.arrived(2), ["angry@remote.example news1", "full@remote.example invoice"]);
    assert_eq!(host.site.rows("check gone@remote.example", "status"), ["suppressed"]);

    // The provider's report comes from outside, to the signed return path.
    let news = host.remote.taken(2).into_iter().find(|taken| taken.text.contains("news1")).unwrap();
    let headers = format!("Return-Path: <{}>\r\n{}", news.sender, news.text.split("\r\n\r\n").next().unwrap());
    let complaint = complaint_about("angry@remote.example", &headers);
    host.server.deliver(format!("Received: from mx.remote.example ([192.0.2.1]) by example.com\r\n{complaint}"));
    assert_eq!(host.site.rows("check angry@remote.example", "scope evidence"), ["news signed-return-path"]);

    host.sendmail("news@example.com", "news2@example.com", &["angry"]);
    host.sendmail("news@example.com", "news3@example.com", &["angry", "gone", "ann"]);
    host.sendmail("shop@example.com", "reset@example.com", &["angry"]);
    host.submit("smtp@example.com", "gone", "554 5.7.1 Suppressed by bouncebox");
    let refusals = |name| host.site.json(&format!("show {name}@remote.example"))[0]["refused"]["count"].clone();
    wait_until(|| refusals("angry") == 2 && refusals("gone") == 2 && host.site.json("stats")[0]["sent"] == 5);
    assert_eq!(
        host.arrived(4),
        [
            "angry@remote.example news1",
            "angry@remote.example reset",
            "ann@remote.example news3",
            "full@remote.example invoice"
        ]
    );
    assert_eq!(host.tried.lock().iter().filter(|name| *name == "gone").count(), 1);
    assert_eq!(host.site.rows("events --type retry.sent,retry.due", "type attempt"), ["retry.sent 2"]);
    assert!(!host.postfix.log().contains("warning"), "{}", host.postfix.log());
}

#[test]
#[ignore = "needs root and Postfix"]
fn beside_the_policy_service_mail_counts_once_and_it_flows_while_bouncebox_is_frozen_or_down() {
    let host = Host::start(include_str!("../../deploy/postfix/policy.cf"));
    host.submit("1@example.com", "ann", "250");
    host.server.stop();
    assert_eq!(host.site.rows("stats --by sender", "name sent"), ["shop@example.com 1"]);

    let host = Host::start("");
    for (signal, id) in [(Signal::STOP, "frozen@example.com"), (Signal::KILL, "down@example.com")] {
        host.server.signal(signal);
        host.submit(id, "ann", "250");
        host.sendmail("shop@example.com", id, &["bob"]);
    }
    assert_eq!(host.arrived(4).len(), 4);
}

struct OpenDkim(Child);

impl Drop for OpenDkim {
    fn drop(&mut self) {
        let _ = self.0.kill().and(self.0.wait());
    }
}

#[test]
#[ignore = "needs root, Postfix and OpenDKIM"]
fn beside_opendkim_in_either_order_the_first_attempt_and_the_retry_are_signed() {
    let keys = Site::new();
    let path = |name| keys.path(name).display().to_string();
    let openssl = |line: String| Command::new("openssl").args(line.split(' ')).output().unwrap().stdout;
    openssl(format!("genrsa -out {} 2048", path("key")));
    let public = data_encoding::BASE64.encode(&openssl(format!("rsa -in {} -pubout -outform der", path("key"))));
    keys.write("dns", format!("mail._domainkey.example.com v=DKIM1; k=rsa; p={public}\n"));
    let verifier = keys.write("verify.conf", format!("Mode v\nTestPublicKeys {}\n", path("dns")));
    let socket = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let signer = format!(
        "Mode s\nBackground no\nRequireSafeKeys no\nCanonicalization simple/simple\nDomain example.com\nSelector mail\n\
         KeyFile {}\nSocket inet:{}@127.0.0.1\n",
        path("key"),
        socket.port()
    );
    let _signer =
        OpenDkim(Command::new("/usr/sbin/opendkim").arg("-x").arg(keys.write("sign.conf", signer)).spawn().unwrap());
    wait_until(|| std::net::TcpStream::connect(socket).is_ok());

    for milters in [format!("inet:{socket} $bouncebox_milter"), format!("$bouncebox_milter inet:{socket}")] {
        let host = Host::start(&format!("smtpd_milters = {milters}\nnon_smtpd_milters = {milters}"));
        host.submit("1@example.com", "ann", "250");
        host.sendmail("shop@example.com", "2@example.com", &["full"]);
        for Taken { sender, text, .. } in host.remote.taken(2) {
            let mut verify = Command::new("/usr/sbin/opendkim");
            let output = verify.arg("-x").arg(&verifier).arg("-t").arg(keys.write("message", &text)).output().unwrap();
            let said = String::from_utf8_lossy(&output.stdout);
            assert!(
                said.contains("succeeded") && !said.contains("failed") && sender.starts_with("b-"),
                "{output:?}\n{text}"
            );
        }
    }
}
