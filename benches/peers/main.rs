//! The benchmark: the real binary and its peers, side by side in one run. It prints a Markdown table.
//!
//! Every scenario checks that the work was done. One that fails is reported, the rest go on, and the exit code is 2.
//! A missed target or a missing peer shows in the table, and is no failure. Linux only.

mod asker;
#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/support/database.rs"]
mod database;
mod hardware;
mod lists;
mod mail;
mod peer;
#[path = "../../tests/support/postfix.rs"]
#[allow(dead_code, reason = "the tests use the rest")]
mod postfix;
mod process;
mod redis;
mod scenarios;
mod sender;
mod site;
mod table;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context as _, anyhow};
use clap::builder::RangedU64ValueParser;
use clap::{Parser, ValueEnum};

use self::scenarios::Scenario;

/// Measure bouncebox and its peers side by side. Postfix runs only for root.
#[derive(Parser)]
#[command(bin_name = "cargo bench --bench peers --", max_term_width = 120)]
pub struct Options {
    /// What to measure [default: everything]
    #[arg(value_name = "SCENARIO")]
    scenarios: Vec<Scenario>,

    /// Small loads, which show that a scenario works; not for figures
    #[arg(long)]
    quick: bool,

    /// Classify five copies of the real mail in this folder, in place of generated mail
    #[arg(long, value_name = "DIR")]
    mail: Option<PathBuf>,

    /// The addresses in the store of smtp-large-store [default: 10000000]
    #[arg(long, value_name = "COUNT", value_parser = store_size())]
    large_store: Option<u64>,

    /// The addresses in each store that the commands are timed on [default: 100000,1000000]
    #[arg(long, value_name = "COUNT,...", value_delimiter = ',', value_parser = store_size())]
    commands_at: Vec<u64>,

    /// The build to measure
    #[arg(long, value_name = "PATH", default_value = env!("CARGO_BIN_EXE_bouncebox"))]
    binary: PathBuf,

    /// Where the private folders go: on a disk, and open to the users that the peers run as
    #[arg(long, value_name = "DIR", default_value = "/var/tmp")]
    scratch: PathBuf,

    /// `cargo bench` passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

fn store_size() -> RangedU64ValueParser {
    RangedU64ValueParser::new().range(1000..=lists::MOST)
}

impl Options {
    /// The size of a load, or the small one of `--quick`.
    fn size(&self, full: u64, quick: u64) -> u64 {
        if self.quick { quick } else { full }
    }

    /// A load ends after this long at the latest.
    fn time_limit(&self) -> Duration {
        Duration::from_millis(self.size(10_000, 1_000))
    }
}

fn main() -> ExitCode {
    let options = Options::parse();
    // `cargo test --all-targets` starts benchmarks too.
    if !options.bench && std::env::var_os("CARGO_MANIFEST_DIR").is_some() {
        return ExitCode::SUCCESS;
    }
    run(options).unwrap_or_else(|error| {
        eprintln!("{error:#}");
        ExitCode::from(2)
    })
}

fn run(mut options: Options) -> anyhow::Result<ExitCode> {
    for path in [&mut options.binary, &mut options.scratch].into_iter().chain(&mut options.mail) {
        *path = path.canonicalize().with_context(|| format!("cannot find {}", path.display()))?;
    }
    let _ = tempfile::env::override_temp_dir(&options.scratch);
    println!("{}\n", hardware::describe(&options)?);
    if options.quick {
        println!("The loads of `--quick` are too small for the figures to mean anything.\n");
    }
    table::print_heading();

    let mut code = ExitCode::SUCCESS;
    let chosen = if options.scenarios.is_empty() { Scenario::value_variants() } else { &options.scenarios };
    for scenario in chosen {
        // The fixtures that are shared with the tests fail by panicking.
        let ran = std::panic::catch_unwind(|| scenario.run(&options));
        if let Err(error) = ran.unwrap_or_else(|_| Err(anyhow!("see the panic above"))) {
            eprintln!("{scenario} failed: {error:#}");
            code = ExitCode::from(2);
        }
    }
    Ok(code)
}
