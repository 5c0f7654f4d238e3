//! What each webhook format says, how it is configured, and that its secrets stay secret.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;

use serde_json::json;
use tokio_rustls::rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::support::dsn::{Dsn, FULL, GREYLISTED, HARD, SPAM, complaint};
use crate::support::receiver::{Receiver, status};
use crate::support::site::{Server, Site, fields_of, wait_until};

const SECRET: &str = "whsec_Ym91bmNlYm94IHRlc3Qga2V5LCBub3Qgc2VjcmV0IQ==";
const FROM_OUTSIDE: &str = "Received: from mx.example.net ([192.0.2.1]) by in.example.com";

#[test]
fn the_specifications_library_verifies_the_signature() {
    let app = Receiver::new();
    let mut site = Site::with_config(&app.table(&format!("secret = '{SECRET}'\nevents = ['report.*']")));
    site.at("2026-01-15").receive(Dsn::new("jürgen@example.org", HARD));
    let _server = site.serve("");
    let post = app.accepted(1).remove(0);
    let verifier = standardwebhooks::Webhook::new(SECRET).unwrap();
    verifier.verify(post.text.as_bytes(), &post.headers).unwrap();
    verifier.verify(post.text.replace("hard", "soft").as_bytes(), &post.headers).unwrap_err();
    assert_eq!(fields_of(&post.body, "type timestamp"), "report.hard 2026-01-15T00:00:00Z");
    assert_eq!(post.header("content-type"), "application/json");
}

#[test]
fn a_held_report_is_sent_only_on_request_and_unlike_an_applied_one() {
    let (usual, curious) = (Receiver::new(), Receiver::new());
    let site = Site::with_config(&(usual.table("") + &curious.table("events = ['*']")));
    let server = site.serve("");
    server.deliver(Dsn::new("ann@example.org", HARD).header(FROM_OUTSIDE));
    assert_eq!(curious.events(1, "type address class")[0], "report.held null null");
    assert_eq!(fields_of(&curious.posts()[0].body["data"]["unverified"], "address class"), "ann@example.org hard");
    assert_eq!(usual.events(1, "type"), ["alert.raised"]);
    site.json("approve --all");
    assert_eq!(usual.events(3, "type evidence")[1..3], ["report.hard operator", "address.suppressed operator"]);
}

#[test]
fn listmonk_is_told_only_what_counts_against_an_address() {
    const CAMPAIGN: &str = "2e7e4b51-f31b-418a-a120-e41800cb689f";
    let mut listmonk = Receiver::down();
    let table = listmonk.table("format = 'listmonk'\nsecret = 'api:token'");
    let mut site = Site::with_config(&format!("allow = ['example.net']\n{table}"));
    let server = site.at("2026-01-15T08:00:00Z").serve("");
    let hard = Dsn::new("hard@example.org", HARD).returned_header(&format!("X-Listmonk-Campaign: {CAMPAIGN}"));
    let yesterday = "2026-01-14T08:00:00Z";
    for report in [
        hard.clone(),
        hard,
        Dsn::new("blocked@example.org", SPAM),
        Dsn::new("greylisted@example.org", GREYLISTED),
        Dsn::new("delayed@example.org", FULL).action("delayed"),
        Dsn::new("held@example.org", HARD).header(FROM_OUTSIDE),
        Dsn::new("allowed@example.net", HARD),
        Dsn::new("allowed@example.net", FULL),
        Dsn::new("released@example.org", HARD).dated(yesterday),
        Dsn::new("full@example.org", FULL).returned_header("X-Listmonk-Campaign: not-a-uuid"),
    ] {
        server.deliver(report);
    }
    site.with_real_clock().json("release released@example.org");
    server.deliver(Dsn::new("released@example.org", FULL).dated(yesterday));
    server.deliver(complaint("angry@example.net"));
    server.stop();
    listmonk.come_up();
    let _server = site.at("2026-01-15T09:00:00Z").serve("");

    let posts = listmonk.accepted(3);
    assert_eq!(
        posts.iter().map(|post| fields_of(&post.body, "email type source campaign_uuid")).collect::<Vec<_>>(),
        [
            &format!("hard@example.org hard bouncebox {CAMPAIGN}"),
            "full@example.org soft bouncebox null",
            "angry@example.net complaint bouncebox null"
        ]
    );
    assert_eq!(fields_of(&posts[0].body["meta"], "reason status"), "no-such-user 5.1.1");
    assert_eq!([&posts[0].target, posts[0].header("authorization")], ["/webhooks/bounce", "Basic YXBpOnRva2Vu"]);
}

#[test]
fn slack_gets_alerts_only_and_mail_can_neither_mention_nor_link() {
    let slack = Receiver::new();
    let site = Site::with_config(&format!("alerts.blocks = 1\n{}", slack.table("format = 'slack'")));
    let server = site.serve("");
    server.deliver(Dsn::new("ann@example.org", &format!("{SPAM} `<!channel> @here <https://evil.example|R&D>")));
    assert_eq!(
        slack.accepted(1)[0].body,
        json!({
            "text": "*bouncebox alert*\n\
                • 1 message blocked by `example.org` (spam 1): the sender has a problem. \
                See `bouncebox events --type report.block`.\n    \
                `ann@example.org` `spam` \
                `554 5.7.1 message rejected as spam '&lt;!channel&gt; [@]here &lt;https[:]//evil[.]example|R&amp;D&gt;`",
            "parse": "none", "link_names": false, "unfurl_links": false, "unfurl_media": false
        })
    );
}

#[test]
fn secrets_reach_the_endpoint_and_nowhere_else() {
    let app = Receiver::new();
    app.answers(|_| status(401));
    let url = app.url.replace("//", "//api:hush%40@") + "/hush?key=hush";
    let site = Site::with_config(&format!("[[webhook]]\nurl = '{url}'\nsecret = 'whsec_hushhush'"));
    let server = site.serve("--log-level debug");
    site.json("suppress a@example.org");
    wait_until(|| site.run("stats").stdout.contains("HTTP 401"));
    assert_eq!(
        [&app.posts()[0].target, app.posts()[0].header("authorization")],
        ["/hush?key=hush", "Basic YXBpOmh1c2hA"]
    );
    let shown = server.log_text() + &site.run("stats --json").stdout;
    assert!(!shown.contains("hush"), "{shown}");
    server.stop();
    let stored = std::fs::read(site.path("data/store/db")).unwrap();
    let holds = |text: &str| memchr::memmem::find(&stored, text.as_bytes()).is_some();
    assert!(holds("standard-127.0.0.1") && !holds("hush"));
}

#[test]
fn a_wrong_table_is_refused_with_its_line_and_without_its_secrets() {
    const URL: &str = "url = 'http://127.0.0.1/hush'";
    for (keys, expected) in [
        ("url = 'app.example.com/hush'".into(), "not an http:// or https:// URL"),
        ("url = 'http://127.0.0.1/hush".into(), "line 3"),
        (format!("{URL}\nsecret = 'hush, hush'"), "not whsec_ and base64"),
        (format!("{URL}\nsecrett = 'hush'"), "line 4: unknown field `secrett`"),
        (format!("{URL}\ntopics = ['block']"), "expected one of `disk-full`"),
        (format!("{URL}\ntopics = ['blocks']\nevents = ['retry.*']"), "gets no alert.raised"),
        (format!("{URL}\nformat = 'teams'"), "expected one of `standard`, `slack`, `listmonk`"),
        (format!("{URL}\nformat = 'slack'\nsecret = 'hush'"), "takes no `secret`"),
        (format!("{URL}\nformat = 'listmonk'\nsecret = 'hush'"), "user:token"),
        (format!("{URL}\nformat = 'listmonk'\nevents = ['report.*']"), "listmonk takes only"),
        (format!("{URL}\nevents = ['bounce.*']"), "unknown event type \"bounce.*\""),
        (format!("{URL}\nevents = []"), "is empty"),
        (format!("{URL}\ntimeout = '0s'"), "from 1ms to 10m"),
        (format!("{URL}\n[[webhook]]\n{URL}"), "line 4: an earlier webhook has the same"),
    ] {
        let error = Site::with_config(&format!("\n[[webhook]]\n{keys}")).error("list");
        assert!(error.contains(expected) && error.contains("line ") && !error.contains("hush"), "{error}");
    }
    let error = Site::with_config("webhook = 'http://127.0.0.1/hush'").error("list");
    assert!(error.contains("with two brackets") && !error.contains("hush"), "{error}");
}

/// Starts `serve` with these environment variables.
fn serve_with(site: &Site, variables: &[(&str, &str)]) -> Server {
    let mut command = site.command("serve --json --smtp 127.0.0.1:0");
    command.env_remove("NO_PROXY").env_remove("no_proxy").envs(variables.iter().copied());
    Server::start(&mut command)
}

#[test]
fn https_needs_a_trusted_certificate_and_loopback_needs_no_proxy() {
    let (proxy, listener) = (Receiver::down(), TcpListener::bind("127.0.0.1:0").unwrap());
    let site = Site::with_config(&format!("[[webhook]]\nurl = 'https://{}'", listener.local_addr().unwrap()));
    let [ours, another] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap());
    let key = ours.signing_key.serialize_der().try_into().unwrap();
    #[allow(deprecated, reason = "there is only one provider to choose from")]
    let tls = ServerConfig::builder().with_no_client_auth().with_single_cert(vec![ours.cert.der().clone()], key);
    let tls = Arc::new(tls.unwrap());
    site.json("suppress a@example.org");
    for (trusted, expected) in [(another, None), (ours, Some("POST / HTTP/1.1"))] {
        site.write("ca.pem", trusted.cert.pem());
        let server = serve_with(&site, &[("SSL_CERT_FILE", "ca.pem"), ("ALL_PROXY", &proxy.url)]);
        let mut stream = StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), listener.accept().unwrap().0);
        assert_eq!(BufReader::new(&mut stream).lines().next().unwrap().ok().as_deref(), expected);
        if expected.is_some() {
            stream.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").unwrap();
        } else {
            wait_until(|| server.log_text().contains("invalid peer certificate"));
        }
    }
}
