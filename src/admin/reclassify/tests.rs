//! Corrections that only a better reader brings about, so the earlier reading is made here by altering today's.

use std::net::Ipv4Addr;

use super::*;
use crate::admin::{Check, Status};
use crate::ingest::{self, Claim, Origin};
use crate::model::{Envelope, Marker};

const BOUNCE: &str = "From: MAILER-DAEMON@example.com\r\nContent-Type: multipart/report; boundary=b\r\n\r\n\
    --b\r\nContent-Type: message/delivery-status\r\n\r\nReporting-MTA: dns; example.com\r\n\r\n\
    Final-Recipient: rfc822; ann@example.org\r\nAction: failed\r\nStatus: 5.1.1\r\n\r\n--b--\r\n";

/// Receives the bounce from loopback as `misread` makes it, then reclassifies with loopback trusted.
fn corrected(config_then: &str, misread: impl FnOnce(&mut Claim)) -> (Vec<String>, [Status; 2]) {
    let (_folder, mut app) = App::temporary();
    app.config = Config::parse(config_then).unwrap();
    let origin = Origin::Network(Envelope { peer: Ipv4Addr::LOCALHOST.into(), recipients: Vec::new() });
    let mut message = ingest::examine(&app, BOUNCE.as_bytes(), &origin, app.now()).unwrap();
    message.claims[0].marker = Marker([0; 20]);
    misread(&mut message.claims[0]);
    ingest::commit(&app, vec![message]).unwrap();

    app.config = Config::default();
    let operator = Operator { by: "test".into(), note: None };
    let run = || Reclassify { apply: true, operator: operator.clone(), paging: Paging::default() }.run(&app);
    let in_words = |reread| match reread {
        Reread::Changed(change) => format!("{} {}", change.address, change.outcome),
        Reread::Damaged(id) => panic!("event {id} is damaged"),
    };
    let changes = run().unwrap().items.into_iter().map(in_words).collect();
    assert!(run().unwrap().items.is_empty());
    let status = |address: &str| Check(vec![address.parse().unwrap()]).run(&app).unwrap()[0].status;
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
