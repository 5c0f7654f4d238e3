//! The words in which providers say how an address stands.

use super::{bare_name, whole_number};
use crate::model::{Class, is_one_of};

/// What one cell says of its row's address.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ListStatus {
    DoNotMail,
    /// Not a reason to suppress. The text is for the summary, as in "3 soft bounces".
    Spare(&'static str),
}

pub const SUBSCRIBED: &str = "subscribed";
pub const UNMARKED: &str = "not marked as suppressed";
pub const NOT_SUPPRESSED: ListStatus = ListStatus::Spare("not suppressed");
const SOFT: ListStatus = ListStatus::Spare("bounced soft");
const BLOCKED: ListStatus = ListStatus::Spare("blocked for the message or its sender");

impl ListStatus {
    /// `None` for a word that we do not know.
    pub fn of(word: &str) -> Option<Self> {
        Some(match bare_name(Some(word).filter(|word| word.len() <= 40)?).as_str() {
            "suppressed" | "blocklisted" | "blacklisted" | "cleaned" | "donotmail" | "donotemail" | "donotcontact"
            | "manual" | "manualsuppression" | "bounce" | "bounced" | "hard" | "hardbounce" | "hardbounced"
            | "permanent" | "invalid" | "bademailaddress" | "complaint" | "complained" | "spamcomplaint"
            | "spamreport" | "abuse" | "unsub" | "unsubscribe" | "unsubscribed" | "optout" | "optedout" => {
                Self::DoNotMail
            }
            "subscribed" | "resubscribed" | "enabled" | "active" | "confirmed" | "optin" | "optedin" => {
                Self::Spare(SUBSCRIBED)
            }
            "ok" | "retrying" | "released" | "valid" | "delivered" | "sent" | "disabled" | "pending"
            | "unconfirmed" | "nonsubscribed" | "transactional" | "archived" | "autoresponder" => NOT_SUPPRESSED,
            "soft" | "softbounce" | "softbounced" | "transient" | "temporary" | "deferred" | "delayed" | "dnserror"
            | "mailboxfull" | "undetermined" => SOFT,
            "block" | "blocked" | "spamnotification" | "virusnotification" | "dmarcpolicy" => BLOCKED,
            _ => return None,
        })
    }

    /// Of a server's reply. One that gives no cause leaves the provider's decision standing.
    pub fn of_reply(class: Class) -> Self {
        match class {
            Class::Hard | Class::Complaint | Class::Unknown => Self::DoNotMail,
            Class::Soft | Class::Delayed => SOFT,
            Class::Block => BLOCKED,
            Class::Delivered => NOT_SUPPRESSED,
        }
    }
}

/// A tick or its absence, in a column such as "Unsubscribed".
pub fn yes_or_no(cell: &str) -> Option<bool> {
    match bare_name(whole_number(cell)).as_str() {
        "yes" | "y" | "true" | "t" | "1" | "x" => Some(true),
        "no" | "n" | "false" | "f" | "0" => Some(false),
        word => is_absent(word).then_some(false),
    }
}

/// How databases and spreadsheets write that a cell has no value.
pub fn is_absent(cell: &str) -> bool {
    is_one_of(cell, &["", "-", "null", "\\n", "n/a", "na", "none"])
}
