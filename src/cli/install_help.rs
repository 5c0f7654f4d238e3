//! `install-help`: man pages and shell completions, generated from the definition of the command line.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Context as _;
use clap::CommandFactory;
use clap_complete::{Generator, Shell};
use rustix::fs::Mode;

use super::{Cli, Context};

/// Where each shell looks, under a `share` folder.
const COMPLETIONS: [(Shell, &str); 3] = [
    (Shell::Bash, "bash-completion/completions/bouncebox"),
    (Shell::Zsh, "zsh/site-functions/_bouncebox"),
    (Shell::Fish, "fish/vendor_completions.d/bouncebox.fish"),
];

/// Write the man pages, and completions for bash, zsh and fish
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sudo bouncebox install-help /usr/local/share
  bouncebox install-help ~/.local/share")]
pub struct Args {
    /// The `share` folder to write them under
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

pub fn run(Args { folder }: Args, context: &mut Context) -> anyhow::Result<()> {
    // Unlike all else that this program writes, these are for everyone to read.
    rustix::process::umask(Mode::WGRP | Mode::WOTH);
    let name = folder.display().to_string();
    write_all(&folder).with_context(|| format!("cannot write under {name}"))?;
    let sentence = format!("Wrote man pages and completions under {name}.");
    Ok(context.output.result(serde_json::json!({ "folder": name }), sentence)?)
}

fn write_all(folder: &Path) -> io::Result<()> {
    let pages = folder.join("man/man1");
    fs::create_dir_all(&pages)?;
    clap_mangen::generate_to(Cli::command(), pages)?;

    let mut command = Cli::command().bin_name("bouncebox");
    command.build();
    for (shell, path) in COMPLETIONS {
        let path = folder.join(path);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        shell.try_generate(&command, &mut fs::File::create(path)?)?;
    }
    Ok(())
}
