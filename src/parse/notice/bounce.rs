//! Puts together the deliveries that a bounce reports on, from its status fields, its headers and its words.
//!
//! Recipients come from the strongest source that names any. Failing all, the returned message's only addressee is
//! offered as a guess.

use std::collections::{HashMap, HashSet};

use super::mentions::{Failed, Parties, failed_recipients};
use super::quotation::named_in_own_words;
use super::sendmail;
use super::wrapping::rejoin_addresses;
use crate::model::{Address, FoundIn, Limit, NamedBy, clip};
use crate::parse::cues::Cue;
use crate::parse::{Action, Delivery, LONGEST_PASSAGE, Message};

/// Completes what the status fields gave, which may be nothing. Returns at least one delivery.
pub fn deliveries(message: &Message, mut from_fields: Vec<Delivery>) -> Result<Vec<Delivery>, Limit> {
    let mut deliveries = if from_fields.iter().any(|delivery| delivery.recipient.is_some()) {
        from_fields.retain(|delivery| delivery.recipient.is_some());
        add_targets(message, &mut from_fields);
        from_fields
    } else {
        let named = named_elsewhere(message)?;
        // Fields without an address can be matched to a name only when there is no choice.
        let fields = from_fields.pop().filter(|_| from_fields.is_empty() && named.len() <= 1).unwrap_or_default();
        if named.is_empty() {
            vec![Delivery {
                recipient: only_addressee(message).or_else(|| screen_name(message)).or_else(|| author(message)),
                named_by: NamedBy::Anyone,
                ..fields
            }]
        } else {
            let about = |(failed, found_in, named_by): (Failed, _, _)| Delivery {
                recipient: Some((failed.address, found_in)),
                named_by,
                forwarded_to: failed.forwarded_to,
                is_piped: failed.is_piped,
                ..fields.clone()
            };
            named.into_iter().map(about).collect()
        }
    };
    for delivery in &mut deliveries {
        delivery.diagnostic = rejoin_addresses(std::mem::take(&mut delivery.diagnostic), &[]);
        delivery.action = Some(action(message, delivery));
    }
    Ok(deliveries)
}

/// The fields may name only an alias, and the notice its target.
fn add_targets(message: &Message, deliveries: &mut [Delivery]) {
    let targets = sendmail::targets_of_aliases(&message.notice);
    for Delivery { recipient, forwarded_to, .. } in deliveries.iter_mut().filter(|one| one.forwarded_to.is_none()) {
        *forwarded_to = recipient.as_ref().and_then(|(address, _)| targets.get(address).cloned());
    }
}

fn named_elsewhere(message: &Message) -> Result<Vec<(Failed, FoundIn, NamedBy)>, Limit> {
    let mut senders = message.headers.addresses("To");
    if message.looks_like_notice() {
        senders.extend(message.headers.addresses("From"));
    }
    senders.extend(["Return-Path", "From"].iter().flat_map(|name| message.returned.addresses(name)));
    let message_id = message.returned.id("Message-ID");
    let parties = Parties {
        senders: senders.iter().collect(),
        addressees: message.addressees.iter().collect(),
        message_id: message_id.as_deref(),
    };
    // The text of the returned message can follow its headers unannounced, and name any number of people.
    let in_text = match failed_recipients(clip(&message.notice, message.own_length), &parties)? {
        named if named.iter().any(|failed| !failed.is_guess) || message.own_length >= message.notice.len() => named,
        _ => failed_recipients(&message.notice, &parties)?,
    };
    let in_header = message.headers.addresses("X-Failed-Recipients");
    if in_header.is_empty() {
        return Ok(named_in_text(message, in_text));
    }
    let mut forwarders: HashMap<Address, Failed> =
        in_text.into_iter().rev().filter_map(|failed| Some((failed.forwarded_to.clone()?, failed))).collect();
    let with_origin = |address: Address| match forwarders.remove(&address) {
        Some(forwarder) => (forwarder, FoundIn::Header, NamedBy::Sender),
        None => {
            (Failed { address, forwarded_to: None, is_piped: false, is_guess: false }, FoundIn::Header, NamedBy::Server)
        }
    };
    Ok(in_header.into_iter().map(with_origin).collect())
}

fn named_in_text(message: &Message, mut all: Vec<Failed>) -> Vec<(Failed, FoundIn, NamedBy)> {
    // An address that merely occurs is a worse guess than the one that the message was sent to.
    all.retain(|failed| !failed.is_guess || message.addressees.len() != 1);
    fn tried(failed: &Failed) -> &Address {
        failed.forwarded_to.as_ref().unwrap_or(&failed.address)
    }
    // A server that has fields for the purpose names its recipients there. And any notice may quote the sender's subject.
    let has_fields = !message.parts.delivery_status.is_empty()
        || message.parts.is_report
        || message.headers.has("X-Failed-Recipients");
    let subject = message.returned.text("Subject").unwrap_or_default().to_lowercase();
    let candidates: HashSet<_> = all.iter().map(tried).filter(|address| !subject.contains(address.as_str())).collect();
    let only_repeats = has_fields || message.notice_cues().has(Cue::NeverTried);
    let in_own_words = if only_repeats { HashSet::new() } else { named_in_own_words(&message.notice, &candidates) };
    let with_source = |failed: Failed| match failed {
        Failed { is_guess: true, .. } => (failed, FoundIn::Guess, NamedBy::Anyone),
        _ if !in_own_words.contains(tried(&failed)) => (failed, FoundIn::Text, NamedBy::Anyone),
        Failed { forwarded_to: Some(_), .. } => (failed, FoundIn::Text, NamedBy::Sender),
        _ => (failed, FoundIn::Text, NamedBy::Server),
    };
    all.into_iter().map(with_source).collect()
}

/// The returned message's only addressee: a guess, unless the notice names its local part.
fn only_addressee(message: &Message) -> Option<(Address, FoundIn)> {
    let notice = clip(&message.notice, LONGEST_PASSAGE).to_lowercase();
    let is_named = |address: &&Address| names_local_part(&notice, address.local_part());
    let named: Vec<_> = message.addressees.iter().filter(is_named).collect();
    match (named.as_slice(), message.addressees.as_slice()) {
        ([only], _) => Some(((*only).clone(), FoundIn::Text)),
        (_, [only]) => Some((only.clone(), FoundIn::Guess)),
        _ => None,
    }
}

/// Some gateways send a refusal in the name of the address that refused.
fn author(message: &Message) -> Option<(Address, FoundIn)> {
    let from = message.headers.addresses("From").into_iter().next()?;
    let names_itself = !message.is_from_mail_system() && message.notice.contains(&format!(" to {from}"));
    (names_itself && message.parts.delivery_status.is_empty()).then_some((from, FoundIn::Guess))
}

/// AOL and its like list a bare name, of their own domain, under the sentence that reports the failure.
fn screen_name(message: &Message) -> Option<(Address, FoundIn)> {
    let (introduction, name) = message.notice.trim_end().rsplit_once(":\n")?;
    let from = message.headers.addresses("From").into_iter().next().filter(|_| introduction.contains("recipient"))?;
    Some((format!("{}@{}", name.trim(), from.domain()).parse().ok()?, FoundIn::Guess))
}

/// Servers set a local name off from their words, which tells it from an `info` or a `mail` in a sentence.
fn names_local_part(notice: &str, name: &str) -> bool {
    notice.match_indices(name).any(|(start, _)| {
        let (before, after) = (&notice[..start], &notice[start + name.len()..]);
        let ends = after.starts_with(['>', '"', '\'', ')', '\n', '\t'])
            || [" (", "...", "  "].iter().any(|end| after.starts_with(end));
        let is_set_off = before.ends_with(['<', '"', '\'', '(', '\t'])
            || [": ", "  ", "user "].iter().any(|open| before.ends_with(open));
        (ends && is_set_off) || (before.ends_with(' ') && after.starts_with("..."))
    })
}

fn action(message: &Message, delivery: &Delivery) -> Action {
    let (subject, notice) = (message.subject_cues, |cue| message.notice_cues().has(cue));
    let is_warning = || subject.has(Cue::Delay) || notice(Cue::OnlyAWarning);
    let may_be_pending =
        delivery.status.is_none_or(|status| status.is_temporary() || (status.is_generic() && subject.has(Cue::Delay)));
    match delivery.action {
        // Some servers write `failed` for an attempt, and say only in words that they will try again.
        Some(Action::Failed) if may_be_pending && is_warning() && !notice(Cue::GaveUp) => Action::Delayed,
        Some(action) => action,
        None if is_warning() || (notice(Cue::Delay) && !notice(Cue::GaveUp)) => Action::Delayed,
        None if (subject.has(Cue::Success) || (notice(Cue::Success) && !subject.has(Cue::Bounce)))
            && !notice(Cue::Failure) =>
        {
            Action::Delivered
        }
        None => Action::Failed,
    }
}
