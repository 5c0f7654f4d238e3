//! What a message says, once read: who it reports on, what happened to them, and which mail it is about.
//!
//! Every text here came from the message. It is one line and bounded in length, but still hostile.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString, IntoStaticStr};
use utoipa::ToSchema;

use super::address::Address;
use super::scope::Scope;
use super::time::Time;

/// What a report means for one address.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(Serialize, Deserialize, Display, EnumIter, EnumString, IntoStaticStr, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Class {
    /// The address cannot receive mail, and will not.
    Hard,
    /// Given up over a temporary obstacle.
    Soft,
    /// This message or sender was refused; the address may be fine.
    Block,
    /// Failed, with no usable cause.
    Unknown,
    /// A warning: the reporting server is still trying.
    Delayed,
    /// A success notice.
    Delivered,
    /// The recipient reported the message as unwanted.
    Complaint,
}

impl Class {
    pub fn suppresses(self) -> bool {
        matches!(self, Self::Hard | Self::Complaint)
    }
}

/// The cause behind a class. These names are stored, so none is ever renamed or removed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(Serialize, Deserialize, Display, EnumIter, EnumString, IntoStaticStr, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Reason {
    NoSuchUser,
    NoSuchDomain,
    AccountDisabled,
    Moved,
    BadAddress,

    MailboxFull,
    Greylisted,
    RateLimited,
    ConnectionFailed,
    Expired,
    TemporaryFailure,

    Spam,
    Blocklisted,
    Authentication,
    SenderRejected,
    Virus,
    TooLarge,
    Policy,
    RelayDenied,
    Loop,

    /// The report calls something missing or closed, and does not show that it is the recipient.
    PossiblyDead,
    Unknown,
    Delivered,

    Abuse,
    OptOut,
}

impl Reason {
    /// The class of a final, permanent report with this reason.
    pub fn class(self) -> Class {
        use Reason::*;
        match self {
            NoSuchUser | NoSuchDomain | AccountDisabled | Moved | BadAddress => Class::Hard,
            MailboxFull | Greylisted | RateLimited | ConnectionFailed | Expired | TemporaryFailure => Class::Soft,
            Spam | Blocklisted | Authentication | SenderRejected | Virus | TooLarge | Policy | RelayDenied | Loop => {
                Class::Block
            }
            PossiblyDead | Unknown => Class::Unknown,
            Delivered => Class::Delivered,
            Abuse | OptOut => Class::Complaint,
        }
    }
}

/// What sort of message this is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[derive(Serialize, Deserialize, Display, IntoStaticStr, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Kind {
    /// A delivery report: failure, delay or success.
    Bounce,
    Feedback,
    AutoReply,
    ReadReceipt,
    Challenge,
    DmarcReport,
    #[default]
    Other,
}

/// The judgement on one delivery, with what it rests on.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verdict {
    pub class: Class,
    pub reason: Reason,
    /// The enhanced status code (RFC 3463), if the report gave one.
    pub status: Option<String>,
    /// The text that was judged.
    pub diagnostic: String,
    /// The id of the rule that decided.
    pub rule: String,
    /// The server that refused the message.
    pub remote_server: Option<String>,
    /// What shows that a missing or closed mailbox or domain is the recipient's.
    #[serde(default)]
    pub link: Option<Link>,
}

impl Verdict {
    /// Whether somebody else's server refused the sender or slowed it down. A block under a 4xx code is a soft bounce,
    /// and the first sign of a lasting one.
    pub(crate) fn is_against_sender(&self) -> bool {
        (self.reason.class() == Class::Block || self.reason == Reason::RateLimited) && self.rule != "own-refusal"
    }
}

/// What ties a report's words to its recipient. Without one, a report is not `hard`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Link {
    Address,
    Domain,
    Status,
    StockSentence,
    Notice,
    /// A rule that asks for no link, as an operator's does.
    Rule,
}

impl Link {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Address => "the text names the recipient's address",
            Self::Domain => "the text names the recipient's domain",
            Self::Status => "a status code that is about the recipient",
            Self::StockSentence => "a stock sentence that only ever means the recipient",
            Self::Notice => "the reporting server says so of this recipient",
            Self::Rule => "the rule, which asks for no other link",
        }
    }
}

/// Where a recipient's address was found, strongest evidence first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum FoundIn {
    ReturnPath,
    OriginalRecipient,
    FinalRecipient,
    /// A header or feedback field made for the purpose, such as `X-Failed-Recipients`.
    Header,
    Text,
    /// Nothing names the address as the one that failed. It is never suppressed.
    Guess,
}

/// Who chose the text in which a recipient's address was found, the most reliable first.
///
/// A report repeats much that other people wrote, so this matters even when the reporting server is our own.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum NamedBy {
    /// The reporting server, as the address that it tried.
    Server,
    /// Whoever sent the returned message, in its return path, `ORCPT` or headers.
    Sender,
    /// The text may be a quotation, such as a remote server's reply.
    #[default]
    Anyone,
}

/// An address that a report is about.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Recipient {
    pub address: Address,
    #[serde(flatten)]
    pub verdict: Verdict,
    pub found_in: FoundIn,
    pub forwarded_to: Option<Address>,
    #[serde(skip)]
    pub named_by: NamedBy,
}

/// What an application needs to find the message that a report is about.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Original {
    /// Without angle brackets.
    pub message_id: Option<String>,
    pub subject: Option<String>,
    pub sender: Option<String>,
    pub envelope_id: Option<String>,
    pub list_id: Option<String>,
    /// The configured headers, by lower-case name.
    pub headers: BTreeMap<String, String>,
    /// The first header with "campaign" in its name, or else the list's id.
    #[serde(default)]
    pub campaign: Option<String>,
}

/// One message, read.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Report {
    pub kind: Kind,
    /// Each address once.
    pub recipients: Vec<Recipient>,
    pub original: Original,
    pub reporting_server: Option<String>,
    /// The report's own `Date`, or else that of its newest `Received` header.
    pub date: Option<Time>,
    /// When the returned message was sent, by its `Date` or the report's `Arrival-Date`.
    #[serde(skip)]
    pub sent_at: Option<Time>,
    /// The verdict of a report that names nobody, or only a guess. A return path can still say whose it is.
    #[serde(skip)]
    pub unaddressed: Option<Verdict>,
    #[serde(skip)]
    pub provenance: Provenance,
    /// The limit that stopped the reading. Such a report has no recipients.
    #[serde(skip)]
    pub exceeded: Option<Limit>,
}

/// A bound on what one message may cost to read. The inside of a returned message does not count.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Limit {
    Nesting,
    Parts,
    Recipients,
}

impl Limit {
    /// The most that is allowed.
    pub const fn most(self) -> usize {
        match self {
            Self::Nesting => 20,
            Self::Parts | Self::Recipients => 1000,
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self {
            Self::Nesting => "levels of MIME nesting",
            Self::Parts => "MIME parts",
            Self::Recipients => "recipients",
        };
        write!(f, "the message has more than {} {what}", self.most())
    }
}

/// What trust and the duplicate check need to know of a report.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Provenance {
    pub fingerprint: Fingerprint,
    /// The outermost message's own `Received` headers, unparsed.
    pub received: Vec<String>,
    /// Those of each message inside it that wraps the report, or is the report.
    pub wrapped_received: Vec<Vec<String>>,
    /// Those of the returned message. Empty unless they stand where only the reporting server can have put them.
    pub returned_received: Vec<String>,
    /// Whether the report, or a message around it, lacks the marks of a mail system. An automatic reply that quotes
    /// a stranger can read like a report.
    pub may_be_echo: bool,
    /// Where the report says it was sent, then the returned message's `Return-Path`: bare addresses, as written.
    pub return_paths: Vec<String>,
    /// The returned message's own `Return-Path`, or what the report gives as that.
    pub envelope_sender: Option<Address>,
    /// The scope that the returned message names in a header.
    pub scope: Option<Scope>,
    /// The returned message's `To` and `Cc`.
    pub addressees: Vec<Address>,
    /// The returned message's header block, byte for byte, if it has a `DKIM-Signature`.
    pub signed_headers: Option<Vec<u8>>,
}

/// The same for every copy of a report, whatever its trace headers and line ends.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Fingerprint {
    /// From its `Date` header alone, so that fingerprints sort roughly as reports arrive.
    pub second: u32,
    pub hash: [u8; 16],
}
