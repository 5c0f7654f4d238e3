//! `backup` and `restore`.

use std::fs;

use crate::dsn::{Dsn, FULL, HARD};
use crate::load::{Load, assert_whole};
use crate::site::Site;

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
    let newer = [b"bouncebox backup, format 2", &good[26..]].concat();
    for (bad, expected) in [
        (&good[..good.len() - 1], "cut short or damaged"),
        (&good[..27], "cut short or damaged"),
        (&flipped, "cut short or damaged"),
        (&newer, "format version 2"),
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
