//! Crashes, power cuts, full disks and damage. `BOUNCEBOX_ROUNDS=100` makes the first two long.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use crate::support::disk::Disk;
use crate::support::dsn::{Dsn, HARD};
use crate::support::load::{Load, assert_whole};
use crate::support::site::Site;

/// Kills the service under load, again and again, and checks the store after `aftermath` each time.
fn crash_repeatedly(site: &Site, aftermath: impl Fn()) {
    let rounds = std::env::var("BOUNCEBOX_ROUNDS").map_or(5, |rounds| rounds.parse().unwrap());
    let (load, mut random) = (Load::default(), fastrand::Rng::with_seed(1));
    let mut server = site.serve("");
    for _ in 0..rounds {
        load.run(server.address("smtp"), random.usize(1..300), || drop(server));
        aftermath();
        server = site.serve("");
        assert_whole(site, &load.acknowledged());
    }
    println!("{rounds} rounds, {} reports acknowledged, none lost", load.acknowledged().len());
}

#[test]
fn kill_9_under_load_loses_nothing() {
    crash_repeatedly(&Site::new(), || ());
}

#[test]
#[ignore = "needs root and a loop device"]
fn a_power_cut_under_load_loses_nothing() {
    let site = Site::new();
    let disk = Disk::mount(&site.path("data"), 2048);
    crash_repeatedly(&site, || disk.cut_power());
}

#[test]
fn sigterm_under_load_ends_cleanly() {
    let (site, load) = (Site::new(), Load::default());
    let server = site.serve("");
    load.run(server.address("smtp"), 100, || server.stop());
    assert_whole(&site, &load.acknowledged());
    assert_eq!(site.json("list").len(), load.acknowledged().len(), "whatever was stored was also answered");
}

#[test]
fn a_crash_while_opening_or_creating_needs_no_manual_step() {
    let site = Site::new();
    fs::create_dir_all(site.path("data/store.new/half-made")).unwrap();
    site.json("suppress gone@example.org");
    site.write("data/store/snap.7FFFFFFFFFFFFFFF.generating", "cut sh");
    assert_eq!(site.status("gone@example.org"), "suppressed");
}

#[test]
#[ignore = "needs root and a loop device"]
fn a_full_disk_defers_mail_answers_lookups_and_recovers() {
    let site = Site::new();
    let disk = Disk::mount(&site.path("data"), 256);
    let server = site.serve("");
    server.deliver(Dsn::new("gone@example.org", HARD));
    for left in [50 << 20, 0] {
        let (filler, report) = (disk.fill_leaving(left), Dsn::new(&format!("{left}@example.org"), HARD));
        assert!(server.send_to("b@example.com", &report).starts_with("452"));
        assert_eq!(site.run_with_input("replay -", report.to_string()).code, 75);
        assert_eq!(site.status("gone@example.org"), "suppressed");
        assert_eq!(
            site.run(&format!("suppress manual-{left}@example.org")).code,
            if left > 0 { 0 } else { 2 },
            "the reserve is for this"
        );
        drop(filler);
        server.deliver(report);
    }
    server.stop();
    let filler = disk.fill_leaving(0);
    assert!(site.error("list").contains("the disk is nearly full"));
    drop(filler);
    assert_eq!(site.json("list").len(), 4);
}

#[test]
fn a_damaged_store_is_an_error_and_never_an_empty_one() {
    let open = |site: &Site| File::options().write(true).open(site.path("data/store/db")).unwrap();
    let snapshots = |site: &Site| {
        let files = fs::read_dir(site.path("data/store")).unwrap().map(|file| file.unwrap().path());
        files.filter(|path| path.to_string_lossy().contains("/snap.")).collect::<Vec<_>>()
    };
    type Inflict<'a> = &'a dyn Fn(&Site);
    let damages: [(&str, Inflict); 7] = [
        ("deleted", &|site| fs::remove_file(site.path("data/store/db")).unwrap()),
        ("emptied", &|site| open(site).set_len(0).unwrap()),
        ("zeroed", &|site| open(site).write_all_at(&[0; 1 << 16], 0).unwrap()),
        ("newest commit cut off", &|site| {
            let content = fs::read(site.path("data/store/db")).unwrap();
            open(site).set_len(memchr::memmem::rfind(&content, b"gone").unwrap() as u64).unwrap();
        }),
        ("emptied, with no snapshot", &|site| {
            open(site).set_len(0).unwrap();
            snapshots(site).into_iter().for_each(|path| fs::remove_file(path).unwrap());
        }),
        ("snapshot garbled", &|site| snapshots(site).into_iter().for_each(|path| fs::write(path, [7; 99]).unwrap())),
        ("settings garbled", &|site| fs::write(site.path("data/store/conf"), [7; 99]).unwrap()),
    ];
    for (damage, inflict) in damages {
        let site = Site::new();
        site.json("suppress gone@example.org");
        site.json("backup copy");
        site.json("suppress gone-too@example.org");
        inflict(&site);
        for line in ["check gone@example.org", "serve --smtp 127.0.0.1:0", "suppress ann@example.org"] {
            let error = site.error(line);
            assert!(error.starts_with("bouncebox: the store is damaged"), "{damage}, {line}: {error}");
        }
        assert_eq!(site.run_with_input("replay -", Dsn::new("ann@example.org", HARD).to_string()).code, 75);
        site.json("restore --force copy");
        assert_eq!(site.status("gone@example.org"), "suppressed");
    }
}
