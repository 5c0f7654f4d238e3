//! Reads complaints: feedback reports (RFC 5965), Hotmail's own format and Apple Mail's unsubscribe notices.
//!
//! A recipient that the provider redacted is not reported, though a return path may still identify it.

use crate::model::{Address, FoundIn, Kind, Limit, NamedBy, Reason, text};
use crate::parse::cues::Cue;
use crate::parse::mail::addresses::in_field;
use crate::parse::mail::fields::fields;
use crate::parse::notice::kind::APPLE_UNSUBSCRIBE;
use crate::parse::{Action, Delivery, Message};

/// The kind of report and its complaints, unless the message is no feedback at all.
pub fn read(message: &Message) -> Option<(Kind, Vec<Delivery>)> {
    if !message.parts.feedback.is_empty() {
        return Some(read_fields(&message.parts.feedback, message));
    }
    // Hotmail leaves this header on mail that its users forward or that bounces.
    if message.subject_cues.has(Cue::Complaint) && message.parts.delivery_status.is_empty() {
        let recipients = hotmail_recipients(message);
        if !recipients.is_empty() {
            return Some((Kind::Feedback, complaints(recipients, Reason::Abuse, "complaint")));
        }
    }
    message.headers.has(APPLE_UNSUBSCRIBE).then(|| {
        let authors = message.headers.addresses("From").into_iter().map(|address| (address, NamedBy::Server));
        (Kind::Feedback, complaints(authors.collect(), Reason::OptOut, "unsubscribe request"))
    })
}

fn hotmail_recipients(message: &Message) -> Vec<(Address, NamedBy)> {
    let recipients = message.returned.addresses("X-HmXmrOriginalRecipient");
    recipients.into_iter().map(|address| (address, NamedBy::Sender)).collect()
}

fn read_fields(part: &str, message: &Message) -> (Kind, Vec<Delivery>) {
    let values = |wanted: &'static [&str]| {
        fields(part).filter(move |field| text::is_one_of(field.name, wanted)).map(|field| field.value)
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
    let mut recipients: Vec<_> = values(&["Original-Rcpt-To", "Removal-Recipient"])
        .filter_map(in_field)
        .take(Limit::Recipients.most() + 1)
        .collect();
    if recipients.is_empty() {
        recipients = hotmail_recipients(message);
    }
    // The provider encloses the copy that was complained of, so its only addressee is the complainant.
    if let ([], [only]) = (recipients.as_slice(), message.addressees.as_slice())
        && !message.returned.addresses("From").contains(only)
        && !message.returned.addresses("List-Post").contains(only)
    {
        recipients.push((only.clone(), NamedBy::Sender));
    }
    recipients.retain(|(address, _)| !address.is_redacted());
    (Kind::Feedback, complaints(recipients, reason, &format!("Feedback-Type: {feedback_type}")))
}

fn complaints(recipients: Vec<(Address, NamedBy)>, reason: Reason, diagnostic: &str) -> Vec<Delivery> {
    let complaint =
        Delivery { action: Some(Action::Complained(reason)), diagnostic: diagnostic.to_owned(), ..Delivery::default() };
    if recipients.is_empty() {
        return vec![complaint];
    }
    let about =
        |(address, named_by)| Delivery { recipient: Some((address, FoundIn::Header)), named_by, ..complaint.clone() };
    recipients.into_iter().map(about).collect()
}
