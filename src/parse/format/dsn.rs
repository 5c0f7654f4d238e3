//! Reads the fields of a delivery status notification (RFC 3464), also when they are pasted into plain text.
//!
//! A field that is missing, doubled or malformed costs only itself.

use crate::model::{Address, FoundIn, Limit, NamedBy, Status, text};
use crate::parse::mail::addresses::{self, without_type};
use crate::parse::mail::fields::{SUPPLEMENTARY_INFO, fields};
use crate::parse::{Action, Delivery, LONGEST_PASSAGE};

#[derive(Debug, Default)]
pub struct DeliveryStatus<'a> {
    pub reporting_server: Option<String>,
    pub envelope_id: Option<String>,
    /// The `Arrival-Date` field, unparsed.
    pub arrival_date: Option<&'a str>,
    pub deliveries: Vec<Delivery>,
}

#[derive(Clone, Copy, PartialEq)]
enum Name {
    OriginalRecipient,
    FinalRecipient,
    ActualRecipient,
    Action,
    Status,
    Diagnostic,
    Supplementary,
    RemoteServer,
    WillRetry,
}

const FIELDS: [(&str, Name); 9] = [
    ("Original-Recipient", Name::OriginalRecipient),
    ("Final-Recipient", Name::FinalRecipient),
    // Sendmail keeps an alias as the final recipient, and names its target here.
    ("X-Actual-Recipient", Name::ActualRecipient),
    ("Action", Name::Action),
    ("Status", Name::Status),
    ("Diagnostic-Code", Name::Diagnostic),
    (SUPPLEMENTARY_INFO, Name::Supplementary),
    ("Remote-MTA", Name::RemoteServer),
    ("Will-Retry-Until", Name::WillRetry),
];

/// The fields about one recipient.
#[derive(Default)]
struct Group<'a> {
    values: [Option<&'a str>; FIELDS.len()],
    /// A field that names the recipient may be part of a remote server's reply.
    may_be_quoted: bool,
}

/// Whether a notice has status fields of its own, and not only in a reply that it quotes.
pub fn is_pasted_in(notice: &str) -> bool {
    fields(notice).any(|field| !field.may_be_quoted && (field.is("Final-Recipient") || field.is("Original-Recipient")))
}

pub fn read(text: &str) -> Result<DeliveryStatus<'_>, Limit> {
    let mut report = DeliveryStatus::default();
    let mut groups: Vec<Group> = Vec::new();
    let mut fields = fields(text).peekable();
    while let Some(found) = fields.next() {
        if found.is("Reporting-MTA") && report.reporting_server.is_none() {
            report.reporting_server = server_name(found.value);
        } else if found.is("Original-Envelope-Id") && !found.may_be_quoted {
            report.envelope_id = text::field(found.value);
        } else if found.is("Arrival-Date") && !found.may_be_quoted {
            report.arrival_date = Some(found.value);
        }
        let Some(&(_, field)) = FIELDS.iter().find(|(name, _)| found.is(name)) else { continue };
        let before_final = fields.peek().is_some_and(|next| next.is("Final-Recipient"));
        if groups.last().is_none_or(|group| group.is_over(field, found.is_after_blank, before_final)) {
            groups.push(Group::default());
        }
        if groups.len() > Limit::Recipients.most() {
            return Err(Limit::Recipients);
        }
        if let Some(group) = groups.last_mut() {
            group.values[field as usize].get_or_insert(found.value);
            group.may_be_quoted |=
                found.may_be_quoted && matches!(field, Name::FinalRecipient | Name::OriginalRecipient);
        }
    }
    // A name with nothing after it may have been cut short, and be somebody else's.
    groups.retain(|group| group.has_outcome() || group.get(Name::Diagnostic).is_some());
    report.deliveries = groups.iter().map(Group::delivery).collect();
    Ok(report)
}

impl Group<'_> {
    fn get(&self, field: Name) -> Option<&str> {
        self.values[field as usize]
    }

    fn names_recipient(&self) -> bool {
        self.get(Name::FinalRecipient).or(self.get(Name::OriginalRecipient)).is_some()
    }

    fn has_outcome(&self) -> bool {
        self.get(Name::Action).or(self.get(Name::Status)).is_some()
    }

    /// Whether `next` is about another recipient. Blank lines alone do not tell: some servers set none, some many.
    fn is_over(&self, next: Name, after_blank: bool, before_final: bool) -> bool {
        let is_repeated = self.get(next).is_some();
        match next {
            Name::FinalRecipient => is_repeated,
            Name::OriginalRecipient => {
                is_repeated || (self.names_recipient() && self.has_outcome() && (after_blank || before_final))
            }
            _ => is_repeated && (after_blank || next == Name::Action),
        }
    }

    fn delivery(&self) -> Delivery {
        let (last, last_named_by) = self.get(Name::FinalRecipient).and_then(addresses::in_field).unzip();
        let original = self.get(Name::OriginalRecipient).and_then(|value| {
            // An xtext (RFC 3461 §4) may have been copied undecoded.
            let decoded = (!value.contains('@')).then(|| value.replace("+40", "@").replace("+2B", "+"));
            addresses::in_field(decoded.as_deref().unwrap_or(value))
        });
        let is_last = |original: &Address| {
            let decoded = || original.as_str().replace("+2b", "+").replace("+3d", "=");
            last.as_ref().is_some_and(|last| last == original || last.as_str() == decoded())
        };
        let (address, found_in, named_by, forwarded_to) = match original {
            Some((original, _)) if is_last(&original) => (last, FoundIn::OriginalRecipient, last_named_by, None),
            // The server only repeats the sender's `ORCPT`.
            Some((original, by)) => {
                let target =
                    last.or_else(|| addresses::local_to(&original, without_type(self.get(Name::FinalRecipient)?)));
                (Some(original), FoundIn::OriginalRecipient, Some(by.max(NamedBy::Sender)), target)
            }
            None => (last, FoundIn::FinalRecipient, last_named_by, None),
        };
        let actual = || addresses::local_to(address.as_ref()?, without_type(self.get(Name::ActualRecipient)?));
        let forwarded_to = actual().or(forwarded_to);
        let status = self.get(Name::Status).and_then(|value| Status::all_in(value).next());
        let diagnostic = self.get(Name::Diagnostic).map(without_type).filter(|text| !text.is_empty());
        let diagnostic = diagnostic.or(self.get(Name::Supplementary)).unwrap_or_default();
        Delivery {
            recipient: address.map(|address| (address, found_in)),
            named_by: named_by.filter(|_| !self.may_be_quoted).unwrap_or(NamedBy::Anyone),
            forwarded_to,
            is_piped: found_in == FoundIn::OriginalRecipient
                && self.get(Name::FinalRecipient).is_some_and(addresses::is_pipe_or_file),
            action: self.action(status),
            status,
            diagnostic: text::clip(diagnostic, LONGEST_PASSAGE).to_owned(),
            passage: self.get(Name::Status).and_then(comment).unwrap_or_default(),
            remote_server: self.get(Name::RemoteServer).and_then(server_name),
        }
    }

    fn action(&self, status: Option<Status>) -> Option<Action> {
        let action = text::clip(self.get(Name::Action).unwrap_or_default(), 5).to_ascii_lowercase();
        match action.as_str() {
            "faile" | "failu" | "expir" => Some(Action::Failed),
            "delay" | "defer" => Some(Action::Delayed),
            "deliv" | "relay" | "expan" | "succe" => Some(Action::Delivered),
            _ if status.is_some_and(|status| status.class == 2) => Some(Action::Delivered),
            _ => self.get(Name::WillRetry).map(|_| Action::Delayed),
        }
    }
}

/// Some servers give their only words as a comment on the status. Others merely spell out the code there.
fn comment(status: &str) -> Option<String> {
    text::field(status.split_once('(')?.1.trim_end_matches(')')).map(|comment| comment + "\n\n")
}

pub fn server_name(value: &str) -> Option<String> {
    text::field(without_type(value).split_whitespace().next()?.trim_end_matches(['.', ';']))
}
