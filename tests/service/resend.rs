//! Retries that bouncebox sends itself, from the milter's copies.

use std::fs;

use crate::milter::{SENDER, serving};
use crate::support::dsn::{Dsn, FULL};
use crate::support::mail_server::MailServer;
use crate::support::milter::{Milter, letter};
use crate::support::site::{Server, Site, wait_until};

const ANN: &str = "ann@example.org";
const BOB: &str = "bob@example.org";
const ID: &str = "1@example.com";
const WHEN_DUE: &str = "2026-01-15T13:00:00Z";

/// A message to Ann and Bob has gone out, and the service has stopped.
pub fn sent(relay: &MailServer, settings: &str) -> Site {
    let (site, server) = serving(&format!("[resend]\nrelay = 'localhost:{}'\n{settings}", relay.address.port()));
    Milter::local(&server).send(SENDER, &["Ann@example.org", BOB], &letter("shop@example.com", ID));
    server.stop();
    site
}

pub fn full(address: &str) -> Dsn {
    Dsn::new(address, FULL).message_id(ID)
}

/// Runs the service until no retry is waiting, and returns what became of them.
fn fates(site: &mut Site) -> Vec<String> {
    let server = site.at(WHEN_DUE).serve("");
    wait_until(|| site.with_real_clock().json("retries").is_empty());
    server.stop();
    let mut fates = site.rows("events --after 3 --type retry.sent,retry.due,retry.dead", "address type resent");
    fates.sort();
    fates
}

fn copies_on_disk(site: &Site) -> Vec<u8> {
    let files = fs::read_dir(site.path("data/store/messages")).unwrap().map(|file| file.unwrap().path());
    let copies = files.filter(|path| path.to_str().unwrap().contains("copies"));
    copies.flat_map(|path| fs::read(path).unwrap()).filter(|&byte| byte != 0).collect()
}

#[test]
fn the_copy_goes_to_the_failed_recipient_alone_and_anything_else_to_the_application() {
    let relay = MailServer::start();
    let mut site = sent(&relay, "");
    site.receive(full(ANN).and("not-a-recipient@example.org", FULL));
    site.receive(Dsn::new(BOB, FULL).message_id("never-sent@example.com"));
    assert_eq!(
        fates(&mut site),
        [
            "ann@example.org retry.sent true",
            "bob@example.org retry.due false",
            "not-a-recipient@example.org retry.due false"
        ]
    );
    let [taken] = relay.taken(1).try_into().unwrap();
    assert_eq!((taken.text, taken.recipients), (letter("shop@example.com", ID), vec!["Ann@example.org".into()]));
    assert_eq!([taken.sender], *site.rows(&format!("return-path {ANN}"), "return_path"));
}

#[test]
fn an_alias_is_not_sent_to_again_for_one_of_its_members() {
    let mut site = sent(&MailServer::start(), "");
    let original = format!("Original-Recipient: rfc822; {ANN}\r\nFinal-");
    site.receive(full("member@example.net").to_string().replace("Final-", &original));
    assert_eq!(fates(&mut site), ["ann@example.org retry.due false"]);
}

#[test]
fn a_relay_outage_delays_and_loses_nothing_and_a_suppression_meanwhile_counts() {
    let relay = MailServer::start();
    relay.answers(|command| command.is_empty().then_some("421 Down"));
    let mut site = sent(&relay, "");
    site.receive(full(ANN).and(BOB, FULL));
    let server = site.at(WHEN_DUE).serve("");
    wait_until(|| !server.logged("the relay is failing, and retries wait for it").is_empty());
    server.stop();
    let server = site.at("2026-01-15T13:15:00Z").serve("");
    wait_until(|| server.logged("alert").iter().any(|line| line["topic"] == "resend-stalled"));
    assert_eq!(site.with_real_clock().status(ANN), "retrying");
    drop(server);

    site.at("2026-01-18").json("suppress bob@example.org --scope account");
    relay.answers(|_| None);
    let _server = site.serve("");
    wait_until(|| site.with_real_clock().json("retries").is_empty());
    assert_eq!(relay.taken(1).iter().map(|taken| taken.recipients.concat()).collect::<Vec<_>>(), ["Ann@example.org"]);
}

#[test]
fn a_deferred_copy_holds_up_no_other_and_a_refused_one_can_be_revived() {
    let relay = MailServer::start();
    let mut site = sent(&relay, "");
    let mut deferrals = 0..1;
    relay.answers(move |command| match command {
        "RCPT TO:<Ann@example.org>" => deferrals.next().map(|_| "451 Later"),
        _ => command.contains(BOB).then_some("554 Relay access denied"),
    });
    site.receive(full(ANN).and(BOB, FULL));
    assert_eq!(fates(&mut site), ["ann@example.org retry.sent true", "bob@example.org retry.dead null"]);
    relay.answers(|_| None);
    assert_eq!(site.rows("retries --dead --reason mailbox-full", "why"), ["relay-refused"]);
    site.json("retries --revive --reason mailbox-full");
    fates(&mut site);
    assert_eq!(relay.taken(2)[1].recipients, [BOB]);
}

#[test]
fn the_login_goes_only_to_a_relay_whose_certificate_is_good() {
    let relay = MailServer::start();
    let mut site = sent(&relay, "tls = 'starttls'\nusername = 'shop'\npassword = 'hush'");
    site.receive(full(ANN));
    let server = site.at(WHEN_DUE).serve("");
    wait_until(|| !server.logged("the relay is failing, and retries wait for it").is_empty());
    assert!(
        server.log_text().contains("certificate") && !server.log_text().contains("hush") && relay.taken(0).is_empty()
    );
    server.stop();

    let trusted = site.write("relay.pem", &relay.certificate);
    let _server = Server::start(site.command("serve --json --smtp 127.0.0.1:0").env("SSL_CERT_FILE", trusted));
    let taken = &relay.taken(1)[0];
    assert_eq!((taken.was_encrypted, taken.login.as_deref()), (true, Some("AUTH PLAIN AHNob3AAaHVzaA==")));
}

#[test]
fn a_retry_that_passes_the_milter_is_neither_counted_nor_kept_again() {
    let site = sent(&MailServer::start(), "");
    let (before, server) = (copies_on_disk(&site), site.serve("--milter 127.0.0.1:0"));
    Milter::local(&server).send(SENDER, &[ANN], &letter("shop@example.com", ID));
    server.stop();
    assert_eq!((site.json("stats")[0]["sent"].as_u64(), copies_on_disk(&site)), (Some(2), before));
}

#[test]
fn a_newer_message_under_the_same_id_takes_the_older_ones_place() {
    let relay = MailServer::start();
    let mut site = sent(&relay, "");
    let (server, newer) =
        (site.serve("--milter 127.0.0.1:0"), letter("shop@example.com", ID) + "Your new code is 2.\r\n");
    Milter::local(&server).send(SENDER, &[ANN], &newer);
    server.stop();
    site.receive(full(ANN));
    fates(&mut site);
    assert_eq!(relay.taken(1)[0].text, newer);
    site.json(&format!("forget {ANN}"));
    assert!(copies_on_disk(&site).is_empty());
}

#[test]
fn no_copy_is_kept_past_a_limit_or_against_a_scopes_wish() {
    let relay = MailServer::start();
    for settings in [
        "max_size = '50B'",
        "max_disk = '50B'",
        "[[scope]]\nname = 'secret'\nsenders = ['shop@example.com']\nkeep_copies = false",
    ] {
        let mut site = sent(&relay, settings);
        site.receive(full(ANN));
        assert_eq!((fates(&mut site), copies_on_disk(&site)), (vec!["ann@example.org retry.due false".into()], vec![]));
    }
    let (site, server) = serving("");
    Milter::local(&server).send(SENDER, &[ANN], &letter("shop@example.com", ID));
    server.stop();
    assert!(copies_on_disk(&site).is_empty());
}

#[test]
fn the_oldest_copies_make_room_and_all_go_with_their_age_or_with_forget() {
    let relay = MailServer::start();
    let mut site = sent(&relay, "max_disk = '250B'");
    let server = site.at("2026-01-15T09:00:00Z").serve("--milter 127.0.0.1:0");
    let replies = Milter::local(&server).send("shop@example.com", &[BOB], "From: shop@example.com\r\n\r\nNo id.\r\n");
    server.stop();
    let added_id = replies[0].strip_prefix("hMessage-ID <").unwrap().trim_end_matches('>');
    site.at("2026-01-15T08:00:00Z").receive(full(ANN));
    site.receive(full(BOB).message_id(added_id));
    assert_eq!(fates(&mut site), ["ann@example.org retry.due false", "bob@example.org retry.sent true"]);
    for (time, is_kept) in [("2026-01-22T09:00:00Z", true), ("2026-01-22T10:00:00Z", false)] {
        site.at(time).receive(Dsn::new("other@example.org", FULL));
        assert_eq!(!copies_on_disk(&site).is_empty(), is_kept);
    }

    let site = sent(&relay, "");
    assert_eq!((site.rows(&format!("forget {ANN}"), "changed"), copies_on_disk(&site)), (vec!["true".into()], vec![]));
}
