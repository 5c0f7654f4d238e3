//! An open list: its rows one by one, and whom each is about.

use std::io::{self, BufRead, BufReader, Read};

use super::layout::Layout;
use super::rows::{NO_SEPARATOR, Row, Rows, Syntax};
use super::text::{self, Encoding};
use super::{BadRow, Result, export, mailboxes};
use crate::model::Address;

/// How much of a file decides its layout.
const SAMPLE_BYTES: usize = 256 << 10;

pub struct ListFile {
    pub encoding: Encoding,
    pub(super) layout: Layout,
    /// Whether cells have the guard that `export` puts before a formula.
    is_guarded: bool,
    rows: Rows<Box<dyn BufRead + Send>>,
}

impl ListFile {
    /// `column` is the name or the number of the address column. Without it, the file must leave no doubt.
    pub fn open(file: impl Read + Send + 'static, column: Option<&str>) -> Result<Self> {
        let (encoding, mut text) = text::decode(file)?;
        let mut start = Vec::new();
        text.by_ref().take(SAMPLE_BYTES as u64).read_to_end(&mut start)?;
        let last_line_end = memchr::memrchr2(b'\n', b'\r', &start).filter(|_| start.len() == SAMPLE_BYTES);
        let layout = Layout::of(&start[..last_line_end.unwrap_or(start.len())], column)?;
        let text = BufReader::with_capacity(1 << 16, io::Cursor::new(start).chain(text));
        let is_guarded = layout.is_export() && matches!(layout.syntax, Syntax::Csv { .. });
        Ok(Self { encoding, is_guarded, rows: Rows::new(Box::new(text), layout.syntax.clone()), layout })
    }

    /// False at the end of the file.
    pub fn read(&mut self, row: &mut Row) -> Result<bool> {
        self.rows.read(row)
    }

    /// `None` for a title, a header, a comment or an empty row.
    pub fn addresses(&self, row: &Row) -> Option<std::result::Result<Vec<Address>, BadRow>> {
        let cell = row.cell(self.layout.address);
        if row.line < self.layout.first_line {
            return mailboxes::holds_any(&cell).then(|| Err(row.bad("this address stands above the header")));
        }
        if let Err(flaw) = row.check() {
            return Some(Err(flaw));
        }
        let is_plain_list = matches!(self.layout.syntax, Syntax::Csv { separator: NO_SEPARATOR });
        if is_plain_list && cell.starts_with('#') && cell.parse::<Address>().is_err() {
            return None;
        }
        let cell = if self.is_guarded { export::unguarded(&cell).into() } else { cell };
        Some(match mailboxes::read(&cell) {
            Ok(addresses) if !addresses.is_empty() => Ok(addresses),
            Ok(_) if row.is_blank() => return None,
            Ok(_) if row.width() <= self.layout.address && row.raw.contains(&b'@') => {
                Err(row.bad("this row ends before the address column"))
            }
            Ok(none) => Ok(none),
            // Where files were joined, the header comes again.
            Err(_) if cell.trim_start_matches('\u{feff}') == self.layout.name(self.layout.address) => return None,
            Err(cause) => Err(row.bad(cause)),
        })
    }

    /// A cell of an export, as it was before it was written.
    pub(super) fn exported_cell(&self, row: &Row, column: usize) -> String {
        let cell = row.exact_cell(column);
        if !self.is_guarded {
            return cell.into_owned();
        }
        export::unguarded(&if cell.starts_with(' ') { row.cell(column) } else { cell })
    }
}
