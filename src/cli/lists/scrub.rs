//! `scrub`: copies a mailing list without its suppressed rows, and changes no other byte.
//!
//! A row is left out only if every address in its cell is suppressed. One that cannot be checked stays, and is named.

use std::io::Write;
use std::ops::Range;
use std::process::ExitCode;

use indicatif::HumanCount;
use serde::Serialize;

use super::{FileArgs, counts, each_part, rows_in_words};
use crate::admin::AreSuppressed;
use crate::cli::options::ScopeArg;
use crate::cli::{Context, exit_code, output};
use crate::files::lists::{self, BadRow, ListFile, Row};
use crate::model::{Address, Scope};
use crate::server::control::{Access, Client};
use crate::store;

/// The more that is sorted together, the fewer of the store's pages each lookup has to fetch.
const PART_BYTES: usize = 16 << 20;
/// What an address is taken to cost in memory, beyond its row.
const ADDRESS_BYTES: usize = 128;
const BATCH_ADDRESSES: usize = 4000;

/// Copy a mailing list to standard output, without its suppressed rows
///
/// All other rows stay exactly as they are. A row whose address is malformed stays too, and is named.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  bouncebox scrub members.csv > mailable.csv
  bouncebox scrub contacts.csv --column 'Work email' > mailable.csv")]
pub struct Args {
    #[command(flatten)]
    file: FileArgs,

    #[command(flatten)]
    scope: ScopeArg,
}

#[derive(Default)]
struct Part {
    text: Vec<u8>,
    /// The rows that have addresses.
    members: Vec<Member>,
    /// Each with the place of its row in `members`.
    addresses: Vec<(Address, usize)>,
    without_address: u64,
    bad: Vec<BadRow>,
}

struct Member {
    line: u64,
    bytes: Range<usize>,
    addresses: usize,
    suppressed: usize,
}

#[derive(Default, Serialize)]
struct Summary {
    rows: u64,
    removed: u64,
    kept: u64,
    /// Among those kept, as are the bad ones.
    without_address: u64,
    bad: u64,
}

pub fn run(Args { file, scope: ScopeArg { scope } }: Args, context: &mut Context) -> anyhow::Result<ExitCode> {
    let (mut list_file, mut client, output) = (file.open()?, context.client(Access::Existing), &context.output);
    let (encoding, mut summary) = (list_file.encoding.clone(), Summary::default());
    // Without a store, not even a header is printed.
    client.call(AreSuppressed { addresses: Vec::new(), scope: scope.clone() })?;
    output.bytes(encoding.byte_order_mark())?;
    let copy = |mut part: Part| {
        part.look_up(&mut client, &scope)?;
        output.bytes(&encoding.encode(&part.kept_text(&mut summary)))?;
        part.bad.iter().for_each(|row| output::warn(format_args!("{}: {row}; the row was kept", file.name())));
        Ok(())
    };
    each_part(&file.name(), |part| read_part(&mut list_file, part), copy)?;
    output.remark(summary.in_words());
    if output.is_json() {
        let _ = writeln!(std::io::stderr(), "{}", serde_json::to_string(&summary)?);
    }
    Ok(exit_code(summary.bad))
}

fn read_part(list_file: &mut ListFile, part: &mut Part) -> lists::Result<bool> {
    let (mut row, mut more) = (Row::default(), true);
    while part.text.len() + (part.addresses.len() + part.bad.len()) * ADDRESS_BYTES < PART_BYTES {
        more = list_file.read(&mut row)?;
        if !more {
            break;
        }
        let bytes = part.text.len()..part.text.len() + row.raw.len();
        part.text.extend_from_slice(&row.raw);
        match list_file.addresses(&row) {
            Some(Ok(addresses)) if addresses.is_empty() => part.without_address += 1,
            Some(Ok(addresses)) => {
                part.members.push(Member { line: row.line, bytes, addresses: addresses.len(), suppressed: 0 });
                part.addresses.extend(addresses.into_iter().map(|address| (address, part.members.len() - 1)));
            }
            Some(Err(bad)) => part.bad.push(bad),
            None => {}
        }
    }
    part.addresses.sort_by_cached_key(|(address, _)| store::order_of(address));
    Ok(more)
}

impl Part {
    fn look_up(&mut self, client: &mut Client, scope: &Option<Scope>) -> anyhow::Result<()> {
        let mut waiting = std::mem::take(&mut self.addresses).into_iter();
        while waiting.len() > 0 {
            let (addresses, members): (_, Vec<usize>) = waiting.by_ref().take(BATCH_ADDRESSES).unzip();
            for (member, is_suppressed) in
                members.into_iter().zip(client.call(AreSuppressed { addresses, scope: scope.clone() })?)
            {
                self.members[member].suppressed += usize::from(is_suppressed);
            }
        }
        Ok(())
    }

    fn kept_text(&mut self, summary: &mut Summary) -> Vec<u8> {
        summary.rows += (self.members.len() + self.bad.len()) as u64 + self.without_address;
        let (mut kept, mut from) = (Vec::with_capacity(self.text.len()), 0);
        for Member { line, bytes, addresses, suppressed } in &self.members {
            if suppressed == addresses {
                kept.extend_from_slice(&self.text[from..bytes.start]);
                from = bytes.end;
                summary.removed += 1;
            } else if *suppressed > 0 {
                let cause = format!("this cell has {addresses} addresses, {suppressed} of them suppressed");
                self.bad.push(BadRow { line: *line, cause });
            }
        }
        kept.extend_from_slice(&self.text[from..]);
        self.bad.sort_by_key(|row| row.line);
        summary.kept = summary.rows - summary.removed;
        summary.without_address += self.without_address;
        summary.bad += self.bad.len() as u64;
        kept
    }
}

impl Summary {
    fn in_words(&self) -> String {
        let (kept, rows, removed) = (HumanCount(self.kept), rows_in_words(self.rows), HumanCount(self.removed));
        let doubtful = counts([("without an address", self.without_address), ("to look at, as named", self.bad)]);
        let doubtful = if doubtful.is_empty() { doubtful } else { format!(" Among those kept: {doubtful}.") };
        format!("Kept {kept} of {rows}, and left out {removed} as suppressed.{doubtful}")
    }
}
