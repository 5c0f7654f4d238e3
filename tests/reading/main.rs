//! Reading mail, through the real binary wherever a user would.

mod files;
mod hostile;
mod properties;
mod samples;
mod wording;

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;

fn classify_command() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_bouncebox"));
    command.arg("classify");
    command
}

fn classify(paths: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Output {
    classify_command().arg("--json").args(paths).output().unwrap()
}

fn reports(output: &Output) -> Vec<Value> {
    str::from_utf8(&output.stdout).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// One report for each message, in order.
fn classify_messages(messages: &[impl AsRef<[u8]>]) -> Vec<Value> {
    let folder = tempfile::tempdir().unwrap();
    for (index, message) in messages.iter().enumerate() {
        fs::write(folder.path().join(format!("{index:05}.eml")), message).unwrap();
    }
    let output = classify([folder.path()]);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let reports = reports(&output);
    assert_eq!(reports.len(), messages.len());
    reports
}

fn sample_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("samples").join(name)
}

fn sample(name: &str) -> String {
    fs::read_to_string(sample_path(name)).unwrap()
}

fn expected() -> serde_json::Map<String, Value> {
    serde_json::from_str(include_str!("../samples.json")).unwrap()
}

/// A report as `kind address=class ...`.
fn gist(report: &Value) -> String {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let recipients = report["recipients"].as_array().unwrap().iter();
    recipients.fold(text(&report["kind"]), |gist, to| format!("{gist} {}={}", text(&to["address"]), text(&to["class"])))
}
