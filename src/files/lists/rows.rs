//! Cuts text into rows: CSV (RFC 4180) with any separator and line ends, or JSON Lines.
//!
//! Every byte belongs to exactly one row, so the rows put together are the text again.

use std::borrow::Cow;
use std::io::BufRead;

use csv_core::{ReadRecordResult, ReaderBuilder};
use serde_json::{Map, Value};

use super::{BadRow, Error, Result, bare_name};

const LONGEST_ROW: usize = 1 << 20;
/// No text has it, so the whole line is one cell.
pub const NO_SEPARATOR: u8 = 0xff;

#[derive(Clone)]
pub enum Syntax {
    Csv {
        separator: u8,
    },
    /// The cells of a row are the values of these keys.
    JsonLines {
        keys: Vec<String>,
    },
}

#[derive(Clone, Default)]
pub struct Row {
    /// Where it starts, counted from 1.
    pub line: u64,
    /// As in the file, with its line end.
    pub raw: Vec<u8>,
    cells: Vec<u8>,
    ends: Vec<usize>,
    width: usize,
    /// Why its cells are not to be trusted.
    flaw: Option<String>,
}

impl Row {
    pub fn width(&self) -> usize {
        self.width
    }

    /// Empty beyond the last one.
    pub fn exact_cell(&self, column: usize) -> Cow<'_, str> {
        let bytes = self.bytes(column);
        str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
    }

    /// Without the spaces around it, nor the quotes that a space after the separator hid from the parser.
    pub fn cell(&self, column: usize) -> Cow<'_, str> {
        fn trimmed(text: &str) -> &str {
            let quoted = text.strip_prefix(" \"").and_then(|rest| rest.trim_end().strip_suffix('"'));
            quoted.unwrap_or(text).trim()
        }
        match self.exact_cell(column) {
            Cow::Borrowed(text) => trimmed(text).into(),
            Cow::Owned(text) => trimmed(&text).to_owned().into(),
        }
    }

    pub fn cells(&self) -> impl Iterator<Item = Cow<'_, str>> {
        (0..self.width).map(|column| self.cell(column))
    }

    pub fn is_blank(&self) -> bool {
        self.flaw.is_none() && self.cells().all(|cell| cell.is_empty())
    }

    pub fn check(&self) -> std::result::Result<(), BadRow> {
        self.flaw.as_ref().map_or(Ok(()), |flaw| Err(self.bad(flaw)))
    }

    pub fn bad(&self, cause: impl ToString) -> BadRow {
        BadRow { line: self.line, cause: cause.to_string() }
    }

    fn bytes(&self, column: usize) -> &[u8] {
        let Some(&end) = self.ends[..self.width].get(column) else { return &[] };
        &self.cells[column.checked_sub(1).map_or(0, |before| self.ends[before])..end]
    }

    /// A stray quote makes one cell of all the rows up to the next quote, and nothing may hide in there.
    fn has_stray_quote(&self) -> bool {
        let mut rest = &self.raw[..];
        (0..self.width).map(|column| self.bytes(column)).filter(|cell| line_ends(cell) > 0).any(|cell| {
            let doubled = cell.split(|&byte| byte == b'"').collect::<Vec<_>>().join(&b"\"\""[..]);
            let quoted = [b"\"", &doubled[..], b"\""].concat();
            memchr::memmem::find(rest, &quoted).map(|start| rest = &rest[start + quoted.len()..]).is_none()
        })
    }

    fn take_json(&mut self, keys: &[String]) {
        (self.cells, self.ends, self.width) = (Vec::new(), Vec::new(), 0);
        if self.raw.trim_ascii().is_empty() {
            return;
        }
        let Ok(object) = serde_json::from_slice::<Map<String, Value>>(&self.raw) else {
            return self.flaw = Some("this is not a JSON object".into());
        };
        let values: Vec<_> = object.iter().map(|(key, value)| (bare_name(key), value)).collect();
        for key in keys {
            match values.iter().find_map(|(name, value)| (name == key).then_some(value)) {
                Some(Value::String(text)) => self.cells.extend(text.bytes()),
                Some(Value::Null) | None => {}
                Some(other) => self.cells.extend(other.to_string().bytes()),
            }
            self.ends.push(self.cells.len());
        }
        self.width = keys.len();
    }
}

fn line_ends(text: &[u8]) -> u64 {
    memchr::memchr2_iter(b'\n', b'\r', text).filter(|&at| !text[at..].starts_with(b"\r\n")).count() as u64
}

pub struct Rows<R> {
    text: R,
    syntax: Syntax,
    parser: csv_core::Reader,
    line: u64,
}

impl<R: BufRead> Rows<R> {
    pub fn new(text: R, syntax: Syntax) -> Self {
        let parser = match syntax {
            Syntax::Csv { separator } => ReaderBuilder::new().delimiter(separator).build(),
            Syntax::JsonLines { .. } => ReaderBuilder::new().delimiter(NO_SEPARATOR).quoting(false).build(),
        };
        Self { text, syntax, parser, line: 1 }
    }

    /// False at the end of the text.
    pub fn read(&mut self, row: &mut Row) -> Result<bool> {
        row.raw.clear();
        (row.line, row.width, row.flaw) = (self.line, 0, None);
        match self.text.fill_buf()?.first() {
            None => return Ok(false),
            // The parser would pass over an empty line, and count it to the next row.
            Some(b'\r' | b'\n') => self.take_byte(row)?,
            Some(_) => self.parse(row)?,
        }
        if row.raw.ends_with(b"\r") && self.text.fill_buf()?.starts_with(b"\n") {
            self.take_byte(row)?;
        }
        let lines = line_ends(row.raw.trim_ascii_end()) + 1;
        self.line += line_ends(&row.raw);
        if let Syntax::JsonLines { keys } = &self.syntax {
            row.take_json(keys);
        } else if lines > 1 && row.has_stray_quote() {
            row.flaw = Some(format!("a stray quote makes one row of this, up to line {}", row.line + lines - 1));
        }
        Ok(true)
    }

    fn take_byte(&mut self, row: &mut Row) -> Result<()> {
        row.raw.extend(self.text.fill_buf()?.first());
        self.text.consume(1);
        Ok(())
    }

    fn parse(&mut self, row: &mut Row) -> Result<()> {
        let mut filled = 0;
        loop {
            let text = self.text.fill_buf()?;
            let (result, taken, written, ended) =
                self.parser.read_record(text, &mut row.cells[filled..], &mut row.ends[row.width..]);
            row.raw.extend_from_slice(&text[..taken]);
            self.text.consume(taken);
            (filled, row.width) = (filled + written, row.width + ended);
            match result {
                _ if row.raw.len() > LONGEST_ROW => return Err(Error::RowTooLong(row.line)),
                ReadRecordResult::InputEmpty => {}
                ReadRecordResult::OutputFull => row.cells.resize(filled * 2 + 256, 0),
                ReadRecordResult::OutputEndsFull => row.ends.resize(row.width * 2 + 16, 0),
                ReadRecordResult::Record | ReadRecordResult::End => return Ok(()),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_add_up_to_the_text_and_match_the_csv_crate_however_it_arrives() {
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..3000 {
            let text: Vec<u8> = (0..random.usize(..30)).map(|_| b"ab,\"\r\n \xe9"[random.usize(..8)]).collect();
            let pieces = std::io::BufReader::with_capacity(random.usize(1..8), &text[..]);
            let (mut rows, mut row) = (Rows::new(pieces, Syntax::Csv { separator: b',' }), Row::default());
            let (mut raw, mut records) = (Vec::new(), Vec::new());
            while rows.read(&mut row).unwrap() {
                assert_eq!(row.line, line_ends(&raw) + 1);
                raw.extend(&row.raw);
                records.extend((row.width > 0).then(|| (0..row.width).map(|n| row.bytes(n)).collect()));
            }
            let reader = csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(&text[..]);
            let expected: Vec<csv::ByteRecord> = reader.into_byte_records().flatten().collect();
            assert_eq!((raw, records), (text.clone(), expected));
        }
    }
}
