//! Reads the JSON notifications that Amazon SES mails through SNS, bare or inside the SNS envelope.

use serde::Deserialize;

use crate::model::{FoundIn, Kind, LONGEST_FIELD, Reason, text};
use crate::parse::mail::addresses::{in_field, without_type};
use crate::parse::{Action, Delivery, Ending, LONGEST_PASSAGE, Parsed};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Notification {
    #[serde(rename = "Message")]
    enveloped: Option<String>,
    bounce: Option<Feedback>,
    complaint: Option<Feedback>,
    delivery_delay: Option<Feedback>,
    delivery: Option<Success>,
    #[serde(default)]
    mail: SentMail,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Feedback {
    #[serde(alias = "bouncedRecipients", alias = "complainedRecipients", alias = "delayedRecipients")]
    recipients: Vec<SesRecipient>,
    bounce_type: Option<String>,
    bounce_sub_type: Option<String>,
    complaint_feedback_type: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SesRecipient {
    email_address: String,
    action: Option<String>,
    status: Option<String>,
    diagnostic_code: Option<String>,
}

#[derive(Deserialize)]
struct Success {
    recipients: Vec<String>,
}

/// The message that the notification is about.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SentMail {
    source: Option<String>,
    timestamp: Option<String>,
    common_headers: CommonHeaders,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CommonHeaders {
    message_id: Option<String>,
    subject: Option<String>,
    from: Vec<String>,
}

/// Leaves `parsed` as it is, and returns `None`, if the notice is no such notification.
pub fn read(notice: &str, parsed: &mut Parsed) -> Option<()> {
    if !notice.trim_start().starts_with('{') {
        return None;
    }
    // Sendmail breaks an overlong line this way.
    let mut notification = first_value(&notice.replace("!\n ", "").replace("!\r\n ", ""))?;
    if let Some(inner) = &notification.enveloped {
        notification = first_value(inner)?;
    }
    let Notification { bounce, complaint, delivery_delay, delivery: success, mail, .. } = notification;
    (parsed.report.kind, parsed.deliveries) = match (bounce, complaint, delivery_delay) {
        (Some(bounce), ..) => (Kind::Bounce, failures(&bounce, Action::Failed)),
        (_, Some(complaint), _) => (Kind::Feedback, complaints(&complaint)),
        (.., Some(delay)) => (Kind::Bounce, failures(&delay, Action::Delayed)),
        _ => (Kind::Bounce, success?.recipients.iter().map(|to| delivery(to, Action::Delivered)).collect()),
    };
    parsed.ending = Ending::Whole;
    let (headers, original) = (mail.common_headers, &mut parsed.report.original);
    original.message_id = headers.message_id.and_then(|id| text::field(id.trim().trim_matches(['<', '>'])));
    original.subject = headers.subject.as_deref().and_then(text::field);
    original.sender = headers.from.first().and_then(|from| in_field(from)).map(|(address, _)| address.to_string());
    parsed.report.sent_at = mail.timestamp.and_then(|time| time.parse().ok());
    parsed.report.provenance.envelope_sender = mail.source.as_deref().and_then(|path| path.parse().ok());
    parsed.report.provenance.return_paths.extend(mail.source.map(|path| text::clip(&path, LONGEST_FIELD).to_owned()));
    Some(())
}

/// A footer follows the JSON.
fn first_value(json: &str) -> Option<Notification> {
    serde_json::Deserializer::from_str(json).into_iter().next()?.ok()
}

fn failures(bounce: &Feedback, action: Action) -> Vec<Delivery> {
    // SES's own verdict becomes the notice's words, which the rules hear after the reply.
    let verdict = bounce.bounce_type.as_ref().map(|kind| {
        let subtype = bounce.bounce_sub_type.as_deref().unwrap_or_default();
        text::one_line(&format!("SES: {kind} {subtype}"), LONGEST_FIELD)
    });
    // It made up the reply and the status of an address that it never tried.
    let was_tried = !verdict.as_ref().is_some_and(|verdict| verdict.contains("Suppress"));
    let failure = |recipient: &SesRecipient| {
        let action = if recipient.action.as_deref() == Some("delayed") { Action::Delayed } else { action };
        let diagnostic = recipient.diagnostic_code.as_deref().filter(|_| was_tried).map(without_type);
        Delivery {
            status: recipient.status.as_ref().and_then(|status| status.parse().ok()),
            diagnostic: text::clip(diagnostic.unwrap_or_default(), LONGEST_PASSAGE).to_owned(),
            passage: verdict.clone().unwrap_or_default(),
            ..delivery(&recipient.email_address, action)
        }
    };
    bounce.recipients.iter().map(failure).collect()
}

/// Where the provider hid who complained, SES lists all the message's recipients there.
fn complaints(complaint: &Feedback) -> Vec<Delivery> {
    if matches!(complaint.complaint_feedback_type.as_deref(), Some("auth-failure" | "not-spam")) {
        return Vec::new();
    }
    let found_in = if complaint.recipients.len() > 1 { FoundIn::Guess } else { FoundIn::FinalRecipient };
    let about = |recipient: &SesRecipient| {
        let delivery = delivery(&recipient.email_address, Action::Complained(Reason::Abuse));
        Delivery { recipient: delivery.recipient.map(|(address, _)| (address, found_in)), ..delivery }
    };
    complaint.recipients.iter().map(about).collect()
}

fn delivery(address: &str, action: Action) -> Delivery {
    let (address, named_by) = in_field(address).unzip();
    let recipient = address.map(|address| (address, FoundIn::FinalRecipient));
    Delivery { recipient, named_by: named_by.unwrap_or_default(), action: Some(action), ..Delivery::default() }
}
