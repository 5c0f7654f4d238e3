//! Standard output: aligned tables for people, or one JSON object a line. Text from mail stays text in both.

use std::fmt::Display;
use std::io::{self, Write};

use serde::Serialize;
use tabwriter::TabWriter;

use crate::model::{printable, printable_lines};

/// Something that is one line of a table.
pub trait Tabular: Serialize {
    const COLUMNS: &[&str];

    fn cells(&self) -> Vec<String>;
}

pub struct Output {
    json: bool,
    rows_printed: u64,
}

impl Output {
    pub fn new(json: bool) -> Self {
        Self { json, rows_printed: 0 }
    }

    pub fn is_json(&self) -> bool {
        self.json
    }

    pub fn rows_printed(&self) -> u64 {
        self.rows_printed
    }

    /// Prints one page of a table. The first has the column names.
    pub fn rows<R: Tabular>(&mut self, rows: &[R]) -> io::Result<()> {
        let is_first = self.rows_printed == 0 && !rows.is_empty();
        self.rows_printed += rows.len() as u64;
        if self.json {
            return self.objects(rows);
        }
        let names = is_first.then(|| R::COLUMNS.iter().map(|name| name.to_string()).collect());
        self.aligned(names.into_iter().chain(rows.iter().map(Tabular::cells)))
    }

    /// For a command that must finish its work, or give its exit code, even if the reader has gone.
    pub fn if_read(printed: io::Result<()>) -> io::Result<()> {
        printed.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
    }

    /// The one answer of a command, as an object or as a sentence.
    pub fn result(&self, object: impl Serialize, sentence: String) -> io::Result<()> {
        if self.json { self.objects(&[object]) } else { self.aligned([vec![sentence]]) }
    }

    pub fn objects(&self, objects: &[impl Serialize]) -> io::Result<()> {
        let mut lines = Vec::new();
        for object in objects {
            serde_json::to_writer(&mut lines, object)?;
            lines.push(b'\n');
        }
        self.bytes(&lines)
    }

    pub fn aligned(&self, lines: impl IntoIterator<Item = Vec<String>>) -> io::Result<()> {
        let mut table = TabWriter::new(Vec::new());
        for cells in lines {
            let cells: Vec<String> = cells.iter().map(|cell| printable(cell)).collect();
            writeln!(table, "{}", cells.join("\t"))?;
        }
        let table = table.into_inner().map_err(|error| io::Error::other(error.to_string()))?;
        let lines = table.split_inclusive(|&byte| byte == b'\n').flat_map(|line| [line.trim_ascii_end(), b"\n"]);
        self.bytes(&lines.collect::<Vec<_>>().concat())
    }

    pub fn bytes(&self, bytes: &[u8]) -> io::Result<()> {
        let mut stdout = io::stdout().lock();
        stdout.write_all(bytes)?;
        stdout.flush()
    }

    /// A word to a person, on standard error so that a pipe gets only data.
    pub fn remark(&self, text: impl Display) {
        if !self.json {
            let _ = writeln!(io::stderr(), "{}", printable_lines(&text.to_string()));
        }
    }

    pub fn remark_if_empty(&self, text: &str) {
        if self.rows_printed == 0 {
            self.remark(text);
        }
    }
}

pub fn warn(problem: impl Display) {
    let _ = writeln!(io::stderr(), "bouncebox: {}", printable_lines(problem.to_string().trim_end()));
}

/// An empty cell for what is absent.
pub fn cell(value: Option<impl Display>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// The start of a long text, for the last column of a table.
pub fn shortened(text: &str) -> String {
    text.char_indices().nth(80).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}
