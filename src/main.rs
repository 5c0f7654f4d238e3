use std::path::PathBuf;
use std::process::ExitCode;

use bouncebox::classify::{Reader, Rules};
use bouncebox::cli::classify;
use clap::Parser;

#[derive(Parser)]
struct Cli {
    #[arg(long, global = true)]
    json: bool,
    #[arg(long, global = true)]
    rules: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Classify(classify::Args),
}

fn main() -> anyhow::Result<ExitCode> {
    let Cli { json, rules, command: Command::Classify(args) } = Cli::parse();
    let rules = rules.map(std::fs::read_to_string).transpose()?;
    let reader = Reader::new(Rules::load(rules.as_deref())?, Vec::new());
    classify::run(args, &|raw| reader.read(raw), json)
}
