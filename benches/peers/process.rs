//! Runs programs, and reads what they cost. One that fails is an error that quotes it.

use std::fs;
use std::process::{Child, Command, Output};

use anyhow::{Context as _, ensure};

pub fn output_of(command: &mut Command) -> anyhow::Result<String> {
    let Output { status, stdout, stderr } = command.output().with_context(|| format!("cannot run {command:?}"))?;
    let program = command.get_program().display();
    // Code 1 with an answer is `check` finding a suppressed address.
    let has_answered = status.success() || status.code() == Some(1) && !stdout.is_empty();
    ensure!(has_answered, "{program} ended with {status}: {}", String::from_utf8_lossy(&stderr).trim());
    Ok(String::from_utf8(stdout)?)
}

/// A server, killed when dropped.
pub struct Daemon(pub Child);

impl Daemon {
    pub fn peak_memory(&self) -> anyhow::Result<u64> {
        proc_size(&format!("{}/status", self.0.id()), "VmHWM")
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The value of a `name: value` line of a file in /proc.
pub fn proc_field(file: &str, name: &str) -> anyhow::Result<String> {
    let text = fs::read_to_string(format!("/proc/{file}"))?;
    let field = text.lines().filter_map(|line| line.split_once(':')).find(|(key, _)| key.trim() == name);
    Ok(field.with_context(|| format!("/proc/{file} has no {name}"))?.1.trim().to_owned())
}

/// The same, for a size, in bytes.
pub fn proc_size(file: &str, name: &str) -> anyhow::Result<u64> {
    Ok(proc_field(file, name)?.trim_end_matches(" kB").parse::<u64>()? * 1024)
}
