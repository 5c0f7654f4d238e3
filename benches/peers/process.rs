//! Runs programs, and reads what they cost. One that fails is an error that quotes it.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Output};
use std::time::{Duration, Instant};

use anyhow::{Context as _, ensure};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use rustix::process::{Pid, Signal, kill_process};

use crate::table::Figure;

const GNU_TIME: &str = "/usr/bin/time";

pub fn output_of(command: &mut Command) -> anyhow::Result<String> {
    let program = command.get_program().display().to_string();
    let Output { status, stdout, stderr } = command.output().with_context(|| format!("cannot run {program}"))?;
    // Code 1 with no complaint is `check` finding a suppressed address.
    let has_answered = status.success() || status.code() == Some(1) && stderr.is_empty();
    ensure!(has_answered, "{program} ended with {status}: {}", String::from_utf8_lossy(&stderr).trim());
    Ok(String::from_utf8(stdout)?)
}

/// Of a whole process.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Cost {
    pub time: Duration,
    pub cpu: Duration,
}

/// The cost of the middle one of `runs`, each with its output going to the file `output`.
pub fn time(command: &mut Command, output: &Path, runs: u64) -> anyhow::Result<Cost> {
    median(runs, || {
        command.stdout(File::create(output)?);
        let (cpu, start) = (cpu_of_children()?, Instant::now());
        output_of(command)?;
        Ok(Cost { time: start.elapsed(), cpu: cpu_of_children()? - cpu })
    })
}

pub fn median<T: Ord>(runs: u64, mut measure: impl FnMut() -> anyhow::Result<T>) -> anyhow::Result<T> {
    let mut results = (0..runs).map(|_| measure()).collect::<anyhow::Result<Vec<_>>>()?;
    results.sort();
    Ok(results.swap_remove(results.len() / 2))
}

fn cpu_of_children() -> nix::Result<Duration> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok(Duration::from_micros((usage.user_time() + usage.system_time()).num_microseconds().unsigned_abs()))
}

/// The time and peak memory of one run. GNU time starts it, because a child's peak begins at its parent's.
pub fn weigh(command: &Command, output: &Path) -> anyhow::Result<(Duration, Figure)> {
    ensure!(Path::new(GNU_TIME).exists(), "{GNU_TIME} is missing: install Debian's `time`");
    let (report, mut watched) = (tempfile::NamedTempFile::new()?, Command::new(GNU_TIME));
    watched.args(["--quiet", "--format=%M", "--output"]).arg(report.path());
    watched.arg(command.get_program()).args(command.get_args());
    watched.current_dir(command.get_current_dir().unwrap_or(Path::new(".")));
    let Cost { time, .. } = time(&mut watched, output, 1)?;
    Ok((time, Figure::Memory(fs::read_to_string(report.path())?.trim().parse::<u64>()? * 1024)))
}

/// An output can be larger than memory.
pub fn lines_of(output: &Path) -> anyhow::Result<impl Iterator<Item = String> + use<>> {
    let lines = BufReader::new(File::open(output)?).split(b'\n').map_while(Result::ok);
    Ok(lines.map(|line| String::from_utf8_lossy(line.trim_ascii_end()).into_owned()))
}

/// A server, killed when dropped.
pub struct Daemon(Child);

impl Daemon {
    /// Returns once its log has `ready` in it, with the log so far.
    pub fn start(command: &mut Command, log: &Path, ready: &str) -> anyhow::Result<(Self, String)> {
        let file = File::create(log)?;
        let mut daemon = Self(command.stdout(file.try_clone()?).stderr(file).spawn()?);
        let (mut text, mut has_ended) = (String::new(), false);
        crate::site::wait_until(|| {
            has_ended = !matches!(daemon.0.try_wait(), Ok(None));
            text = fs::read_to_string(log).unwrap_or_default();
            has_ended || text.contains(ready)
        });
        ensure!(!has_ended, "{} ended: {text}", command.get_program().display());
        Ok((daemon, text))
    }

    /// Since its start, or since `forget_peak_memory`.
    pub fn peak_memory(&self) -> anyhow::Result<Figure> {
        proc_size(&format!("{}/status", self.0.id()), "VmHWM").map(Figure::Memory)
    }

    pub fn forget_peak_memory(&self) -> anyhow::Result<()> {
        Ok(fs::write(format!("/proc/{}/clear_refs", self.0.id()), "5")?)
    }

    /// SIGTERM, which must end it cleanly.
    pub fn stop(mut self) -> anyhow::Result<()> {
        kill_process(Pid::from_child(&self.0), Signal::TERM)?;
        let status = self.0.wait()?;
        ensure!(status.success(), "a server ended with {status}");
        Ok(())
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
