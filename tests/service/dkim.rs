//! DKIM as evidence, for reports from strangers. The signer is written here, apart from the library that verifies.

use data_encoding::BASE64;
use mail_auth::hickory_resolver::proto::op::ResponseCode;
use rcgen::{KeyPair, PKCS_ED25519, SigningKey};
use sha2::{Digest, Sha256};

use crate::support::conversation::bounce_returning;
use crate::support::resolver::{Answer, Resolver};
use crate::support::site::{Server, Site};

const DAY: i64 = 24 * 60 * 60;
const OURS: &str = "domains = ['bounces.example.com']";

struct Signer(KeyPair);

impl Signer {
    fn new() -> Self {
        Self(KeyPair::generate_for(&PKCS_ED25519).unwrap())
    }

    fn record(&self) -> String {
        format!("v=DKIM1; k=ed25519; p={}", BASE64.encode(self.0.public_key_raw()))
    }

    /// RFC 8463, relaxed. Each of `headers` is signed; the hash is of a body that no test returns.
    fn sign(&self, tags: &str, headers: &[(&str, &str)]) -> String {
        let names = headers.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(":");
        let body_hash = BASE64.encode(&Sha256::digest("The body.\r\n"));
        let tags = format!("v=1; a=ed25519-sha256; c=relaxed/relaxed; s=mail; {tags}; h={names}; bh={body_hash}; b=");
        let relaxed: String =
            headers.iter().map(|(name, value)| format!("{}:{value}\r\n", name.to_lowercase())).collect();
        let signature = self.0.sign(&Sha256::digest(format!("{relaxed}dkim-signature:{tags}"))).unwrap();
        let written: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        format!("DKIM-Signature: {}{}\r\n{written}", tags.replace("; ", ";\r\n\t"), BASE64.encode(&signature))
    }

    fn mail(&self, tags: &str, to: &str) -> String {
        self.sign(tags, &[("From", "shop@example.com"), ("To", to), ("Subject", "Invoice")])
    }
}

fn in_days(days: i64) -> i64 {
    chrono::Utc::now().timestamp() + days * DAY
}

fn fresh(domain: &str) -> String {
    format!("d={domain}; t={}", in_days(0))
}

/// A service to which every client is a stranger, and a resolver that publishes the signer's key under any name.
fn start(settings: &str) -> (Site, Server, Resolver, Signer) {
    let signer = Signer::new();
    let resolver = Resolver::start(Answer::Text(signer.record()));
    let config = format!("trust.networks = []\ndkim.resolver = '{}'\n{settings}", resolver.address);
    let (site, server) = Site::serving(&config);
    (site, server, resolver, signer)
}

#[track_caller]
fn report(server: &Server, address: &str, returned: &str, expected: &str) {
    server.smtp().delivers(&bounce_returning(address, returned), expected);
}

#[test]
fn a_fresh_signature_covers_its_only_addressee() {
    let (site, server, resolver, signer) = start(OURS);
    let mail = |to| signer.mail(&fresh("example.com"), to);
    report(&server, "a@example.net", &format!("{}\r\nThe bo", mail("Accounts <A@example.net>")), "250");
    report(&server, "b@example.net", &mail("team: b@example.net;").replace("\r\n", "\n"), "250");
    report(&server, "c@example.net", &format!("Received: by mx.example.net\r\n{}", mail("c@example.net")), "250");
    report(&server, "bcc@example.net", &mail("c@example.net"), "250");
    assert_eq!(site.suppressed(), ["a@example.net", "b@example.net", "c@example.net"]);
    assert_eq!(resolver.queries(), ["mail._domainkey.example.com."], "the key is cached");
}

#[test]
fn a_signature_over_several_addresses_is_evidence_for_none() {
    let (site, server, _resolver, signer) = start(OURS);
    let (tags, from) = (fresh("example.com"), ("From", "shop@example.com"));
    let with_cc = signer.sign(&tags, &[from, ("To", "a@example.net"), ("Cc", "b@example.net")]);
    for headers in [with_cc, signer.mail(&tags, "a@example.net, b@example.net")] {
        ["a@example.net", "b@example.net"].iter().for_each(|address| report(&server, address, &headers, "250"));
    }
    let reasons = site.rows("events --held", "held_because");
    assert!(reasons.len() == 4 && reasons.iter().all(|why| why.contains("covers several To and Cc")), "{reasons:?}");
}

#[test]
fn only_a_signed_message_id_is_passed_on() {
    let (site, server, _resolver, signer) = start(OURS);
    let (tags, to) = (fresh("example.com"), ("To", "a@example.net"));
    let signed = signer.sign(&tags, &[("From", "shop@example.com"), to, ("Message-ID", "<real@example.com>")]);
    for headers in [signed, signer.mail(&tags, to.1)] {
        report(&server, to.1, &format!("Message-ID: <other@example.com>\r\n{headers}"), "250");
    }
    assert_eq!(site.rows("events --type report.hard", "message_id"), ["real@example.com", "null"]);
}

#[test]
fn a_signature_goes_stale() {
    let (site, server, _resolver, signer) = start(OURS);
    let dated = |days, to| {
        let date = chrono::DateTime::from_timestamp(in_days(days), 0).unwrap().to_rfc2822();
        signer.sign("d=example.com", &[("From", "shop@example.com"), ("To", to), ("Date", &date)])
    };
    for (address, days) in [("fresh-date@example.net", -9), ("stale-date@example.net", -11)] {
        report(&server, address, &dated(days, address), "250");
    }
    for (address, tags) in [
        ("fresh@example.net", format!("t={}; x={}", in_days(-9), in_days(1))),
        ("stale@example.net", format!("t={}", in_days(-11))),
        ("expired@example.net", format!("t={}; x={}", in_days(-2), in_days(-1))),
        ("future@example.net", format!("t={}", in_days(2))),
        ("undated@example.net", "q=dns/txt".into()),
    ] {
        let unsigned_date = format!("Date: {}\r\n", chrono::Utc::now().to_rfc2822());
        report(&server, address, &(signer.mail(&format!("d=example.com; {tags}"), address) + &unsigned_date), "250");
    }
    assert_eq!(site.suppressed(), ["expired@example.net", "fresh-date@example.net", "fresh@example.net"]);
}

#[test]
fn a_forger_cannot_turn_mail_that_we_sent_against_another_address() {
    let (site, server, _resolver, signer) = start(OURS);
    let tags = fresh("example.com");
    let received = signer.mail(&tags, "xgood@example.net");
    for forged in [
        received.replace("xgood@", "good@"),
        received.replace("xgood@", "x\rgood@"),
        received.replace("xgood@", "x \x0cgood@"),
        format!("To: good@example.net\r\n{received}"),
        format!("{received}To: good@example.net\r\n"),
        format!("{received}Cc: good@example.net\r\n"),
        signer.sign(&tags, &[("From", "shop@example.com")]) + "To: good@example.net\r\n",
        signer.sign(&tags, &[("To", "good@example.net")]) + "From: shop@example.com\r\n",
        signer.mail(&tags, "\"good@example.net\" <xgood@example.net>"),
        signer.mail(&tags, "good@example.net <xgood@example.net>"),
        signer.mail(&tags, "=?utf-8?q?=3Cgood=40example.net=3E=2C?= <xgood@example.net>"),
        Signer::new().mail(&tags, "good@example.net"),
    ] {
        report(&server, "good@example.net", &forged, "250");
        assert_eq!(site.suppressed(), [""; 0], "{forged:?}");
    }
    report(&server, "xgood@example.net", &received, "250");
    assert_eq!(site.suppressed(), ["xgood@example.net"]);
}

#[test]
fn only_our_domains_count_and_no_other_is_looked_up() {
    let aligned = "domains = ['bounces.example.com', 'bounces.example.co.uk']";
    let listed = "domains = ['bounces.example.com']\ntrust.dkim_domains = ['example.org']";
    for (settings, ours, others) in [
        (
            aligned,
            "news.example.com",
            &["notexample.com", "example.com.example.net", "co.uk", "com", "exämple.com"][..],
        ),
        (listed, "example.org", &["example.com", "sub.example.org"]),
    ] {
        let (site, server, resolver, signer) = start(settings);
        for domain in others {
            report(&server, "good@example.net", &signer.mail(&fresh(domain), "good@example.net"), "250");
        }
        report(&server, "gone@example.net", &signer.mail(&fresh(ours), "gone@example.net"), "250");
        assert_eq!(site.suppressed(), ["gone@example.net"]);
        assert_eq!(resolver.queries(), [format!("mail._domainkey.{ours}.")]);
    }
}

#[test]
fn a_dns_failure_defers_the_report_until_dns_is_back() {
    let (site, server, resolver, signer) = start(&format!("{OURS}\ndkim.timeout = '2s'"));
    let headers = signer.mail(&fresh("example.com"), "gone@example.net");
    for failure in [Answer::Code(ResponseCode::ServFail), Answer::Code(ResponseCode::Refused), Answer::Silence] {
        resolver.answer_with(failure);
        report(&server, "gone@example.net", &headers, "451 4.3.0");
    }
    resolver.answer_with(Answer::Text(signer.record()));
    report(&server, "gone@example.net", &headers, "250");
    assert_eq!(site.suppressed(), ["gone@example.net"]);
}

#[test]
fn a_missing_or_revoked_key_holds_the_report() {
    let (site, server, resolver, signer) = start(OURS);
    for (domain, answer) in [
        ("missing.example.com", Answer::Code(ResponseCode::NXDomain)),
        ("empty.example.com", Answer::Code(ResponseCode::NoError)),
        ("revoked.example.com", Answer::Text("v=DKIM1; k=ed25519; p=".into())),
    ] {
        resolver.answer_with(answer);
        report(&server, "gone@example.net", &signer.mail(&fresh(domain), "gone@example.net"), "250");
    }
    assert_eq!(site.suppressed(), [""; 0]);
}

#[test]
fn a_configured_key_needs_no_dns() {
    let signer = Signer::new();
    let key = |record: &str| format!("{OURS}\ndkim.keys.'mail._domainkey.example.com' = '{record}'");
    let (site, server, resolver, _) = start(&key(&signer.record()));
    report(&server, "gone@example.net", &signer.mail(&fresh("example.com"), "gone@example.net"), "250");
    assert_eq!(site.suppressed(), ["gone@example.net"]);
    assert_eq!(resolver.queries(), [""; 0]);
    assert!(Site::with_config(&key("secret")).error("serve --smtp 127.0.0.1:0").contains("not a key record"));
}

#[test]
fn a_heap_of_signatures_causes_few_queries() {
    let (_site, server, resolver, _) = start(OURS);
    let forger = Signer::new();
    let heap: String = (0..30).map(|n| forger.mail(&fresh(&format!("{n}.example.com")), "good@example.net")).collect();
    report(&server, "good@example.net", &heap, "250");
    assert_eq!(resolver.queries().len(), 4);
}
