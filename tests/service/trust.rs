//! Forged reports are held; each kind of evidence covers what it should, and no more.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::support::conversation::{Conversation, bounce};
use crate::support::dsn::{Dsn, FULL, HARD, SPAM};
use crate::support::site::Site;

const ANN: &str = "ann@example.org";
const FROM_OUTSIDE: &str =
    "Received: from localhost (unknown [192.0.2.7]) by front.example.com; 15 Jan 2026 08:00 +0000";

/// Loopback is a stranger here.
fn public_site() -> Site {
    Site::with_config("domains = [\"bounces.example.com\"]\n[trust]\nnetworks = []")
}

fn signed(site: &Site, address: &str) -> String {
    site.rows(&format!("return-path {address}"), "return_path").concat()
}

fn suppressed(site: &Site) -> Vec<String> {
    site.rows("list", "address evidence")
}

#[test]
fn a_strangers_report_is_held_until_approved() {
    let site = public_site();
    let server = site.serve("");
    server.deliver(Dsn::new(ANN, HARD).and("bob@example.org", HARD));
    assert_eq!(site.status(ANN), "ok");
    assert!(server.logged("report")[0]["to_verify"].as_str().unwrap().contains("trust.networks"));
    assert_eq!(site.rows("events --held", "id address class"), ["1 ann@example.org hard", "2 bob@example.org hard"]);

    assert!(site.error("approve 1 3").contains("event 3 is not a held report"));
    assert_eq!(site.rows("approve 1", "outcome"), ["suppressed"]);
    assert!(site.error("approve 1").contains("not a held report"));
    assert_eq!(site.rows("approve --all --discard", "address outcome"), ["bob@example.org discarded"]);
    assert_eq!(suppressed(&site), ["ann@example.org operator"]);
    assert!(site.json("events --held").is_empty());
}

#[test]
fn passing_through_a_trusted_server_is_no_evidence() {
    let site = Site::new();
    let server = site.serve("");
    server.deliver(Dsn::new("forged@example.org", HARD).header(FROM_OUTSIDE));
    assert_eq!(site.replay("--verify", Dsn::new("piped@example.org", HARD).header(FROM_OUTSIDE)), "held");
    server.deliver(Dsn::new(ANN, HARD).returned_header(FROM_OUTSIDE));
    assert_eq!(suppressed(&site), ["ann@example.org trusted-network"]);
}

#[test]
fn our_own_bounce_of_a_strangers_mail_cannot_name_a_victim() {
    let site = Site::new();
    let server = site.serve("");
    let backscatter = || Dsn::new("nobody@example.com", HARD).returned_header(FROM_OUTSIDE);
    server.send_to("bounces+victim=example.org@bounces.example.com", backscatter());
    server.deliver(
        backscatter().to_string().replace("Final-", "Original-Recipient: rfc822; victim@example.org\r\nFinal-"),
    );
    assert_eq!(site.rows("events", "type address"), ["report.held victim@example.org"; 2]);
}

#[test]
fn a_piped_message_cannot_shed_its_received_headers() {
    let (site, separator) = (Site::new(), "From MAILER-DAEMON Thu Jan 15 08:00:00 2026\n");
    let forged = Dsn::new("victim@example.org", HARD);
    site.replay("--verify", format!("{separator}{FROM_OUTSIDE}\nSubject: Hello\n\nHello\n\n{separator}{forged}"));
    assert_eq!(site.status("victim@example.org"), "ok");
}

#[test]
fn holding_can_be_turned_off() {
    let site = Site::with_config("[trust]\nunverified = \"apply\"");
    site.serve("").deliver(Dsn::new(ANN, HARD).header(FROM_OUTSIDE));
    assert_eq!(suppressed(&site), ["ann@example.org unverified"]);
}

#[test]
fn a_verified_copy_replaces_a_held_one_and_never_the_reverse() {
    let site = public_site();
    let (server, report) = (site.serve(""), Dsn::new(ANN, FULL));
    for recipient in ["b@bounces.example.com", "b@bounces.example.com", &signed(&site, ANN), "b@bounces.example.com"] {
        server.send_to(recipient, &report);
    }
    assert_eq!(site.rows("events", "type"), ["report.held", "report.soft", "retry.scheduled"]);
    assert!(site.json("events --held").is_empty());
}

#[test]
fn a_signed_return_path_covers_its_address_alone() {
    let site = public_site();
    let server = site.serve("");
    let long = format!("{}@example.org", "l".repeat(64));
    server.send_to(&signed(&site, ANN).to_uppercase(), Dsn::new("victim@example.org", HARD).and(ANN, HARD));
    server.send_to(&signed(&site, &long), Dsn::new("victim@example.org", HARD));
    server.send_to(
        &signed(&site, "mallory@example.org").replace("mallory", "victim"),
        Dsn::new("victim@example.org", HARD),
    );
    server.deliver(Dsn::new(&long, HARD).returned_header(&format!("Return-Path: <{}>", signed(&site, &long))));
    assert_eq!(suppressed(&site), [format!("{ANN} signed-return-path"), format!("{long} signed-return-path")]);
    assert_eq!(site.rows("events --held", "address"), ["victim@example.org"; 3]);
}

#[test]
fn the_return_path_says_whose_report_it_is() {
    let site = Site::new();
    let server = site.serve("");
    let to = |name: &str| format!("bounces+{name}=example.org@bounces.example.com");
    let of_ours = |address| Dsn::new(address, HARD).returned_header("Received: by out.example.com (Postfix)");
    server.send_to(&to("forwards"), of_ours("target@example.net"));
    server.send_to(&to("alias"), of_ours("dead@example.net").and("alive@example.net", SPAM));
    server.send_to(
        &to("first"),
        Dsn::new("second@example.org", HARD).returned_header("To: first@example.org, second@example.org"),
    );
    server.send_to(&to("4711-tagged"), Dsn::new("tagged@example.org", HARD));
    assert_eq!(
        site.rows("events --type report.hard,report.block", "address class forwarded_to"),
        [
            "forwards@example.org hard target@example.net",
            "alias@example.org block alive@example.net",
            "second@example.org hard null",
            "tagged@example.org hard null",
        ]
    );
}

#[test]
fn plain_verp_proves_nothing() {
    let site = public_site();
    site.serve("").send_to("bounces+a=b=example.org@bounces.example.com", Dsn::new("other@example.net", HARD));
    assert_eq!(site.rows("events", "type address"), ["report.held a=b@example.org"]);
}

#[test]
fn signatures_expire_and_survive_a_rotation_unless_revoked() {
    let mut site = public_site();
    site.at("2026-01-15").serve("").stop();
    let path = signed(&site, ANN);
    let is_believed =
        |site: &Site| site.replay("--verify", Dsn::new(ANN, SPAM).header(&format!("To: {path}"))) != "held";
    assert!(!is_believed(site.at("2026-02-15")));
    assert_eq!(site.at("2026-01-15").json("return-path --rotate").len(), 2);
    assert_ne!(signed(&site, ANN), path);
    assert!(is_believed(site.at("2026-02-14T23:59:59Z")));
    assert_eq!(site.json("return-path --rotate --revoke").len(), 1);
    assert!(!is_believed(&site));
}

#[test]
fn a_return_path_needs_a_domain_and_remembers_the_services() {
    let site = Site::new();
    site.serve("").stop();
    assert!(site.error(&format!("return-path {ANN}")).contains("set `domains`"));
    site.serve("--domain bounces.example.com").stop();
    assert!(site.run(&format!("return-path {ANN}")).stdout.ends_with("-ann=example.org@bounces.example.com\n"));
}

#[test]
fn a_held_report_says_why_wherever_it_is_shown() {
    let (site, server) = Site::serving("");
    server.deliver(Dsn::new(ANN, HARD).header(FROM_OUTSIDE));
    let shown = ["show ann@example.org", "events --held", "events --json"].map(|line| site.run(line).stdout);
    for text in shown.into_iter().chain([server.log_text()]) {
        assert!(text.contains("it came through 192.0.2.7, which is outside trust.networks"), "{text}");
        assert!(text.contains("if 192.0.2.7 is your own, add it to trust.networks"), "{text}");
    }
}

#[test]
fn an_address_cannot_fake_a_field_of_the_plain_log() {
    let site = Site::new();
    let mut serve = site.command("serve --smtp 127.0.0.1:0").stderr(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(serve.stderr.take().unwrap()).lines().map(Result::unwrap);
    let address = log.find_map(|line| line.split_once("listening protocol=smtp on=")?.1.parse().ok()).unwrap();
    Conversation::greeted(address).delivers(&bounce("\"a outcome=held b\"@example.org"), "250");
    let line = log.find(|line| line.contains(" report ")).unwrap();
    serve.kill().and_then(|()| serve.wait()).unwrap();
    assert!(line.contains(r#" address="\"a outcome=held b\"@example.org" class=hard "#), "{line}");
}
