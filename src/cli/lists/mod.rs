//! `import`, `export` and `scrub`. A bad row is named by its line, the rest go on, and the exit code is 2.

pub mod import;
pub mod scrub;

use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::Context as _;
use indicatif::HumanCount;

use super::Context;
use super::options::{FilterArgs, ScopeArg};
use crate::admin::{List, Paging};
use crate::app::read_ahead;
use crate::files::lists::{self, ListFile, export};
use crate::model::printable_lines;
use crate::server::control::Access;

/// Write the suppression list as CSV, or as JSON Lines with --json; `import` reads both back unchanged
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  bouncebox export > suppressions.csv
  bouncebox export --source complaint --since 30d --json")]
pub struct ExportArgs {
    #[command(flatten)]
    filter: FilterArgs,

    #[command(flatten)]
    scope: ScopeArg,
}

pub fn export(ExportArgs { filter, scope }: ExportArgs, context: &mut Context) -> anyhow::Result<()> {
    let list = List { filter: filter.at(context.settings.clock.now(), scope), paging: Paging::default() };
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

    fn open(&self) -> anyhow::Result<ListFile> {
        let column = self.column.as_deref();
        let from_file = || ListFile::open(File::open(&self.file)?, column);
        let list_file = if self.file.as_os_str() == "-" { ListFile::open(io::stdin(), column) } else { from_file() };
        list_file.with_context(|| self.name())
    }
}

/// Calls `take` with each part of a file, and reads the next one meanwhile. `read` fills a part and says if more follows.
///
/// What was read before an error is still taken.
fn each_part<Part: Default + Send>(
    name: &str,
    mut read: impl FnMut(&mut Part) -> lists::Result<bool> + Send,
    mut take: impl FnMut(Part) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut has_more = true;
    let parts = std::iter::from_fn(|| {
        let mut part = has_more.then(Part::default)?;
        let more = read(&mut part);
        has_more = matches!(more, Ok(true));
        Some((part, more))
    });
    let take = |(part, more): (Part, lists::Result<_>)| take(part).and(more.map(drop).with_context(|| name.to_owned()));
    std::thread::scope(|scope| read_ahead(scope, parts).try_for_each(take))
}

/// As in "3 subscribed, 1 bad", without the counts that are zero.
fn counts<'a>(counts: impl IntoIterator<Item = (&'a str, u64)>) -> String {
    let counts = counts.into_iter().filter(|&(_, count)| count > 0);
    counts.map(|(what, count)| format!("{} {what}", HumanCount(count))).collect::<Vec<_>>().join(", ")
}

fn rows_in_words(count: u64) -> String {
    format!("{} row{}", HumanCount(count), if count == 1 { "" } else { "s" })
}
