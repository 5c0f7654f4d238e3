//! Reads the JSON notifications that Amazon SES mails through SNS, bare or inside the SNS envelope.

use serde::Deserialize;

use crate::model::{FoundIn, Kind, Reason, text};
use crate::parse::mail::addresses::{in_field, without_type};
use crate::parse::{Action, Delivery, LONGEST_PASSAGE};

#[derive(Deserialize)]
struct Notification {
    #[serde(rename = "Message")]
    enveloped: Option<String>,
    bounce: Option<Feedback>,
    complaint: Option<Feedback>,
    delivery: Option<Success>,
}

#[derive(Deserialize)]
struct Feedback {
    #[serde(alias = "bouncedRecipients", alias = "complainedRecipients")]
    recipients: Vec<SesRecipient>,
    #[serde(rename = "complaintFeedbackType")]
    feedback_type: Option<String>,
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

pub fn read(notice: &str) -> Option<(Kind, Vec<Delivery>)> {
    if !notice.trim_start().starts_with('{') {
        return None;
    }
    // Sendmail breaks an overlong line this way.
    let mut notification = first_value(&notice.replace("!\n ", "").replace("!\r\n ", ""))?;
    if let Some(inner) = &notification.enveloped {
        notification = first_value(inner)?;
    }
    if let Some(bounce) = notification.bounce {
        return Some((Kind::Bounce, bounce.recipients.into_iter().map(failure).collect()));
    }
    if let Some(complaint) = notification.complaint {
        let counts = !matches!(complaint.feedback_type.as_deref(), Some("auth-failure" | "not-spam"));
        let addresses = complaint.recipients.iter().filter(|_| counts).map(|recipient| &recipient.email_address);
        return Some((Kind::Feedback, addresses.map(|to| delivery(to, Action::Complained(Reason::Abuse))).collect()));
    }
    Some((Kind::Bounce, notification.delivery?.recipients.iter().map(|to| delivery(to, Action::Delivered)).collect()))
}

/// A footer follows the JSON.
fn first_value(json: &str) -> Option<Notification> {
    serde_json::Deserializer::from_str(json).into_iter().next()?.ok()
}

fn failure(recipient: SesRecipient) -> Delivery {
    let action = if recipient.action.as_deref() == Some("delayed") { Action::Delayed } else { Action::Failed };
    let diagnostic = recipient.diagnostic_code.as_deref().map(without_type).unwrap_or_default();
    Delivery {
        status: recipient.status.and_then(|status| status.parse().ok()),
        diagnostic: text::clip(diagnostic, LONGEST_PASSAGE).to_owned(),
        ..delivery(&recipient.email_address, action)
    }
}

fn delivery(address: &str, action: Action) -> Delivery {
    let (address, named_by) = in_field(address).unzip();
    let recipient = address.map(|address| (address, FoundIn::FinalRecipient));
    Delivery { recipient, named_by: named_by.unwrap_or_default(), action: Some(action), ..Delivery::default() }
}
