//! Reads the fields of a delivery status notification (RFC 3464), also when they are pasted into plain text.
//!
//! A field that is missing, doubled or malformed costs only itself.

use super::addresses::{self, without_type};
use super::headers::field_name;
use super::{Action, Delivery, text};
use crate::report::{FoundIn, Limit};
use crate::status::Status;

#[derive(Debug, Default)]
pub struct DeliveryStatus {
    pub reporting_server: Option<String>,
    pub envelope_id: Option<String>,
    pub deliveries: Vec<Delivery>,
}

#[derive(Clone, Copy, PartialEq)]
enum Field {
    OriginalRecipient,
    FinalRecipient,
    Action,
    Status,
    Diagnostic,
    RemoteServer,
    WillRetry,
}

const FIELDS: [(&str, Field); 7] = [
    ("Original-Recipient", Field::OriginalRecipient),
    ("Final-Recipient", Field::FinalRecipient),
    ("Action", Field::Action),
    ("Status", Field::Status),
    ("Diagnostic-Code", Field::Diagnostic),
    ("Remote-MTA", Field::RemoteServer),
    ("Will-Retry-Until", Field::WillRetry),
];

/// The fields about one recipient.
#[derive(Default)]
struct Group<'a>([Option<&'a str>; FIELDS.len()]);

/// Each field of `text` as its name, its value and whether a blank line precedes it. Folds may lack their indent.
pub fn fields(text: &str) -> impl Iterator<Item = (&str, &str, bool)> {
    let (mut lines, mut offset) = (text.split_inclusive('\n').peekable(), 0);
    let opens_field = |line: &str| field_name(line.as_bytes()).is_some_and(|(name, _)| name[0].is_ascii_alphabetic());
    let is_indented_field = |line: &str| {
        field_name(line.trim_start().as_bytes())
            .is_some_and(|(name, _)| FIELDS.iter().any(|(known, _)| name.eq_ignore_ascii_case(known.as_bytes())))
    };
    std::iter::from_fn(move || {
        let mut after_blank = false;
        loop {
            let line = lines.next()?;
            let start = offset + line.len() - line.trim_start().len();
            offset += line.len();
            let Some((name, value)) = field_name(line.trim_start().as_bytes()) else {
                after_blank |= line.trim().is_empty();
                continue;
            };
            let continues = |next: &&str| !(next.trim().is_empty() || opens_field(next) || is_indented_field(next));
            while let Some(fold) = lines.next_if(continues) {
                offset += fold.len();
            }
            return Some((&text[start..start + name.len()], text[start + value..offset].trim(), after_blank));
        }
    })
}

pub fn read(text: &str) -> Result<DeliveryStatus, Limit> {
    let mut report = DeliveryStatus::default();
    let mut groups: Vec<Group> = Vec::new();
    let mut fields = fields(text).peekable();
    while let Some((name, value, after_blank)) = fields.next() {
        if name.eq_ignore_ascii_case("Reporting-MTA") && report.reporting_server.is_none() {
            report.reporting_server = server_name(value);
        } else if name.eq_ignore_ascii_case("Original-Envelope-Id") {
            report.envelope_id = text::field(value);
        }
        let Some(&(_, field)) = FIELDS.iter().find(|(known, _)| name.eq_ignore_ascii_case(known)) else { continue };
        let before_final = fields.peek().is_some_and(|(name, ..)| name.eq_ignore_ascii_case("Final-Recipient"));
        if groups.last().is_none_or(|group| group.is_over(field, after_blank, before_final)) {
            groups.push(Group::default());
        }
        if groups.len() > Limit::Recipients.most() {
            return Err(Limit::Recipients);
        }
        if let Some(group) = groups.last_mut() {
            group.0[field as usize].get_or_insert(value);
        }
    }
    // A name with nothing after it may have been cut short, and be somebody else's.
    groups.retain(|group| group.has_outcome() || group.get(Field::Diagnostic).is_some());
    report.deliveries = groups.iter().map(Group::delivery).collect();
    Ok(report)
}

impl Group<'_> {
    fn get(&self, field: Field) -> Option<&str> {
        self.0[field as usize]
    }

    fn names_recipient(&self) -> bool {
        self.get(Field::FinalRecipient).or(self.get(Field::OriginalRecipient)).is_some()
    }

    fn has_outcome(&self) -> bool {
        self.get(Field::Action).or(self.get(Field::Status)).is_some()
    }

    /// Whether `next` is about another recipient. Blank lines alone do not tell: some servers set none, some many.
    fn is_over(&self, next: Field, after_blank: bool, before_final: bool) -> bool {
        let is_repeated = self.get(next).is_some();
        match next {
            Field::FinalRecipient => is_repeated,
            Field::OriginalRecipient => {
                is_repeated || (self.names_recipient() && self.has_outcome() && (after_blank || before_final))
            }
            _ => is_repeated && (after_blank || next == Field::Action),
        }
    }

    fn delivery(&self) -> Delivery {
        let last = self.get(Field::FinalRecipient).and_then(addresses::in_field);
        let original = self.get(Field::OriginalRecipient).and_then(addresses::in_field);
        let is_still_encoded = |original: &str| {
            last.as_ref().is_some_and(|last| original.replace("+2b", "+").replace("+3d", "=") == last.as_str())
        };
        let (address, found_in, forwarded_to) = match original {
            Some(original) if is_still_encoded(original.as_str()) => (last, FoundIn::OriginalRecipient, None),
            Some(original) => (Some(original), FoundIn::OriginalRecipient, last),
            None => (last, FoundIn::FinalRecipient, None),
        };
        let status = self.get(Field::Status).and_then(|value| Status::all_in(value).next());
        let diagnostic = self.get(Field::Diagnostic).map(without_type).unwrap_or_default();
        Delivery {
            recipient: address.map(|address| (address, found_in)),
            forwarded_to,
            action: self.action(status),
            status,
            diagnostic: text::clip(diagnostic, super::LONGEST_PASSAGE).to_owned(),
            passage: self.get(Field::Status).and_then(comment).unwrap_or_default(),
            remote_server: self.get(Field::RemoteServer).and_then(server_name),
        }
    }

    fn action(&self, status: Option<Status>) -> Option<Action> {
        let action = text::clip(self.get(Field::Action).unwrap_or_default(), 5).to_ascii_lowercase();
        match action.as_str() {
            "faile" | "failu" | "expir" => Some(Action::Failed),
            "delay" | "defer" => Some(Action::Delayed),
            "deliv" | "relay" | "expan" | "succe" => Some(Action::Delivered),
            _ if status.is_some_and(|status| status.class == 2) => Some(Action::Delivered),
            _ => self.get(Field::WillRetry).map(|_| Action::Delayed),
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
