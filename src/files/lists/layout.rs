//! Works out from a file's first rows what separates its cells, which row is the header, and where the addresses are.
//!
//! A column is not taken for the addresses just because it has some: a sender or an error text has them too.

use serde_json::{Map, Value};

use super::rows::{NO_SEPARATOR, Row, Rows, Syntax};
use super::status_words::ListStatus;
use super::{Error, Result, bare_name, export, is_named, mailboxes};

const SAMPLE_ROWS: usize = 500;
const MOST_TITLE_ROWS: usize = 30;
/// Of two that fit equally well the later is taken: a comma is the likeliest to be part of a cell.
const SEPARATORS: [u8; 5] = [NO_SEPARATOR, b',', b'|', b';', b'\t'];

/// These make a row the header.
const ADDRESS_NAMES: &[&str] =
    &["email", "emails", "emailaddress", "emailaddresses", "mail", "address", "recipient", "recipientemail"];
/// A column whose name has one of these in it is about something else, whatever it holds.
const OTHER_SUBJECTS: &[&str] = &[
    "reason",
    "error",
    "diagnostic",
    "description",
    "detail",
    "response",
    "message",
    "subject",
    "note",
    "comment",
    "name",
    "sender",
    "from",
    "replyto",
    "returnpath",
    "edby",
];

pub struct Layout {
    pub syntax: Syntax,
    /// The header's cells, if there is one.
    pub names: Vec<String>,
    /// The lines before this one are the title and the header.
    pub first_line: u64,
    pub address: usize,
    /// The first rows below the header.
    pub sample: Vec<Row>,
}

impl Layout {
    /// `column` is the name or the number of the address column, if the operator gave it.
    pub fn of(start: &[u8], column: Option<&str>) -> Result<Self> {
        if start.iter().take(32).any(|&byte| byte == 0) {
            return Err(Error::NotText);
        }
        let mut layout = match json_keys(start)? {
            Some(names) => {
                let syntax = Syntax::JsonLines { keys: names.iter().map(|name| bare_name(name)).collect() };
                Self { sample: first_rows(start, &syntax)?, syntax, names, first_line: 1, address: 0 }
            }
            None => {
                let mut best = Self::separated_by(NO_SEPARATOR, start, column)?;
                for separator in SEPARATORS.into_iter().filter(|separator| start.contains(separator)) {
                    let other = Self::separated_by(separator, start, column)?;
                    best = std::cmp::max_by_key(best, other, |(fit, _)| *fit);
                }
                best.1
            }
        };
        layout.address = column.map_or_else(|| layout.address_column(), |wanted| layout.column_called(wanted))?;
        Ok(layout)
    }

    /// With how well it fits: whether it shows addresses, then whether it shows a header, then how many addresses.
    fn separated_by(separator: u8, start: &[u8], column: Option<&str>) -> Result<((bool, usize, usize), Self)> {
        let syntax = Syntax::Csv { separator };
        let rows = first_rows(start, &syntax)?;
        let least_width = if separator == NO_SEPARATOR { 1 } else { 2 };
        let named = named_header(&rows, least_width, column);
        let header = named.or_else(|| header_above_addresses(&rows).filter(|_| separator != NO_SEPARATOR));
        let names = header.map(|at| rows[at].cells().map(String::from).collect()).unwrap_or_default();
        let first = header.map_or_else(|| end_of_title(&rows), |at| at + 1);
        let first_line = rows.get(first).map_or_else(|| rows.last().map_or(1, |row| row.line + 1), |row| row.line);
        let layout = Self { syntax, names, first_line, address: 0, sample: rows[first..].to_vec() };

        let separated = || layout.sample.iter().filter(|row| row.width() >= least_width);
        let addresses_in = |column| separated().filter(|row| is_one_address(&row.cell(column))).count();
        let addresses = (0..layout.width()).map(addresses_in).max().unwrap_or(0);
        Ok(((addresses > 0, named.map_or(0, |_| layout.names.len()), addresses), layout))
    }

    pub fn width(&self) -> usize {
        self.sample.iter().map(Row::width).chain([self.names.len()]).max().unwrap_or(0)
    }

    pub fn name(&self, column: usize) -> &str {
        self.names.get(column).map_or("", String::as_str)
    }

    /// The sample's cells in this column that are not empty.
    pub fn values(&self, column: usize) -> Vec<String> {
        self.sample.iter().map(|row| row.cell(column).into_owned()).filter(|cell| !cell.is_empty()).collect()
    }

    /// Whether `export` wrote this, and so guarded its cells against spreadsheets.
    pub fn is_export(&self) -> bool {
        let has = |wanted| self.names.iter().any(|name| is_named(name, &[wanted]));
        ["address", "status", "source", "since"].into_iter().all(has)
    }

    fn label(&self, column: usize) -> String {
        Some(self.name(column))
            .filter(|name| !name.is_empty())
            .map_or_else(|| format!("column {}", column + 1), |name| format!("{name:?}"))
    }

    fn column_called(&self, wanted: &str) -> Result<usize> {
        let by_name = self.names.iter().position(|name| bare_name(name) == bare_name(wanted));
        let by_number = || wanted.parse::<usize>().ok()?.checked_sub(1).filter(|&column| column < self.width());
        by_name.or_else(by_number).ok_or_else(|| Error::NoSuchColumn {
            wanted: wanted.to_owned(),
            known: (0..self.width()).map(|column| self.label(column)).collect(),
        })
    }

    fn address_column(&self) -> Result<usize> {
        let could_be = |&column: &usize| {
            let (name, values) = (bare_name(self.name(column)), self.values(column));
            let addresses = values.iter().filter(|value| mailboxes::holds_any(value)).count();
            let is_well_filled = addresses * 2 >= values.len() && (!name.is_empty() || self.is_often_filled(column));
            addresses > 0
                && (self.width() == 1 || sounds_like_addresses(&name) || is_well_filled)
                && !OTHER_SUBJECTS.iter().any(|subject| name.contains(subject))
        };
        let mut possible: Vec<usize> = (0..self.width()).filter(could_be).collect();
        let by_name = self.names.iter().position(|name| is_named(name, ADDRESS_NAMES));
        // An empty "email" column does not make the addresses of another column the recipients.
        if let Some(column) = by_name.filter(|&column| possible.is_empty() || self.values(column).is_empty())
            && !possible.iter().any(|&other| is_named(self.name(other), ADDRESS_NAMES))
        {
            possible.insert(0, column);
        }
        match possible[..] {
            [column] => Ok(column),
            [] if self.sample.iter().all(Row::is_blank) => Ok(0),
            [] => Err(Error::NoAddressColumn),
            _ => Err(Error::SeveralAddressColumns(possible.iter().map(|&column| self.label(column)).collect())),
        }
    }

    /// False for the cells that one malformed row has pushed beyond the others.
    fn is_often_filled(&self, column: usize) -> bool {
        self.values(column).len() * 2 >= self.sample.iter().filter(|row| !row.is_blank()).count()
    }
}

fn first_rows(start: &[u8], syntax: &Syntax) -> Result<Vec<Row>> {
    let (mut reader, mut row, mut rows) = (Rows::new(start, syntax.clone()), Row::default(), Vec::new());
    while rows.len() < SAMPLE_ROWS && reader.read(&mut row)? {
        rows.push(std::mem::take(&mut row));
    }
    Ok(rows)
}

/// `None` if this is not JSON. An export leaves out its empty fields, so its keys are known beforehand.
fn json_keys(start: &[u8]) -> Result<Option<Vec<String>>> {
    let mut marks = start.iter().filter(|byte| !byte.is_ascii_whitespace());
    if !matches!((marks.next(), marks.next()), (Some(b'{'), Some(b'"')) | (Some(b'['), Some(b'{'))) {
        return Ok(None);
    }
    let mut keys: Vec<String> = Vec::new();
    for line in start.split(|byte| b"\r\n".contains(byte)).take(SAMPLE_ROWS) {
        let object = serde_json::from_slice::<Map<String, Value>>(line).unwrap_or_default();
        keys.extend(object.into_iter().map(|(key, _)| key));
    }
    if keys.is_empty() {
        return Err(Error::NotJsonLines);
    }
    if ["address", "status"].iter().all(|ours| keys.iter().any(|key| is_named(key, &[ours]))) {
        keys.extend(export::COLUMNS.map(String::from));
    }
    keys.sort_by_cached_key(|key| bare_name(key));
    keys.dedup_by_key(|key| bare_name(key));
    Ok(Some(keys))
}

fn is_one_address(cell: &str) -> bool {
    cell.contains('@') && mailboxes::read(cell).is_ok_and(|addresses| addresses.len() == 1)
}

fn has_address(row: &Row) -> bool {
    row.cells().any(|cell| mailboxes::holds_any(&cell))
}

fn sounds_like_addresses(bare_name: &str) -> bool {
    bare_name.contains("mail") || ADDRESS_NAMES.contains(&bare_name)
}

/// The fullest row that names an address column, since a title may name one too.
fn named_header(rows: &[Row], least_width: usize, column: Option<&str>) -> Option<usize> {
    let wanted = column.filter(|name| name.parse::<usize>().is_err()).map(bare_name);
    let names_addresses = |cell: &str| is_named(cell, ADDRESS_NAMES) || Some(bare_name(cell)) == wanted;
    let is_header =
        |row: &Row| row.width() >= least_width && row.cells().any(|cell| names_addresses(&cell)) && !has_address(row);
    let headers = rows.iter().enumerate().take(MOST_TITLE_ROWS).filter(|(_, row)| is_header(row));
    headers.rev().max_by_key(|(_, row)| row.cells().filter(|cell| !cell.is_empty()).count()).map(|(at, _)| at)
}

/// A header in words that we do not know: the row with a label above the first address.
fn header_above_addresses(rows: &[Row]) -> Option<usize> {
    let first = rows.iter().position(has_address)?;
    let column = rows[first].cells().position(|cell| mailboxes::holds_any(&cell))?;
    let is_header = |row: &Row| {
        let labels = row.cells().filter(|cell| !cell.is_empty()).count();
        let repeats_data =
            |(n, cell): (usize, _)| cell == rows[first].cell(n) && ListStatus::of(&rows[first].cell(n)).is_some();
        labels > 1
            && !row.cell(column).is_empty()
            && !row.raw.contains(&b'@')
            && !row.cells().enumerate().any(repeats_data)
    };
    let headers = rows[..first].iter().enumerate().filter(|(_, row)| is_header(row));
    let likeness = |row: &Row| (sounds_like_addresses(&bare_name(&row.cell(column))), row.width());
    headers.rev().max_by_key(|(_, row)| likeness(row)).map(|(at, _)| at)
}

/// Without a header, the list starts at the first row that was meant to be an address, as `ann.example.org` was.
fn end_of_title(rows: &[Row]) -> usize {
    let is_meant = |row: &Row| row.raw.contains(&b'@') || row.raw.contains(&b'.') && !row.raw.contains(&b' ');
    rows.iter().position(is_meant).unwrap_or(0)
}
