//! `backup` and `restore`.

use std::fs;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::process::Stdio;

use crate::support::dsn::{Dsn, FULL, HARD};
use crate::support::load::{Load, assert_whole};
use crate::support::site::{Site, wait_until};

fn restore(backup: &Site) -> Site {
    let site = Site::new();
    site.json(&format!("restore {}", backup.path("copy").display()));
    site
}

#[test]
fn a_restored_store_answers_as_the_original() {
    let (site, report) = (Site::new(), Dsn::new("gone@example.org", HARD).and("full@example.org", FULL));
    site.receive(&report);
    site.replay("--verify", Dsn::new("held@example.org", HARD).header("Received: from a.example ([192.0.2.1])"));
    site.json("backup copy");
    let restored = restore(&site);
    for line in [
        "list",
        "retries",
        "retries --dead",
        "events",
        "events --held",
        "show gone@example.org --raw",
        "return-path --keys",
    ] {
        assert_eq!(restored.json(line), site.json(line), "{line}");
        assert!(!site.json(line).is_empty(), "{line}");
    }
    assert_eq!(restored.receive(report), "duplicate duplicate");
}

#[test]
fn a_backup_under_load_is_one_moment_of_the_store() {
    let (site, load) = (Site::new(), Load::default());
    let server = site.serve("");
    let before = load.run(server.address("smtp"), 1500, || {
        let before = load.acknowledged();
        site.json("backup copy");
        before
    });
    assert_whole(&restore(&site), &before);
}

#[test]
fn restore_replaces_nothing_unasked_and_nothing_with_a_bad_file() {
    let site = Site::new();
    site.receive(Dsn::new("gone@example.org", HARD));
    site.json("backup copy");
    site.json("suppress later@example.org");
    assert!(site.error("restore copy").contains("add --force"));

    let good = fs::read(site.path("copy")).unwrap();
    let mut flipped = good.clone();
    flipped[good.len() / 2] ^= 1;
    let newer = [b"bouncebox backup, format 9", &good[26..]].concat();
    for (bad, expected) in [
        (&good[..good.len() - 1], "cut short or damaged"),
        (&good[..27], "cut short or damaged"),
        (&flipped, "cut short or damaged"),
        (&newer, "format version 9"),
        (b"address,reason\n", "not a bouncebox backup"),
        (b"", "not a bouncebox backup"),
    ] {
        site.write("bad", bad);
        assert!(site.error("restore --force bad").contains(expected), "{expected}");
    }
    let server = site.serve("");
    assert!(site.error("restore --force copy").contains("already running"));
    assert_eq!(site.json("list").len(), 2);
    server.stop();
    site.json("restore --force copy");
    assert_eq!(site.json("list").len(), 1);
}

#[test]
fn no_empty_store_takes_the_place_of_an_interrupted_restore() {
    let (original, site) = (Site::new(), Site::new());
    original.json("suppress gone@example.org");
    original.json(&format!("backup {}", site.path("copy").display()));
    let mut restore = site.command("restore /dev/stdin").stdin(Stdio::piped()).spawn().unwrap();
    restore.stdin.as_ref().unwrap().write_all(&fs::read(site.path("copy")).unwrap()[..40]).unwrap();
    wait_until(|| site.path("data/store.new").exists());
    restore.kill().and_then(|()| restore.wait()).unwrap();

    for line in ["serve --smtp 127.0.0.1:0", "check gone@example.org", "suppress ann@example.org"] {
        assert!(site.error(line).contains("did not finish, so there is no store"), "{line}");
    }
    site.json("restore copy");
    assert_eq!(site.status("gone@example.org"), "suppressed");
}

#[test]
fn a_damaged_raw_message_is_named_and_costs_only_itself() {
    let site = Site::with_config("rules = 'rules.toml'");
    site.write("rules.toml", "");
    ["damaged", "whole"].iter().for_each(|name| _ = site.receive(Dsn::new(&format!("{name}@example.org"), HARD)));
    let first_day = fs::read_dir(site.path("data/store/messages")).unwrap().map(|file| file.unwrap().path()).min();
    fs::File::options().write(true).open(first_day.unwrap()).unwrap().write_all_at(b"damage", 50).unwrap();

    site.write("rules.toml", "[[rule]]\nid = 'busy'\nreason = 'policy'\nphrases = ['user unknown']");
    let reclassified = site.run("reclassify --apply");
    assert!(reclassified.stderr.contains("the raw message of event 3 is damaged"), "{reclassified:?}");
    assert_eq!(site.suppressed(), ["damaged@example.org"]);
    assert!(site.run("show --raw damaged@example.org").stderr.contains("one raw report is damaged"));
    assert_eq!(site.rows("backup copy", "damaged"), ["[3]"]);
    let restored = restore(&site);
    assert_eq!(restored.rows("backup copy", "damaged"), ["[]"]);
    assert!(restored.stored("whole@example.org").contains(HARD));
}
