//! Corrections that only a better reader brings about, so the earlier reading is made here by altering today's.

use std::net::Ipv4Addr;

use super::*;
use crate::admin::addresses::{Check, Status};
use crate::arrival::Envelope;
use crate::entry::Marker;
use crate::ingest::{self, Claim, Origin};
use crate::settings::Settings;
use crate::time::Clock;

const BOUNCE: &str = "From: MAILER-DAEMON@example.com\r\nContent-Type: multipart/report; boundary=b\r\n\r\n\
    --b\r\nContent-Type: message/delivery-status\r\n\r\nReporting-MTA: dns; example.com\r\n\r\n\
    Final-Recipient: rfc822; ann@example.org\r\nAction: failed\r\nStatus: 5.1.1\r\n\r\n--b--\r\n";

/// Receives the bounce from loopback as `misread` makes it, then reclassifies with loopback trusted.
fn corrected(config_then: &str, misread: impl FnOnce(&mut Claim)) -> (Vec<String>, [Status; 2]) {
    let folder = tempfile::tempdir().unwrap();
    let settings = Settings::load(None, Some(folder.path().into()), Clock::System).unwrap();
    settings.create_store().unwrap();
    let mut service = settings.open().unwrap();
    service.config = Config::parse(config_then).unwrap();
    let origin = Origin::Network(Envelope { peer: Ipv4Addr::LOCALHOST.into(), recipients: Vec::new() });
    let mut message = ingest::examine(&service, BOUNCE.as_bytes(), &origin, service.now()).unwrap();
    message.claims[0].marker = Marker([0; 20]);
    misread(&mut message.claims[0]);
    ingest::commit(&service, vec![message]).unwrap();

    service.config = Config::default();
    let operator = Operator { by: "test".into(), note: None };
    let run = || Reclassify { apply: true, operator: operator.clone(), paging: Paging::default() }.run(&service);
    let in_words = |reread| match reread {
        Reread::Changed(change) => format!("{} {}", change.address, change.outcome),
        Reread::Damaged(id) => panic!("event {id} is damaged"),
    };
    let changes = run().unwrap().items.into_iter().map(in_words).collect();
    assert!(run().unwrap().items.is_empty());
    let status = |address: &str| Check(vec![address.parse().unwrap()]).run(&service).unwrap()[0].status;
    (changes, ["ann@example.org", "bob@example.org"].map(status))
}

#[test]
fn mail_that_reported_on_nobody_is_picked_up_with_the_trust_it_had() {
    let (changes, [ann, _]) = corrected("", |claim| claim.about = None);
    assert_eq!((changes, ann), (vec!["ann@example.org suppressed".into()], Status::Suppressed));
    let (changes, [ann, _]) = corrected("trust.networks = []", |claim| claim.about = None);
    assert_eq!((changes, ann), (vec!["ann@example.org held".into()], Status::Ok));
}

#[test]
fn a_report_on_the_wrong_person_moves_to_the_right_one() {
    let as_bobs = |claim: &mut Claim| claim.about.as_mut().unwrap().0 = "bob@example.org".parse().unwrap();
    let (changes, statuses) = corrected("", as_bobs);
    assert_eq!(changes, ["ann@example.org suppressed", "bob@example.org released"]);
    assert_eq!(statuses, [Status::Suppressed, Status::Ok]);
    let (changes, _) = corrected("trust.networks = []", as_bobs);
    assert_eq!(changes, ["ann@example.org held", "bob@example.org recorded"]);
}
