//! Puts together the deliveries that a bounce reports on, from its status fields, its headers and its words.
//!
//! Recipients come from the strongest source that names any. Failing all, the returned message's only addressee is
//! offered as a guess.

use super::cues::Cue;
use super::feedback::named_in;
use super::mentions::{Failed, Parties, failed_recipients};
use super::{Action, Delivery, Message};
use crate::address::Address;
use crate::report::{FoundIn, Limit};

/// Completes what the status fields gave, which may be nothing. Returns at least one delivery.
pub fn deliveries(message: &Message, mut from_fields: Vec<Delivery>) -> Result<Vec<Delivery>, Limit> {
    let mut deliveries = if from_fields.iter().any(|delivery| delivery.recipient.is_some()) {
        from_fields.retain(|delivery| delivery.recipient.is_some());
        from_fields
    } else {
        let named = named_elsewhere(message)?;
        // Fields without an address can be matched to a name only when there is no choice.
        let fields = from_fields.pop().filter(|_| from_fields.is_empty() && named.len() <= 1).unwrap_or_default();
        if named.is_empty() {
            vec![Delivery { recipient: only_addressee(message), ..fields }]
        } else {
            let about = |(failed, found_in): (Failed, _)| Delivery {
                recipient: Some((failed.address, found_in)),
                forwarded_to: failed.forwarded_to,
                ..fields.clone()
            };
            named.into_iter().map(about).collect()
        }
    };
    for delivery in &mut deliveries {
        delivery.action = Some(action(message, delivery));
    }
    Ok(deliveries)
}

fn named_elsewhere(message: &Message) -> Result<Vec<(Failed, FoundIn)>, Limit> {
    let mut senders = [message.headers.addresses("From"), message.headers.addresses("To")].concat();
    senders.extend(named_in(message.returned, "Return-Path").into_iter().chain(message.original_sender.clone()));
    let message_id = message.returned.id("Message-ID");
    let parties = Parties { senders: &senders, addressees: &message.addressees, message_id: message_id.as_deref() };
    let mut in_text = failed_recipients(&message.notice, &parties)?;
    let in_header = named_in(message.headers, "X-Failed-Recipients");
    if in_header.is_empty() {
        // An address that merely occurs is a worse guess than the one that the message was sent to.
        in_text.retain(|failed| !failed.is_guess || message.addressees.len() != 1);
        let found_in = |failed: &Failed| if failed.is_guess { FoundIn::Guess } else { FoundIn::Text };
        return Ok(in_text
            .into_iter()
            .map(|failed| (found_in(&failed), failed))
            .map(|(at, failed)| (failed, at))
            .collect());
    }
    let with_origin = |address: Address| {
        let forwarder = in_text.iter().position(|failed| failed.forwarded_to.as_ref() == Some(&address));
        let failed = forwarder.map(|index| in_text.swap_remove(index));
        (failed.unwrap_or(Failed { address, forwarded_to: None, is_guess: false }), FoundIn::Header)
    };
    Ok(in_header.into_iter().map(with_origin).collect())
}

/// The addressee whose local part the notice names, or else the only one as a guess.
fn only_addressee(message: &Message) -> Option<(Address, FoundIn)> {
    let notice = super::text::clip(&message.notice, super::LONGEST_PASSAGE);
    // Servers set a local name off, which keeps one such as `info` or `mail` from being seen in a sentence.
    let is_named = |address: &&Address| {
        [("<", ">"), ("\"", "\""), ("'", "'"), ("(", ")"), (" ", "..."), (": ", "\n"), (" ", "\n"), ("\n", "\n")]
            .iter()
            .any(|(open, close)| {
                let name = address.local_part();
                (*open != " " || *close != "\n" || name.len() > 7 || notice.contains(&format!("  {name}\n")))
                    && notice.contains(&format!("{open}{name}{close}"))
            })
    };
    match message.addressees.as_slice() {
        [only] => Some((only.clone(), if is_named(&only) { FoundIn::Text } else { FoundIn::Guess })),
        _ => None,
    }
}

fn action(message: &Message, delivery: &Delivery) -> Action {
    let (subject, notice) = (message.subject_cues, message.notice_cues);
    let is_warning = subject.has(Cue::Delay) || notice.has(Cue::OnlyAWarning);
    let gave_up = notice.has(Cue::GaveUp);
    match delivery.action {
        // Some servers write `failed` for an attempt, and say only in words that they will try again.
        Some(Action::Failed)
            if is_warning
                && !gave_up
                && delivery.status.is_none_or(|status| status.is_temporary() || status.is_generic()) =>
        {
            Action::Delayed
        }
        Some(action) => action,
        None if is_warning || (notice.has(Cue::Delay) && !gave_up) => Action::Delayed,
        None if (subject.has(Cue::Success) || notice.has(Cue::Success))
            && !notice.has(Cue::Failure)
            && !subject.has(Cue::Bounce) =>
        {
            Action::Delivered
        }
        None => Action::Failed,
    }
}
