//! What release 0.1.0 stored opens whole. That release wrote the files in `tests/format-1`: a store, its backup, and its
//! own answers to some commands. They never change.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::support::database::Database;
use crate::support::dsn::{Dsn, HARD};
use crate::support::site::{Site, test_file, wait_until};

const WRITTEN_AT: &str = "2026-01-15T08:05:00Z";

fn unpacked() -> Site {
    let site = Site::new();
    fs::create_dir(site.path("data")).unwrap();
    let mut tar = Command::new("tar");
    tar.arg("-xf").arg(test_file("format-1/store.tar.xz")).arg("-C").arg(site.path("data"));
    assert!(tar.status().unwrap().success());
    site
}

fn restored(config: &str) -> Site {
    let site = Site::with_config(config);
    site.json(&format!("restore '{}'", test_file("format-1/backup").display()));
    site
}

/// Later releases may add fields.
fn contains(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => {
            old.iter().all(|(key, old)| new.get(key).is_some_and(|new| contains(new, old)))
        }
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| contains(new, old))
        }
        _ => new == old,
    }
}

fn format_of(site: &Site) -> u8 {
    site.json("backup copy");
    fs::read(site.path("copy")).unwrap()["bouncebox backup, format ".len()] - b'0'
}

fn assert_whole_and_working(mut site: Site) {
    site.at(WRITTEN_AT);
    for line in fs::read_to_string(test_file("format-1/answers.jsonl")).unwrap().lines() {
        let (command, old): (String, Value) = serde_json::from_str(line).unwrap();
        let new = Value::from(site.json(&command));
        assert!(contains(&new, &old), "{command}\n{new}\n{old}");
    }
    assert_eq!(format_of(&site), 1, "questions alone leave it fit for the old release");

    let events = site.json("events").len();
    assert_eq!(site.at("2027-01-15").receive(Dsn::new("new@example.org", HARD)), "suppressed");
    assert_eq!((format_of(&site), site.json("events").len()), (2, events + 3), "a wrong clock deletes nothing");
    assert_eq!(
        site.at("2026-01-15T20:00:00Z").rows("approve --all", "address outcome"),
        ["held@example.org suppressed"]
    );
    let _server = site.serve("");
    wait_until(|| site.with_real_clock().json("retries").is_empty());
}

#[test]
fn the_store_opens() {
    assert_whole_and_working(unpacked());
}

#[test]
fn the_backup_restores_to_sled() {
    assert_whole_and_working(restored(""));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_backup_restores_to_postgresql() {
    let database = Database::new();
    assert_whole_and_working(restored(&format!("store.url = '{}'", database.url())));
}

#[test]
fn an_invisible_character_that_was_stored_reaches_no_terminal_or_spreadsheet() {
    let site = unpacked();
    for line in ["list", "export", "events"] {
        let printed = site.run(line).stdout;
        assert!(printed.contains("tag\u{fffd}@example.org") && !printed.contains('\u{e0041}'), "{line}");
    }
}
