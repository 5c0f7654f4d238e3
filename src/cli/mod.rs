//! The command line. Arguments become settings once; each command translates to admin operations and prints.
//!
//! Exit code 2 is an error, and 1 is `check` finding a suppressed address. A closed pipe ends a command quietly.

mod addresses;
mod backup;
mod classify;
mod events;
mod incidents;
mod install_help;
mod lists;
mod log;
mod options;
mod output;
mod rates;
mod reclassify;
mod replay;
mod retries;
mod return_path;
mod serve;
mod show;
mod stats;

use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use rustix::fs::Mode;

use self::output::{Output, Tabular};
use crate::admin::Paged;
use crate::app::{Settings, load_reader};
use crate::model::{Clock, Time};
use crate::server::control::{Access, Client, Named};
use crate::trust;

const ERROR: u8 = 2;
/// `EX_TEMPFAIL` of sysexits.h. Postfix and Exim take any other failure of a pipe for final.
const TRY_AGAIN: u8 = 75;

/// Receives bounces, keeps the suppression list and schedules retries.
#[derive(Parser)]
#[command(
    version,
    max_term_width = 120,
    after_help = "\
Examples:
  bouncebox serve                       receive reports on 127.0.0.1:2525
  bouncebox check ann@example.org       may I mail this address?
  bouncebox show ann@example.org        why not?
  bouncebox release ann@example.org     undo it
  bouncebox help COMMAND                options and examples"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// The configuration [default: /etc/bouncebox/bouncebox.toml if it exists and --data is not given]
    #[arg(long, global = true, value_name = "FILE", env = "BOUNCEBOX_CONFIG", help_heading = "Global options")]
    config: Option<PathBuf>,

    /// The data folder [default: /var/lib/bouncebox if it exists, else ~/.local/share/bouncebox]
    #[arg(long, global = true, value_name = "DIR", env = "BOUNCEBOX_DATA", help_heading = "Global options")]
    data: Option<PathBuf>,

    /// Print one JSON object a line
    #[arg(long, global = true, help_heading = "Global options")]
    json: bool,

    /// Freeze the clock, as in 2026-01-15T08:00:00Z; not while `serve` is running
    #[arg(long, global = true, value_name = "TIME", help_heading = "Global options")]
    now: Option<Time>,
}

#[derive(Subcommand)]
enum Command {
    Serve(serve::Args),
    Check(addresses::CheckArgs),
    Show(show::Args),
    List(addresses::ListArgs),
    Suppress(addresses::SuppressArgs),
    Release(addresses::ReleaseArgs),
    Forget(addresses::ForgetArgs),
    Stats(stats::Args),
    Incidents(incidents::Args),
    Retries(retries::Args),
    Events(events::Args),
    Approve(events::ApproveArgs),
    ReturnPath(return_path::Args),
    Import(lists::import::Args),
    Export(lists::ExportArgs),
    Scrub(lists::scrub::Args),
    Classify(classify::Args),
    Replay(replay::Args),
    Reclassify(reclassify::Args),
    Backup(backup::BackupArgs),
    Restore(backup::RestoreArgs),
    InstallHelp(install_help::Args),
}

/// What every command is given.
struct Context {
    settings: Settings,
    output: Output,
}

impl Context {
    fn client(&self, access: Access) -> Client {
        Client::new(self.settings.clone(), access)
    }

    /// Runs an operation to its last page, even if the reader has gone, and prints its items.
    fn print_pages<O: Paged<Item: Tabular> + Named>(&mut self, operation: O) -> anyhow::Result<()> {
        let print = |page: Vec<O::Item>| Ok(Output::if_read(self.output.rows(&page)).map(|()| true)?);
        Client::new(self.settings.clone(), Access::Existing).each_page(operation, print)
    }
}

pub fn main() -> ExitCode {
    // The store, its secrets and its backups are for their owner alone.
    rustix::process::umask(Mode::RWXG | Mode::RWXO);
    let cli = Cli::parse();
    let failure = if matches!(cli.command, Command::Replay(_)) { TRY_AGAIN } else { ERROR };
    match run(cli) {
        Ok(code) => code,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            output::warn(format_args!("{error:#}"));
            ExitCode::from(failure)
        }
    }
}

/// For a command that went on after `failures` files or rows that it could not read.
fn exit_code(failures: u64) -> ExitCode {
    ExitCode::from(if failures > 0 { ERROR } else { 0 })
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
}

fn run(Cli { command, config, data, json, now }: Cli) -> anyhow::Result<ExitCode> {
    let settings = Settings::load(config, data, now.map_or(Clock::System, Clock::Frozen))?;
    let context = &mut Context { settings, output: Output::new(json) };
    match command {
        Command::Check(args) => return addresses::check(args, context),
        Command::Classify(args) => return classify(args, context),
        Command::Replay(args) => return replay::run(args, context),
        Command::Import(args) => return lists::import::run(args, context),
        Command::Scrub(args) => return lists::scrub::run(args, context),
        Command::Export(args) => lists::export(args, context),
        Command::Serve(args) => serve::run(args, context),
        Command::Show(args) => show::run(args, context),
        Command::List(args) => addresses::list(args, context),
        Command::Suppress(args) => addresses::suppress(args, context),
        Command::Release(args) => addresses::release(args, context),
        Command::Forget(args) => addresses::forget(args, context),
        Command::Stats(args) => stats::run(args, context),
        Command::Incidents(args) => incidents::run(args, context),
        Command::Retries(args) => retries::run(args, context),
        Command::Events(args) => events::run(args, context),
        Command::Approve(args) => events::approve(args, context),
        Command::ReturnPath(args) => return_path::run(args, context),
        Command::Reclassify(args) => reclassify::run(args, context),
        Command::Backup(args) => backup::backup(args, context),
        Command::Restore(args) => backup::restore(args, context),
        Command::InstallHelp(args) => install_help::run(args, context),
    }?;
    Ok(ExitCode::SUCCESS)
}

/// Without the store there are no keys, so a return path names an address here and proves nothing.
fn classify(args: classify::Args, Context { settings, output }: &Context) -> anyhow::Result<ExitCode> {
    let (reader, now) = (load_reader(&settings.config)?, settings.clock.now());
    let read = |raw: &[u8]| {
        let mut report = reader.read_without_evidence(raw);
        trust::attribute(&mut report, &[], &[], now);
        report
    };
    classify::run(args, &read, output.is_json())
}
