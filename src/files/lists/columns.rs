//! What the columns of a suppression list are for, by their names and, where those say nothing, by their first values.

use super::layout::Layout;
use super::status_words::{ListStatus, is_absent};
use super::{bare_name, dates, export, is_named, whole_number};
use crate::model::{Status, refusal_codes, reply_code};

/// In each of these lists, the first name that a file has is the one that counts.
const REASONS: &[&str] = &["reason", "suppressionreason", "bouncereason", "unsubreason"];
const REPLIES: &[&str] = &["error", "diagnostic", "diagnosticcode", "response"];
const DESCRIPTIONS: &[&str] = &["description", "details"];
const DATES: &[&str] = &[
    "since",
    "suppressedat",
    "lastupdatetime",
    "updatedat",
    "createdat",
    "created",
    "createdon",
    "date",
    "dateadded",
    "addedat",
    "added",
    "timestamp",
    "time",
];
const EXPIRIES: &[&str] = &["until", "expires", "expiresat"];
const NOTES: &[&str] = &["note", "notes", "comment", "comments"];
const CODES: &[&str] = &["code", "statuscode", "errorcode", "smtpcode", "status"];

/// Only a list of members has these.
const MEMBERSHIP: &[&str] = &[
    "firstname",
    "lastname",
    "fullname",
    "surname",
    "memberrating",
    "optintime",
    "confirmtime",
    "subscribedat",
    "subscribedon",
    "signupdate",
    "signedup",
    "joined",
    "attributes",
];

/// A column that says whether its row is to be suppressed.
pub enum StatusColumn {
    /// Words such as `blocklisted` and `enabled`.
    Word,
    /// Yes or no to the standing that the column is named after, or the date of it, as in `bounced_at`.
    Flag(ListStatus, String),
}

pub struct Columns {
    pub status_columns: Vec<(usize, StatusColumn)>,
    /// An SMTP reply code or an enhanced status code.
    pub code: Option<usize>,
    pub reason: Option<usize>,
    pub date: Option<usize>,
    pub expiry: Option<usize>,
    pub note: Option<usize>,
    /// Whether every reason is a server's reply, even one without a code.
    pub has_replies: bool,
    gives_cause: bool,
}

impl Columns {
    pub fn of(layout: &Layout) -> Self {
        let others = || (0..layout.width()).filter(|&column| column != layout.address);
        let named = |name: &&str| others().find(|&column| is_named(layout.name(column), &[name]));
        let first_of = |names: &[&str]| names.iter().find_map(named);
        let unnamed = |is_such: fn(&str) -> bool| {
            others().find(|&column| layout.names.is_empty() && mostly(&layout.values(column), is_such))
        };
        let stated_reason = first_of(REASONS).or_else(|| first_of(REPLIES)).or_else(|| unnamed(quotes_code));
        let reason = stated_reason.or_else(|| first_of(DESCRIPTIONS));
        let for_codes = || CODES.iter().filter_map(named);
        let has_codes = |&column: &usize| layout.values(column).iter().any(|value| is_code(value));
        let is_empty = |&column: &usize| layout.values(column).is_empty() && reason.is_some();
        let code = for_codes().find(has_codes).or_else(|| for_codes().find(is_empty)).or_else(|| unnamed(is_code));
        // In an export, the status alone speaks: a rule may well be called `mailbox-full`.
        let is_detail = |name: &str| layout.is_export() && name != "status" && export::COLUMNS.contains(&name);
        let unexplained = others()
            .filter(|&column| ![code, reason].contains(&Some(column)) && !is_detail(&bare_name(layout.name(column))));
        Self {
            status_columns: unexplained.filter_map(|column| Some((column, status_column(layout, column)?))).collect(),
            date: first_of(DATES).or_else(|| unnamed(|cell| cell.contains('-') && dates::read(cell, None).is_ok())),
            expiry: first_of(EXPIRIES),
            note: first_of(NOTES),
            has_replies: code.is_some() || reason.is_some() && reason == first_of(REPLIES),
            gives_cause: code.or(stated_reason).is_some(),
            code,
            reason,
        }
    }

    /// The column that shows this to be a list of members, unless another says who must not be mailed.
    pub fn sign_of_a_mailing_list<'a>(&self, layout: &'a Layout) -> Option<&'a String> {
        let is_silent = self.status_columns.is_empty() && !self.gives_cause;
        layout.names.iter().find(|name| is_silent && is_named(name, MEMBERSHIP))
    }
}

fn status_column(layout: &Layout, column: usize) -> Option<StatusColumn> {
    let (name, values) = (bare_name(layout.name(column)), layout.values(column));
    let is_known = |value: &str| ListStatus::of(value).is_some();
    let ends_with = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    let has_words = if ends_with(&["status", "event", "bouncetype"]) || name == "type" {
        !mostly(&values, is_code)
    } else if ends_with(&["state", "type", "class", "severity"]) {
        values.iter().any(|value| is_known(value))
    } else {
        !ends_with(&["name", "source", "tag", "tags"]) && !NOTES.contains(&name.as_str()) && mostly(&values, is_known)
    };
    if has_words { Some(StatusColumn::Word) } else { flag(&name) }
}

fn flag(name: &str) -> Option<StatusColumn> {
    let name = ["is", "has", "email"].iter().find_map(|start| name.strip_prefix(start)).unwrap_or(name);
    if let Some(status) = ListStatus::of(name) {
        return Some(StatusColumn::Flag(status, name.to_owned()));
    }
    // The date of a subscription says nothing against a later bounce.
    let word = ["at", "on", "date", "time"].iter().find_map(|end| name.strip_suffix(end))?;
    let word = match word {
        "clean" => "cleaned",
        "unsub" => "unsubscribed",
        word => word,
    };
    (ListStatus::of(word)? == ListStatus::DoNotMail).then(|| StatusColumn::Flag(ListStatus::DoNotMail, word.to_owned()))
}

fn mostly(values: &[String], is_such: impl Fn(&str) -> bool) -> bool {
    let present = || values.iter().filter(|value| !is_absent(value));
    present().filter(|value| is_such(value)).count() * 2 > present().count()
}

/// 550 or 5.1.1.
pub fn is_code(cell: &str) -> bool {
    matches!(reply_code(whole_number(cell)), Some(200..300 | 400..700)) || cell.parse::<Status>().is_ok()
}

/// Whether this is what a server said, and not what a person noted.
pub fn quotes_code(text: &str) -> bool {
    refusal_codes(text).next().is_some() || Status::innermost(text).is_some()
}
