//! Gives one delivery its verdict.
//!
//! A report offers several texts. They are tried nearest to the cause first: the refusing server's reply, the notice's
//! words about the recipient, the `Status` field, the rest of the notice, the subject. The first to give a cause
//! decides. Reporting servers invent causes. So if a reply is quoted, or may have been cut off, only that reply can
//! make an address `hard`.

use std::cell::LazyCell;

use super::rules::{Rule, RuleInput, Rules};
use crate::model::{Class, Reason, Status, Verdict, refusal_codes, text};
use crate::parse::cues::{Cue, Section};
use crate::parse::notice::reply::{self, Stage};
use crate::parse::{Action, Delivery, Ending, Parsed};
use crate::phrase::{Word, words};

const LONGEST_DIAGNOSTIC: usize = 1000;

/// The rule that decided, and the text that it decided on.
struct Decision<'a> {
    rule: &'a Rule,
    text: &'a str,
}

/// Where a text stands in the report.
#[derive(Clone, Copy, PartialEq)]
enum TextSource {
    Reply,
    Passage,
    StatusField,
    Notice,
    Subject,
}

pub fn judge(rules: &Rules, delivery: &Delivery, parsed: &Parsed) -> Verdict {
    let failed = FailedDelivery::new(delivery, parsed);
    let verdict = |class, reason, rule: &str, text: &str| Verdict {
        class,
        reason,
        status: failed.status().map(|status| status.to_string()),
        diagnostic: text::one_line(text, LONGEST_DIAGNOSTIC),
        rule: rule.to_owned(),
        remote_server: delivery.remote_server.clone().or_else(|| reply::remote_server(&delivery.passage)),
    };
    match delivery.action {
        Some(Action::Complained(reason)) => return verdict(Class::Complaint, reason, "feedback", &delivery.diagnostic),
        Some(Action::Delivered) => {
            return verdict(Class::Delivered, Reason::Delivered, "success-notice", &delivery.diagnostic);
        }
        _ => {}
    }
    let (decision, has_expired) = failed.decide(rules);
    let is_temporary = has_expired || failed.is_temporary(decision.as_ref().is_some_and(|found| found.rule.permanent));
    let (reason, rule, text) = match decision {
        Some(Decision { rule, text }) => (rule.reason, rule.id.as_str(), text),
        None => (Reason::Unknown, "no-rule", failed.nearest_text()),
    };
    match delivery.action {
        Some(Action::Delayed) => verdict(Class::Delayed, reason, rule, text),
        _ if (is_temporary && reason == Reason::Unknown) || (reason == Reason::Expired && failed.quotes_deferral()) => {
            verdict(Class::Soft, Reason::TemporaryFailure, rule, text)
        }
        _ if is_temporary => verdict(Class::Soft, reason, rule, text),
        _ => verdict(reason.class(), reason, rule, text),
    }
}

/// The verdict on a report that quotes only this reply.
pub fn judge_reply(rules: &Rules, reply: &str) -> Verdict {
    judge(rules, &Delivery { diagnostic: reply.to_owned(), ..Delivery::default() }, &Parsed::default())
}

struct FailedDelivery<'a> {
    delivery: &'a Delivery,
    parsed: &'a Parsed,
    /// The `Diagnostic-Code` field, or else the reply that the notice quotes.
    reply: &'a str,
    /// The innermost reply code.
    code: Option<u16>,
    reply_status: Option<Status>,
}

impl<'a> FailedDelivery<'a> {
    fn new(delivery: &'a Delivery, parsed: &'a Parsed) -> Self {
        let shared = if parsed.deliveries.len() == 1 { parsed.shared_text.as_str() } else { "" };
        let reply = reply::quoted(&delivery.diagnostic)
            .or(Some(delivery.diagnostic.as_str()).filter(|diagnostic| reply::has_words(diagnostic)))
            .or_else(|| reply::quoted(&delivery.passage))
            .or_else(|| reply::quoted(shared))
            .unwrap_or(&delivery.diagnostic);
        let code = refusal_codes(reply).last().map(|(_, code)| code);
        Self { delivery, parsed, reply, code, reply_status: Status::innermost(reply) }
    }

    fn status(&self) -> Option<Status> {
        let in_words = || Status::innermost(self.nearest_text());
        self.reply_status.filter(|status| !status.is_generic()).or(self.delivery.status).or_else(in_words)
    }

    fn nearest_text(&self) -> &'a str {
        let texts = [self.reply, &self.delivery.passage, &self.parsed.shared_text];
        texts.into_iter().find(|text| !text.trim().is_empty()).unwrap_or_default()
    }

    /// Any 4xx of the refusing server counts. The reporting server's counts only where that one gave no code.
    fn is_temporary(&self, rule_is_permanent: bool) -> bool {
        match (self.code, self.reply_status) {
            (None, None) => !rule_is_permanent && self.status().is_some_and(Status::is_temporary),
            (code, status) => code.is_some_and(|code| code < 500) || status.is_some_and(Status::is_temporary),
        }
    }

    /// A server that answered 4xx was reachable and may have been greylisting, so the expiry is not the recipient's.
    fn quotes_deferral(&self) -> bool {
        let is_expiry = |status: Status| (status.subject, status.detail) == (4, 7);
        self.code.is_some_and(|code| code < 500) && !self.reply_status.is_some_and(is_expiry)
    }

    /// The deciding rule, and whether the reporting server gave up after retrying, which it does only on a deferral.
    fn decide(&self, rules: &'a Rules) -> (Option<Decision<'a>>, bool) {
        let Self { delivery, parsed, reply, .. } = *self;
        let stage = LazyCell::new(|| self.stage());
        // Sendmail's "Service unavailable" is its own word for any failure, and no reply.
        let quotes_reply =
            self.code.is_some() && reply::has_words(reply) && !reply.ends_with("... Service unavailable");
        let texts = [
            (TextSource::Reply, reply),
            (TextSource::Passage, if reply.len() == delivery.diagnostic.len() { "" } else { &delivery.diagnostic }),
            (TextSource::Passage, &delivery.passage),
            (TextSource::StatusField, ""),
            (TextSource::Notice, &parsed.shared_text),
            (TextSource::Subject, if parsed.deliveries.len() == 1 { &parsed.subject_cause } else { "" }),
        ];
        let (mut weak, mut has_expired) = (None, false);
        for (source, text) in texts {
            let status = match source {
                TextSource::Reply => self.reply_status,
                TextSource::StatusField => delivery.status,
                _ => Status::innermost(text).filter(|_| !quotes_reply),
            };
            if text.is_empty() && status.is_none() {
                continue;
            }
            // The rest of the notice is boilerplate beside a reply that says anything at all.
            if matches!(source, TextSource::Notice | TextSource::Subject) && quotes_reply && weak.is_some() {
                break;
            }
            let (row, lists_causes) = statements(text);
            let may_suppress = !lists_causes
                && match (source, parsed.ending) {
                    (TextSource::Reply, _) => true,
                    (_, Ending::CutShort) | (TextSource::Subject, Ending::Open) => false,
                    _ => !quotes_reply && !has_bullets(text),
                };
            let (candidates, input) = (rules.candidates(&row), RuleInput { text, status, stage: &|| *stage });
            has_expired |= candidates.iter().any(|rule| rule.reason == Reason::Expired && rule.holds(&input));
            let text = if text.is_empty() { self.nearest_text() } else { text };
            match candidates
                .iter()
                .find(|rule| (may_suppress || !rule.reason.class().suppresses()) && rule.holds(&input))
            {
                Some(&rule) if rule.weak => weak = weak.or(Some(Decision { rule, text })),
                Some(&rule) => return (Some(Decision { rule, text }), has_expired),
                None => {}
            }
        }
        (weak, has_expired)
    }

    fn stage(&self) -> Option<Stage> {
        if self.is_about_sender() {
            return Some(Stage::BeforeRecipient);
        }
        let shared = self.parsed.shared_text.as_str();
        let holds_reply =
            self.parsed.deliveries.len() == 1 && self.code.is_some() && self.delivery.diagnostic.is_empty();
        let texts = [
            self.delivery.passage.as_str(),
            &self.delivery.diagnostic,
            if holds_reply || shared.contains(">>>") { shared } else { "" },
        ];
        texts.into_iter().find_map(reply::stage)
    }

    /// Servers that check the sender late answer `RCPT TO` with "does not exist", naming the sender or its domain.
    fn is_about_sender(&self) -> bool {
        let report = &self.parsed.report;
        let recipients = self.delivery.recipient.iter().map(|(address, _)| address).chain(&self.delivery.forwarded_to);
        let senders = report.original.sender.iter().chain(&report.provenance.return_paths);
        let (mut names_sender, mut names_recipient) = (false, false);
        for name in text::dotted_names(self.reply).take(20) {
            let is = |address: &str| {
                address.eq_ignore_ascii_case(name)
                    || address.rsplit('@').next().is_some_and(|domain| domain.eq_ignore_ascii_case(name))
            };
            names_sender |= senders.clone().any(|sender| is(sender));
            names_recipient |= recipients.clone().any(|recipient| is(recipient.as_str()));
        }
        names_sender && !names_recipient
    }
}

/// The words without advice and speculation, and whether they include a list of possible causes.
fn statements(text: &str) -> (Vec<Word>, bool) {
    let mut row = words(text);
    let (mut hedges, mut lists_causes) = (Vec::new(), false);
    Section::Cause.find(&row, |cue, start| match cue {
        Cue::Hedge => hedges.push(start),
        _ => lists_causes = true,
    });
    let (mut index, mut is_hedged) = (0, false);
    row.retain(|&word| {
        is_hedged = word != Word::STOP && (is_hedged || hedges.binary_search(&index).is_ok());
        index += 1;
        !is_hedged || word == Word::LINK
    });
    (row, lists_causes)
}

/// In any language, a list in a notice is one of things that may have gone wrong.
fn has_bullets(text: &str) -> bool {
    let is_bullet =
        |line: &&str| ["* ", "- ", "• ", "・", "1. ", "2. ", "1) ", "2) "].iter().any(|mark| line.starts_with(mark));
    text.lines().map(str::trim_start).filter(is_bullet).filter(|line| !line.contains('@')).count() >= 2
}
