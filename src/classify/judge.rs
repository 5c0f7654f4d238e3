//! Gives one delivery its verdict.
//!
//! A report offers several texts. They are heard nearest to the cause first: the refusing server's reply, the notice's
//! words about the recipient, the `Status` field, the rest of the notice, the subject. The first to give a cause
//! decides. Reporting servers invent causes, so once a reply is quoted nothing else may suppress; nor may it
//! when the reply could have been cut off.

use std::cell::LazyCell;

use super::rules::{Evidence, Rule, Rules};
use crate::parse::cues::{Cue, Place};
use crate::parse::reply::{self, Stage};
use crate::parse::words::{Word, words};
use crate::parse::{Action, Delivery, Ending, Parsed, text};
use crate::report::{Class, Reason, Verdict};
use crate::status::{Status, refusal_codes};

const LONGEST_DIAGNOSTIC: usize = 1000;

/// The rule that decided, and the text that it decided on.
struct Finding<'a> {
    rule: &'a Rule,
    text: &'a str,
}

/// Where a text stands in the report.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    Reply,
    Passage,
    StatusField,
    Notice,
    Subject,
}

pub fn judge(rules: &Rules, delivery: &Delivery, parsed: &Parsed) -> Verdict {
    let case = Case::new(delivery, parsed);
    let verdict = |class, reason, rule: &str, text: &str| Verdict {
        class,
        reason,
        status: case.status().map(|status| status.to_string()),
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
    let (finding, has_expired) = case.hear(rules);
    let is_temporary = has_expired || case.is_temporary(finding.as_ref().is_some_and(|found| found.rule.permanent));
    let (reason, rule, text) = match finding {
        Some(Finding { rule, text }) => (rule.reason, rule.id.as_str(), text),
        None => (Reason::Unknown, "no-rule", case.nearest_text()),
    };
    match delivery.action {
        Some(Action::Delayed) => verdict(Class::Delayed, reason, rule, text),
        _ if (is_temporary && reason == Reason::Unknown) || (reason == Reason::Expired && case.quotes_deferral()) => {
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

struct Case<'a> {
    delivery: &'a Delivery,
    parsed: &'a Parsed,
    /// The `Diagnostic-Code` field, or else the reply that the notice quotes.
    reply: &'a str,
    /// The innermost reply code.
    code: Option<u16>,
    reply_status: Option<Status>,
}

impl<'a> Case<'a> {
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
    fn hear(&self, rules: &'a Rules) -> (Option<Finding<'a>>, bool) {
        let Self { delivery, parsed, reply, .. } = *self;
        let stage = LazyCell::new(|| self.stage());
        // Sendmail's "Service unavailable" is its own word for any failure, and no reply.
        let quotes_reply =
            self.code.is_some() && reply::has_words(reply) && !reply.ends_with("... Service unavailable");
        let texts = [
            (Source::Reply, reply),
            (Source::Passage, if reply.len() == delivery.diagnostic.len() { "" } else { &delivery.diagnostic }),
            (Source::Passage, &delivery.passage),
            (Source::StatusField, ""),
            (Source::Notice, &parsed.shared_text),
            (Source::Subject, if parsed.deliveries.len() == 1 { &parsed.subject_cause } else { "" }),
        ];
        let (mut weak, mut has_expired) = (None, false);
        for (source, text) in texts {
            let status = match source {
                Source::Reply => self.reply_status,
                Source::StatusField => delivery.status,
                _ => Status::innermost(text).filter(|_| !quotes_reply),
            };
            if text.is_empty() && status.is_none() {
                continue;
            }
            // The rest of the notice is boilerplate beside a reply that says anything at all.
            if matches!(source, Source::Notice | Source::Subject) && quotes_reply && weak.is_some() {
                break;
            }
            let (row, lists_causes) = statements(text);
            let may_suppress = !lists_causes
                && match (source, parsed.ending) {
                    (Source::Reply, _) => true,
                    (_, Ending::CutShort) | (Source::Subject, Ending::Open) => false,
                    _ => !quotes_reply && !has_bullets(text),
                };
            let (candidates, evidence) = (rules.candidates(&row), Evidence { text, status, stage: &|| *stage });
            has_expired |= candidates.iter().any(|rule| rule.reason == Reason::Expired && rule.holds(&evidence));
            let text = if text.is_empty() { self.nearest_text() } else { text };
            match candidates
                .iter()
                .find(|rule| (may_suppress || !rule.reason.class().suppresses()) && rule.holds(&evidence))
            {
                Some(&rule) if rule.weak => weak = weak.or(Some(Finding { rule, text })),
                Some(&rule) => return (Some(Finding { rule, text }), has_expired),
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
    Place::Cause.find(&row, |cue, start| match cue {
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
