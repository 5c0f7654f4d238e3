//! Reads the rows of a suppression list, another provider's or our own.
//!
//! A row is imported only if it says "do not mail", or the list has no column that could say otherwise. If one column
//! says that the address may be mailed, it is not imported.

use std::borrow::Cow;
use std::str::FromStr;

use serde::Deserialize;
use serde::de::IntoDeserializer;

use super::columns::{Columns, StatusColumn, is_code, quotes_code};
use super::dates::{self, Date, DateOrder};
use super::status_words::{ListStatus, NOT_SUPPRESSED, UNMARKED, is_absent, yes_or_no};
use super::{BadRow, Error, ListFile, Result, Row, bare_name, export, whole_number};
use crate::admin::{Exported, Listed};
use crate::classify::Reader;
use crate::model::{Address, Class, Evidence, Reason, Source, Verdict, text};

const LONGEST_REPLY: usize = 1000;

/// What one row asks for.
pub enum Meaning {
    Suppress(Listed),
    /// The text says how the address stands instead, as in "subscribed".
    Spare(&'static str),
    Bad(BadRow),
}

pub struct SuppressionList {
    list_file: ListFile,
    columns: Columns,
    /// Where the columns of `export::COLUMNS` are, if this is an export.
    exported: Option<[Option<usize>; export::COLUMNS.len()]>,
    date_order: Option<DateOrder>,
    reader: Reader,
    row: Row,
}

/// What the columns of one row say, taken together.
#[derive(Default)]
struct RowStatus<'a> {
    /// The first word against the address.
    against: Option<Cow<'a, str>>,
    spared_as: Option<&'static str>,
    unknown_word: Option<Cow<'a, str>>,
    /// The column that says since when.
    dated_in: Option<usize>,
}

impl<'a> RowStatus<'a> {
    fn add(&mut self, status: Option<ListStatus>, word: impl Into<Cow<'a, str>>) {
        match status {
            Some(ListStatus::DoNotMail) => self.against = self.against.take().or(Some(word.into())),
            Some(ListStatus::Spare(status)) => self.spared_as = self.spared_as.or(Some(status)),
            None => self.unknown_word = Some(word.into()),
        }
    }
}

impl SuppressionList {
    /// `reader` judges the servers' replies that the list quotes. With `is_vouched_for`, the operator has said that
    /// this is a suppression list, however it looks.
    pub fn new(
        list_file: ListFile,
        reader: Reader,
        date_order: Option<DateOrder>,
        is_vouched_for: bool,
    ) -> Result<Self> {
        let (layout, columns) = (&list_file.layout, Columns::of(&list_file.layout));
        if let Some(sign) = columns.sign_of_a_mailing_list(layout).filter(|_| !is_vouched_for) {
            return Err(Error::MailingList(sign.clone()));
        }
        let dated = columns.status_columns.iter().map(|&(column, _)| column).chain(columns.date).chain(columns.expiry);
        let dates: Vec<String> = dated.flat_map(|column| layout.values(column)).collect();
        let position = |name| layout.names.iter().position(|known| bare_name(known) == bare_name(name));
        let exported = layout.is_export().then(|| export::COLUMNS.map(position));
        let date_order = date_order.or_else(|| DateOrder::shown_by(&dates));
        Ok(Self { list_file, columns, exported, date_order, reader, row: Row::default() })
    }

    fn meaning(&self, addresses: Vec<Address>) -> std::result::Result<Meaning, String> {
        let [address] = addresses.try_into().map_err(|addresses: Vec<_>| match addresses.len() {
            0 => "this row has no address".to_owned(),
            count => format!("this cell has {count} addresses: give each a row of its own"),
        })?;
        let named = self.list_file.layout.names.len();
        if named > 0 && self.row.cells().skip(named).any(|cell| !cell.is_empty()) {
            return Err("this row has more cells than the header: a cell with a separator in it needs quotes".into());
        }
        let (origin, reason) = (self.origin()?, self.cell(self.columns.reason));
        let mut row_status = self.row_status();
        // In our own export the status decides, so the reason is not judged again.
        if origin.is_none() {
            self.add_reason(reason, &address, &mut row_status);
        }
        if let Some(status) = row_status.spared_as {
            return Ok(Meaning::Spare(status));
        }
        if let Some(word) = row_status.unknown_word.as_deref().map(|word| text::clip(word, 100)) {
            return Err(format!("it is not clear whether {word:?} means \"do not mail\": if so, write \"suppressed\""));
        }
        if row_status.against.is_none() && !self.columns.status_columns.is_empty() {
            return Ok(Meaning::Spare(UNMARKED));
        }
        let since = self.date(row_status.dated_in.or(self.columns.date))?;
        let words = |column: Option<usize>| match origin {
            Some(_) => {
                column.map(|column| self.list_file.exported_cell(&self.row, column)).filter(|text| !text.is_empty())
            }
            None => text::field(&self.cell(column)),
        };
        Ok(Meaning::Suppress(Listed {
            address,
            reason: words(self.columns.reason).or_else(|| row_status.against.and_then(|word| text::field(&word))),
            since: since.map(|date| date.time),
            not_before: since.map(|date| date.earliest),
            until: self.date(self.columns.expiry)?.map(|date| date.time),
            note: words(self.columns.note),
            origin: origin.map(Box::new),
        }))
    }

    fn cell(&self, column: Option<usize>) -> Cow<'_, str> {
        column.map(|column| self.row.cell(column)).filter(|cell| !is_absent(cell)).unwrap_or_default()
    }

    fn date(&self, column: Option<usize>) -> std::result::Result<Option<Date>, String> {
        let cell = self.cell(column);
        (!cell.is_empty()).then(|| dates::read(&cell, self.date_order)).transpose()
    }

    fn row_status(&self) -> RowStatus<'_> {
        let mut row_status = RowStatus::default();
        for (column, status_column) in &self.columns.status_columns {
            let cell = self.cell(Some(*column));
            match status_column {
                _ if cell.is_empty() => {}
                StatusColumn::Word => row_status.add(ListStatus::of(&cell), cell),
                StatusColumn::Flag(status, name) => match yes_or_no(&cell) {
                    Some(true) => row_status.add(Some(*status), name),
                    Some(false) => {}
                    // Taken for a date here, and the row is bad if it is none.
                    None if *status == ListStatus::DoNotMail && cell.contains(|c: char| c.is_ascii_digit()) => {
                        row_status.dated_in = row_status.dated_in.or(Some(*column));
                        row_status.add(Some(*status), name);
                    }
                    None => row_status.add(None, cell),
                },
            }
        }
        row_status
    }

    /// Providers keep soft bounces and blocks in the same form as dead addresses, and only the reply tells them apart.
    fn add_reason<'a>(&'a self, reason: Cow<'a, str>, address: &Address, row_status: &mut RowStatus<'a>) {
        let code = self.cell(self.columns.code);
        if !code.is_empty() && !is_code(&code) {
            row_status.add(ListStatus::of(&code), code.clone());
        }
        if let Some(status) = ListStatus::of(&reason) {
            return row_status.add(Some(status), reason);
        }
        let reply = text::clip(&reason, LONGEST_REPLY);
        let is_reply = self.columns.has_replies || quotes_code(reply);
        let status = match code.as_bytes().first().filter(|_| is_code(&code)) {
            Some(b'2') => NOT_SUPPRESSED,
            Some(b'4') => ListStatus::of_reply(Class::Soft),
            // Mailgun's own codes, for an address that it had suppressed before.
            Some(b'6') => ListStatus::DoNotMail,
            Some(_) => ListStatus::of_reply(
                self.reader.judge_reply(&format!("{} {reply}", whole_number(&code)), address).class,
            ),
            None if reason.is_empty() => return,
            None => match self.reader.judge_reply(reply, address) {
                verdict if is_reply || verdict.reason == Reason::MailboxFull => ListStatus::of_reply(verdict.class),
                _ => return,
            },
        };
        // A reply can keep an address from being imported. It imports one only if the list has no status column.
        if status != ListStatus::DoNotMail || self.columns.status_columns.is_empty() {
            row_status.add(Some(status), code);
        }
    }

    /// What a row of our own export says of where its suppression came from.
    fn origin(&self) -> std::result::Result<Option<Exported>, String> {
        let Some([_, _, reason, source, _, _, details @ ..]) = self.exported else { return Ok(None) };
        let [code, diagnostic, rule, remote_server, evidence, _, provisional, incident, scope] = details;
        let Ok(source) = Source::from_str(&self.cell(source).to_lowercase()) else { return Ok(None) };
        let text = |column: Option<usize>| {
            column.map(|column| self.list_file.exported_cell(&self.row, column)).filter(|text| !text.trim().is_empty())
        };
        let evidence = Some(self.cell(evidence).to_lowercase()).filter(|name| !name.is_empty());
        let evidence = evidence.map(|name| Evidence::deserialize(name.into_deserializer())).transpose();
        let evidence = evidence.map_err(|error: serde::de::value::Error| format!("the evidence: {error}"))?;
        let verdict = text(rule).zip(self.cell(reason).parse::<Reason>().ok()).map(|(rule, reason)| Verdict {
            class: match source {
                Source::SoftHistory => Class::Soft,
                Source::Complaint => Class::Complaint,
                _ => Class::Hard,
            },
            reason,
            status: text(code),
            diagnostic: text(diagnostic).unwrap_or_default(),
            rule,
            remote_server: text(remote_server),
            link: None,
        });
        let provisional = yes_or_no(&self.cell(provisional)) == Some(true);
        let incident = whole_number(&self.cell(incident)).parse().ok();
        let scope = text(scope).map(|name| name.trim().parse()).transpose()?;
        Ok(Some(Exported { source, verdict, evidence, provisional, incident, scope }))
    }
}

impl Iterator for SuppressionList {
    type Item = Result<Meaning>;

    fn next(&mut self) -> Option<Result<Meaning>> {
        loop {
            if let Err(error) = self.list_file.read(&mut self.row).map(|more| more.then_some(())).transpose()? {
                return Some(Err(error));
            }
            if let Some(addresses) = self.list_file.addresses(&self.row) {
                let meaning = addresses.and_then(|addresses| self.meaning(addresses).map_err(|why| self.row.bad(why)));
                return Some(Ok(meaning.unwrap_or_else(Meaning::Bad)));
            }
        }
    }
}
