//! `import`, `export` and `scrub`. A bad row is named by its line, the rest go on, and the exit code is 2.

pub mod import;
pub mod scrub;

use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc;

use anyhow::Context as _;
use indicatif::HumanCount;

use super::options::FilterArgs;
use super::output::printable_lines;
use super::{Context, ERROR};
use crate::admin::Paging;
use crate::admin::suppressions::List;
use crate::control::Access;
use crate::lists::{self, Table, export};

/// Write the suppression list as CSV, or as JSON Lines with --json; `import` reads both back unchanged
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  bouncebox export > suppressions.csv
  bouncebox export --source complaint --since 30d --json")]
pub struct ExportArgs {
    #[command(flatten)]
    filter: FilterArgs,
}

pub fn export(ExportArgs { filter }: ExportArgs, context: &mut Context) -> anyhow::Result<()> {
    let list = List { filter: filter.at(context.settings.clock.now()), paging: Paging::default() };
    let (output, mut header) = (&context.output, export::header().into_bytes());
    context.client(Access::Existing).each_page(list, |page| {
        if output.is_json() {
            output.objects(&page)?;
            return Ok(true);
        }
        let mut csv = [std::mem::take(&mut header), export::rows(&page)?].concat();
        if io::stdout().is_terminal() && !csv.is_empty() {
            csv = (printable_lines(&String::from_utf8_lossy(&csv)) + "\n").into_bytes();
        }
        output.bytes(&csv)?;
        Ok(true)
    })
}

#[derive(clap::Args)]
struct FileArgs {
    /// A plain list, CSV or JSON Lines; - is standard input
    file: PathBuf,

    /// The column with the addresses, by its name or its number from 1
    #[arg(long, value_name = "COLUMN")]
    column: Option<String>,
}

impl FileArgs {
    fn name(&self) -> String {
        if self.file.as_os_str() == "-" { "standard input".into() } else { self.file.display().to_string() }
    }

    fn open(&self) -> anyhow::Result<Table> {
        let column = self.column.as_deref();
        let from_file = || Table::open(File::open(&self.file)?, column);
        let table = if self.file.as_os_str() == "-" { Table::open(io::stdin(), column) } else { from_file() };
        table.with_context(|| self.name())
    }
}

/// Reads the next part of a file on another thread, while the store works on this one. `read` says if more follows.
///
/// What was read before an error still comes, and then the error.
fn read_ahead<Part: Default + Send + 'static>(
    mut read: impl FnMut(&mut Part) -> lists::Result<bool> + Send + 'static,
) -> impl Iterator<Item = lists::Result<Part>> {
    let (sender, parts) = mpsc::sync_channel(0);
    let mut reading = Some(std::thread::spawn(move || {
        loop {
            let mut part = Part::default();
            let more = read(&mut part);
            if sender.send(part).is_err() || !more? {
                return Ok(());
            }
        }
    }));
    let died = |_| Err(io::Error::other("reading stopped short").into());
    std::iter::from_fn(move || match parts.recv() {
        Ok(part) => Some(Ok(part)),
        Err(_) => reading.take()?.join().unwrap_or_else(died).err().map(Err),
    })
}

/// As in "3 subscribed, 1 bad", without the counts that are zero.
fn counts<'a>(counts: impl IntoIterator<Item = (&'a str, u64)>) -> String {
    let counts = counts.into_iter().filter(|&(_, count)| count > 0);
    counts.map(|(what, count)| format!("{} {what}", HumanCount(count))).collect::<Vec<_>>().join(", ")
}

fn rows_in_words(count: u64) -> String {
    format!("{} row{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

fn exit_code(bad_rows: u64) -> ExitCode {
    ExitCode::from(if bad_rows > 0 { ERROR } else { 0 })
}
