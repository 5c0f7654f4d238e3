//! Reads complaints: feedback reports (RFC 5965), Hotmail's own format and Apple Mail's unsubscribe notices.
//!
//! A recipient that the provider redacted is not reported, though a return path may still identify it.

use super::addresses::{find_all, in_field};
use super::cues::Cue;
use super::headers::Headers;
use super::{Action, Delivery, Message, dsn, text};
use crate::address::Address;
use crate::report::{FoundIn, Kind, Reason};

/// The kind of report and its complaints, unless the message is no feedback at all.
pub fn read(message: &Message) -> Option<(Kind, Vec<Delivery>)> {
    if !message.parts.feedback.is_empty() {
        return Some(read_fields(&message.parts.feedback, message));
    }
    let hotmail = named_in(message.returned, "X-HmXmrOriginalRecipient");
    // Hotmail leaves this header on mail that its users forward or that bounces.
    if !hotmail.is_empty() && message.subject_cues.has(Cue::Complaint) {
        return Some((Kind::Feedback, complaints(hotmail, Reason::Abuse, "complaint")));
    }
    message
        .headers
        .has("X-Apple-Unsubscribe")
        .then(|| (Kind::Feedback, complaints(message.headers.addresses("From"), Reason::OptOut, "unsubscribe request")))
}

fn read_fields(fields: &str, message: &Message) -> (Kind, Vec<Delivery>) {
    let values = |wanted: &'static [&str]| {
        dsn::fields(fields).filter(move |(name, ..)| text::is_one_of(name, wanted)).map(|(_, value, _)| value)
    };
    let feedback_type = values(&["Feedback-Type"]).next().and_then(text::field).unwrap_or_default().to_lowercase();
    // Some DMARC failure reports call themselves abuse.
    let is_about_authentication = values(&["Auth-Failure", "Identity-Alignment", "DKIM-Failure"]).next().is_some()
        || message.subject_cues.has(Cue::Dmarc)
        || message.notice_cues().has(Cue::Dmarc);
    let reason = match feedback_type.as_str() {
        "auth-failure" | "dkim" => return (Kind::DmarcReport, Vec::new()),
        _ if is_about_authentication => return (Kind::DmarcReport, Vec::new()),
        "opt-out" => Reason::OptOut,
        "abuse" | "fraud" | "virus" | "other" => Reason::Abuse,
        _ => return (Kind::Feedback, Vec::new()),
    };
    let mut recipients: Vec<_> = values(&["Original-Rcpt-To", "Removal-Recipient"]).filter_map(in_field).collect();
    if recipients.is_empty() {
        recipients = named_in(message.returned, "X-HmXmrOriginalRecipient");
    }
    // The provider encloses the copy that was complained of, so its only addressee is the complainant.
    if let ([], [only]) = (recipients.as_slice(), message.addressees.as_slice())
        && !message.returned.addresses("From").contains(only)
        && !named_in(message.returned, "List-Post").contains(only)
    {
        recipients.push(only.clone());
    }
    recipients.retain(|address| !is_redacted(address));
    (Kind::Feedback, complaints(recipients, reason, &format!("Feedback-Type: {feedback_type}")))
}

pub fn named_in(headers: &Headers, name: &str) -> Vec<Address> {
    let values = headers.all(name).map(String::from_utf8_lossy);
    let named = values.flat_map(|value| find_all(&value).map(|(_, address)| address).collect::<Vec<_>>());
    named.take(crate::report::Limit::Recipients.most() + 1).collect()
}

/// RFC 6590 replaces the local part with a hash; providers also use a word or a row of one character.
fn is_redacted(address: &Address) -> bool {
    let local_part = address.local_part();
    ["redacted", "undisclosed", "***"].iter().any(|word| local_part.contains(word))
        || (local_part.len() > 2 && local_part.bytes().all(|byte| byte == b'x'))
        || (local_part.len() >= 32 && local_part.bytes().all(|byte| byte.is_ascii_hexdigit()))
        || local_part.ends_with('=')
}

fn complaints(recipients: Vec<Address>, reason: Reason, diagnostic: &str) -> Vec<Delivery> {
    let complaint =
        Delivery { action: Some(Action::Complained(reason)), diagnostic: diagnostic.to_owned(), ..Delivery::default() };
    if recipients.is_empty() {
        return vec![complaint];
    }
    let about = |address| Delivery { recipient: Some((address, FoundIn::Header)), ..complaint.clone() };
    recipients.into_iter().map(about).collect()
}
