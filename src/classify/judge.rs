//! Gives one delivery its verdict.
//!
//! A report offers several texts. They are tried nearest to the cause first: the refusing server's reply, the notice's
//! words about the recipient, the `Status` field, the rest of the notice, the subject. The first to give a cause
//! decides. Reporting servers invent causes. So if a reply is quoted, only that reply can make an address `hard`. In a
//! report that was cut short, nothing can.

use std::cell::{LazyCell, OnceCell};

use super::cause::{self, TextVerdict};
use super::link::{Circumstances, Unlinked};
use super::rules::{Rule, RuleInput, Rules};
use crate::model::{Address, Class, Domain, FoundIn, Link, Reason, Status, Verdict, refusal_codes, text};
use crate::parse::notice::reply::{self, Stage};
use crate::parse::notice::sendmail;
use crate::parse::{Action, Delivery, Ending, Parsed};
use crate::phrase::{Word, words};

const LONGEST_DIAGNOSTIC: usize = 1000;

/// The rule that decided, and the text that it decided on.
struct Decision<'a> {
    rule: &'a Rule,
    link: Option<Link>,
    text: &'a str,
}

/// Where a text stands in the report.
#[derive(Clone, Copy, PartialEq)]
enum TextSource {
    Reply,
    UnfoldedReply,
    Passage,
    StatusField,
    Notice,
    Subject,
}

pub fn judge(rules: &Rules, delivery: &Delivery, parsed: &Parsed) -> Verdict {
    let failed = FailedDelivery::new(delivery, parsed);
    let verdict = |class, reason, rule: &str, text: &str| Verdict {
        link: None,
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
    let link = decision.as_ref().and_then(|found| found.link);
    let (reason, rule, text) = match decision {
        Some(Decision { rule, text, .. }) => (rule.reason, rule.id.as_str(), text),
        None => (Reason::Unknown, "no-rule", failed.nearest_text()),
    };
    let is_vague = reason.class() == Class::Unknown;
    let (class, reason) = match delivery.action {
        Some(Action::Delayed) => (Class::Delayed, reason),
        _ if (is_temporary && is_vague) || (reason == Reason::Expired && failed.quotes_deferral()) => {
            (Class::Soft, Reason::TemporaryFailure)
        }
        _ if is_temporary => (Class::Soft, reason),
        _ => (reason.class(), reason),
    };
    Verdict { link, ..verdict(class, reason, rule, text) }
}

/// The verdict on a report that quotes only this reply.
pub fn judge_reply(rules: &Rules, reply: &str, recipient: Option<Address>) -> Verdict {
    let recipient = recipient.map(|address| (address, FoundIn::FinalRecipient));
    judge(rules, &Delivery { recipient, diagnostic: reply.to_owned(), ..Delivery::default() }, &Parsed::default())
}

struct FailedDelivery<'a> {
    delivery: &'a Delivery,
    parsed: &'a Parsed,
    /// The `Diagnostic-Code` field, or else the reply that the notice quotes.
    reply: &'a str,
    /// The innermost reply code.
    code: Option<u16>,
    reply_status: Option<Status>,
    own_words: OnceCell<Vec<Word>>,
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
        Self { delivery, parsed, reply, code, reply_status: Status::innermost(reply), own_words: OnceCell::new() }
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
        let quotes_reply = self.code.is_some() && reply::has_words(reply) && !sendmail::is_own_reply(reply);
        let unfolded = LazyCell::new(|| reply.lines().map(str::trim).collect::<String>());
        let texts = [
            (TextSource::Reply, reply),
            (TextSource::UnfoldedReply, if has_fold_in_word(reply) { reply } else { "" }),
            (TextSource::Passage, if reply == delivery.diagnostic { "" } else { &delivery.diagnostic }),
            (TextSource::Passage, &delivery.passage),
            (TextSource::StatusField, ""),
            (TextSource::Notice, &parsed.shared_text),
            (TextSource::Subject, if parsed.deliveries.len() == 1 { &parsed.subject_cause } else { "" }),
        ];
        let (mut weak, mut has_expired, mut is_anothers) = (None, false, delivery.is_piped);
        for (source, text) in texts {
            let is_reply = matches!(source, TextSource::Reply | TextSource::UnfoldedReply);
            let status = match source {
                TextSource::Reply => self.reply_status,
                TextSource::StatusField => delivery.status,
                _ => Status::innermost(text).filter(|_| is_reply || !quotes_reply),
            };
            let is_told = |found: &Decision| found.rule.has_phrases && found.rule.reason.class() != Class::Unknown;
            let is_needless = source == TextSource::UnfoldedReply && weak.as_ref().is_some_and(is_told);
            if is_needless || (text.is_empty() && status.is_none()) {
                continue;
            }
            // The rest of the notice is boilerplate beside a reply that says anything at all.
            if matches!(source, TextSource::Notice | TextSource::Subject) && quotes_reply && weak.is_some() {
                break;
            }
            let may_suppress = !is_anothers
                && match (source, parsed.ending) {
                    (_, Ending::CutShort) | (TextSource::Subject, Ending::Open) => false,
                    _ => is_reply || (!quotes_reply && !has_bullets(text)),
                };
            let circumstances = || Circumstances {
                status: status.or(delivery.status.filter(|_| self.code.is_none())),
                is_notice: !is_reply,
                is_shared: is_reply && self.shares_reply() && *stage == Some(Stage::Message),
            };
            let input = RuleInput {
                text: if source == TextSource::UnfoldedReply { &unfolded } else { text },
                status,
                code: self.code.filter(|_| is_reply && quotes_reply),
                stage: &|| *stage,
            };
            let TextVerdict { rule, unlinked, has_expired: says_expired } =
                cause::find(rules, &input, self, circumstances, may_suppress);
            has_expired |= says_expired;
            is_anothers |=
                unlinked.is_some_and(Unlinked::is_anothers) || (unlinked.is_some() && is_reply && quotes_reply);
            let text = if text.is_empty() { self.nearest_text() } else { text };
            match rule.map(|(rule, link)| Decision { rule, link, text }) {
                Some(decision) if decision.rule.weak => weak = weak.or(Some(decision)),
                Some(decision) => return (Some(decision), has_expired),
                None => {}
            }
        }
        (weak, has_expired)
    }

    fn addresses(&self) -> impl Iterator<Item = &'a Address> + use<'a> {
        self.delivery.recipient.iter().map(|(address, _)| address).chain(&self.delivery.forwarded_to)
    }

    /// Whether the recipient before or after this one got the same reply.
    fn shares_reply(&self) -> bool {
        let has_reply = |other: &Delivery| other.diagnostic.contains(self.reply) || other.passage.contains(self.reply);
        let is_own_pair = |pair: &&[Delivery]| pair.iter().any(|one| std::ptr::eq(one, self.delivery));
        self.parsed.deliveries.windows(2).filter(is_own_pair).any(|pair| pair.iter().all(has_reply))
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
            if holds_reply || sendmail::has_transcript(shared) { shared } else { "" },
        ];
        texts.into_iter().find_map(reply::stage)
    }

    /// Servers that check the sender late answer `RCPT TO` with "does not exist", naming the sender or its domain.
    fn is_about_sender(&self) -> bool {
        let report = &self.parsed.report;
        let senders = report.original.sender.iter().chain(&report.provenance.return_paths);
        let (mut names_sender, mut names_recipient) = (false, false);
        for name in text::dotted_names(self.reply).take(20) {
            let is = |address: &str| {
                address.eq_ignore_ascii_case(name)
                    || address.rsplit('@').next().is_some_and(|domain| domain.eq_ignore_ascii_case(name))
            };
            names_sender |= senders.clone().any(|sender| is(sender));
            names_recipient |= self.addresses().any(|recipient| is(recipient.as_str()));
        }
        // As in "No such user: news".
        let last = self
            .reply
            .trim_end_matches([')', '"', '\'', '>', '.'])
            .rsplit([':', '(', '"', '\'', '<'])
            .next()
            .unwrap_or_default()
            .trim();
        let has_local_part = |address: &str| address.split_once('@').is_some_and(|(local_part, _)| local_part == last);
        names_sender |= senders.clone().any(|sender| has_local_part(sender));
        names_recipient |= self.addresses().any(|recipient| has_local_part(recipient.as_str()));
        names_sender && !names_recipient
    }
}

impl cause::OwnNames for FailedDelivery<'_> {
    fn is_own(&self, name: &str) -> bool {
        // As in `name=example.org`, and `to=ann@example.org`.
        let value = name.split_once('=').map_or(name, |(_, value)| value);
        self.addresses().any(|own| {
            let is_spelled = |name: &str| text::is_one_of(name, &[own.as_str(), own.domain(), own.local_part()]);
            let is_rewritten = || match value.contains('@') {
                true => value.parse().is_ok_and(|address| own.is_rewritten_as(&address)),
                false => !value.is_ascii() && value.parse().is_ok_and(|name: Domain| name.as_str() == own.domain()),
            };
            // All that is left of an address with quotes or odd marks in it.
            let is_ending = name.starts_with(['@', '=']) && own.as_str().ends_with(name);
            is_spelled(name) || is_spelled(value) || is_ending || is_rewritten()
        })
    }

    fn own_words(&self) -> &[Word] {
        let spell_out = |address: &Address| words(&address.as_str().replace(['@', '.'], " "));
        self.own_words.get_or_init(|| self.addresses().flat_map(spell_out).collect())
    }
}

/// Some servers fold a reply in the middle of a word.
fn has_fold_in_word(reply: &str) -> bool {
    memchr::memchr_iter(b'\n', reply.as_bytes()).any(|fold| {
        reply[..fold].trim_ascii_end().ends_with(char::is_alphabetic)
            && reply[fold..].trim_ascii_start().starts_with(char::is_lowercase)
    })
}

/// In any language, a list in a notice is one of things that may have gone wrong.
fn has_bullets(text: &str) -> bool {
    let is_bullet =
        |line: &&str| ["* ", "- ", "• ", "・", "1. ", "2. ", "1) ", "2) "].iter().any(|mark| line.starts_with(mark));
    text.lines().map(str::trim_start).filter(is_bullet).filter(|line| !line.contains('@')).count() >= 2
}
