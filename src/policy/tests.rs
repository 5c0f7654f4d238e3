//! The decisions on one address, without a store.

use std::time::Duration;

use super::*;
use crate::model::{Evidence, FoundIn, Original, Reason, Verdict};

pub fn finding(reason: Reason) -> Finding {
    let (class, (status, diagnostic, rule, remote_server, link)) = (reason.class(), Default::default());
    let (forwarded_to, original, reporting_server, written_at, replayed, doubt, outside) = Default::default();
    let verdict = Verdict { class, reason, status, diagnostic, rule, remote_server, link };
    let (found_in, evidence) = (FoundIn::FinalRecipient, Evidence::Operator);
    Finding {
        verdict,
        found_in,
        forwarded_to,
        original,
        reporting_server,
        evidence,
        written_at,
        replayed,
        doubt,
        outside,
        sent_at: None,
        incident: None,
        scope: None,
    }
}

/// One address, and the day that the clock shows.
#[derive(Default)]
struct Subscriber {
    history: History,
    config: Config,
    day: u32,
    messages: u32,
}

impl Subscriber {
    fn now(&self) -> Time {
        Time::start_of_day(20_000 + self.day)
    }

    fn on(&mut self, day: u32) -> &mut Self {
        self.day = day;
        self
    }

    /// A report on a new message, which was written `age` ago.
    fn bounce_late(&mut self, reason: Reason, age: Duration) -> Vec<Effect> {
        self.messages += 1;
        let (name, now) = (Some(self.messages.to_string()), self.now());
        let original = Original { message_id: name.clone(), subject: name, ..Original::default() };
        let finding = Finding { original, written_at: now - age, ..finding(reason) };
        let address = &"ann@example.org".parse().unwrap();
        apply(Case { address, finding: &finding, config: &self.config, at: now, now, chance: 0.0 }, &mut self.history)
    }

    fn bounce(&mut self, reason: Reason) -> Option<Source> {
        self.bounce_late(reason, Duration::ZERO);
        self.source()
    }

    fn source(&self) -> Option<Source> {
        self.history.suppression_at(self.now()).map(|suppression| suppression.source)
    }

    fn state(&mut self, source: Source, days: Option<u32>) -> Option<Source> {
        let now = self.now();
        let until = days.map(|days| now + DAY * days);
        suppress(
            &mut self.history,
            Suppression { until, ..Suppression::stated(source, String::new(), now, None) },
            now,
        );
        self.source()
    }

    fn release(&mut self) {
        let now = self.now();
        release(&mut self.history, |_| true, now);
    }
}

#[test]
fn only_a_hard_bounce_or_a_complaint_suppresses_at_once_and_only_a_complaint_on_the_allow_list() {
    for reason in <Reason as strum::IntoEnumIterator>::iter() {
        assert_eq!(Subscriber::default().bounce(reason).is_some(), reason.class().suppresses(), "{reason}");
        let mut allowed =
            Subscriber { config: Config::parse("allow = ['example.org']").unwrap(), ..Subscriber::default() };
        assert_eq!(allowed.bounce(reason).is_some(), reason.class() == Class::Complaint, "{reason}");
    }
}

#[test]
fn a_hard_bounce_outlasts_any_temporary_suppression() {
    for source in [Source::SoftHistory, Source::Import, Source::Manual, Source::Complaint] {
        let mut ann = Subscriber::default();
        ann.state(source, Some(10));
        ann.bounce(Reason::NoSuchUser);
        assert_eq!(ann.state(source, Some(10)), Some(Source::Bounce));
        assert_eq!(ann.on(11).source(), Some(Source::Bounce));
    }
}

#[test]
fn a_stronger_cause_replaces_a_weaker_one() {
    let mut ann = Subscriber::default();
    assert_eq!(ann.bounce(Reason::NoSuchUser), Some(Source::Bounce));
    assert_eq!(ann.bounce(Reason::Abuse), Some(Source::Complaint));
    assert_eq!(ann.state(Source::Manual, None), Some(Source::Complaint));
}

#[test]
fn a_release_holds_against_older_reports_only() {
    let mut ann = Subscriber::default();
    ann.release();
    assert!(ann.on(1).bounce_late(Reason::NoSuchUser, DAY * 2).contains(&Effect::Spared(Why::OlderThanRelease)));
    assert_eq!(ann.bounce(Reason::NoSuchUser), Some(Source::Bounce));
}

#[test]
fn soft_failures_suppress_for_a_while_if_they_are_the_recipients_and_span_two_weeks() {
    for (reason, days, expected) in [
        (Reason::MailboxFull, [0, 7, 14], Some(Source::SoftHistory)),
        (Reason::MailboxFull, [0, 7, 13], None),
        (Reason::MailboxFull, [0, 14, 60], None),
        (Reason::Greylisted, [0, 7, 14], None),
    ] {
        let mut ann = Subscriber::default();
        assert_eq!(days.map(|day| ann.on(day).bounce(reason)), [None, None, expected], "{reason} {days:?}");
        assert_eq!(ann.on(days[2] + 30).source(), None);
    }
}

#[test]
fn what_a_wrong_clock_dated_blocks_nothing_later() {
    let mut ann = Subscriber::default();
    ann.on(365).release();
    ann.bounce(Reason::MailboxFull);
    assert_eq!([0, 7, 14].map(|day| ann.on(day).bounce(Reason::MailboxFull))[2], Some(Source::SoftHistory));
    assert_eq!(ann.bounce(Reason::NoSuchUser), Some(Source::Bounce));
}

#[test]
fn a_bounce_under_a_wrong_clock_erases_no_soft_failure() {
    let mut ann = Subscriber::default();
    assert_eq!([0, 7, 372, 14].map(|day| ann.on(day).bounce(Reason::MailboxFull))[3], Some(Source::SoftHistory));
}

#[test]
fn a_release_under_a_wrong_clock_spares_late_reports_only_once() {
    let mut ann = Subscriber::default();
    ann.on(365).release();
    [0, 5].into_iter().for_each(|day| _ = ann.on(day).bounce_late(Reason::NoSuchUser, DAY * 2));
    assert_eq!(ann.source(), Some(Source::Bounce));
}

#[test]
fn a_provisional_suppression_replaces_no_other() {
    for source in [Source::SoftHistory, Source::Import] {
        let mut ann = Subscriber::default();
        ann.state(source, Some(10));
        assert_eq!(ann.bounce(Reason::NoSuchDomain), Some(source));
        assert_eq!(ann.on(4).bounce(Reason::NoSuchDomain), Some(Source::Bounce));
    }
}

#[test]
fn a_domain_that_was_missing_once_long_ago_is_not_confirmed() {
    let mut ann = Subscriber::default();
    [0, 101].into_iter().for_each(|day| _ = ann.on(day).bounce(Reason::NoSuchDomain));
    assert_eq!([103, 104].map(|day| ann.on(day).source()), [Some(Source::Bounce), None]);
}

#[test]
fn no_run_of_reports_leaves_a_retry_waiting_for_a_suppressed_address() {
    let (mut random, reasons) = (fastrand::Rng::with_seed(11), <Reason as strum::IntoEnumIterator>::iter());
    for _ in 0..200 {
        let mut ann = Subscriber::default();
        for day in (0..100).step_by(random.usize(1..10)) {
            let is_suppressed = ann.on(day).bounce(random.choice(reasons.clone()).unwrap()).is_some();
            assert!(!is_suppressed || ann.history.waiting().next().is_none());
            if is_suppressed && random.bool() {
                ann.release();
            }
        }
    }
}
