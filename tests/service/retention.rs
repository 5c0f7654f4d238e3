//! Old messages, events and markers go; suppressions stay. `BOUNCEBOX_WEEKLY=20000` makes the year a busy one.

use crate::support::dsn::{Dsn, FULL, GREYLISTED, HARD, SPAM};
use crate::support::site::{Site, wait_until};

#[test]
fn each_kind_of_record_has_its_own_time() {
    let mut site = Site::with_config("[retention]\nmessages = \"2d\"\nevents = \"10d\"\nduplicates = \"20d\"");
    let report = Dsn::new("gone@example.org", HARD);
    site.at("2026-01-01").receive(&report);
    let mut on = |day: &str| {
        site.at(day).receive("Subject: Any replay runs retention\r\n\r\n");
        let count = |line| site.json(line).len();
        (count("show gone@example.org --raw"), count("retries --dead"), site.rows("list", "diagnostic").concat())
    };
    assert_eq!(on("2026-01-03"), (1, 1, HARD.into()));
    assert_eq!(on("2026-01-04"), (0, 1, HARD.into()));
    assert_eq!(on("2026-01-12"), (0, 0, HARD.into()));
    assert_eq!(site.receive(&report), "duplicate");
    site.at("2026-01-17").receive("Subject: Again\r\n\r\n");
    site.at("2026-01-22").receive("Subject: And again\r\n\r\n");
    assert_eq!(site.receive(&report), "dead-letter");
}

#[test]
#[ignore = "simulates a year, which takes minutes"]
fn disk_use_levels_off_over_a_year() {
    let weekly: usize = std::env::var("BOUNCEBOX_WEEKLY").map_or(300, |weekly| weekly.parse().unwrap());
    let (mut site, mut random) = (Site::new(), fastrand::Rng::with_seed(1));
    let mut sizes = Vec::new();
    for week in 0..52 {
        // The same few die again and again; other trouble strikes new addresses, whose records must go too.
        let report = |n| match random.choice([HARD, FULL, GREYLISTED, SPAM]).unwrap() {
            HARD => Dsn::new(&format!("{n}@example.org"), HARD),
            reply => Dsn::new(&format!("{week}-{n}@example.net"), reply),
        };
        let mbox: String = (0..weekly)
            .map(report)
            .map(|report| format!("From MAILER-DAEMON Thu Jan  1 00:00:00 2026\n{report}\n"))
            .collect();
        site.at(&chrono::NaiveDate::from_yo_opt(2026, 1 + 7 * week).unwrap().to_string());
        let server = site.serve("");
        wait_until(|| site.with_real_clock().json("retries").is_empty());
        server.stop();
        site.receive(mbox);

        let files = walkdir::WalkDir::new(site.path("data/store")).into_iter().map(Result::unwrap);
        let on_disk: u64 = files.map(|file| std::fs::metadata(file.path()).unwrap().len()).sum();
        let live = site.json("backup copy")[0]["bytes"].as_u64().unwrap();
        println!("week {week}: {} KiB on disk, {} KiB in a backup", on_disk >> 10, live >> 10);
        sizes.push((on_disk, live));
    }
    let (half, end) = (sizes[26], sizes[51]);
    assert!(end.1 < half.1 + half.1 / 10, "the records grew from {half:?} to {end:?}");
    assert!(end.0 < half.0 + half.0 / 4 + (64 << 20), "the files grew from {half:?} to {end:?}");
    assert!(site.json("list").len() > weekly * 9 / 10);
}
