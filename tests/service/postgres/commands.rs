//! Commands on a database, and moving an installation between the engines.

use super::{node, node_at};
use crate::support::database::Database;
use crate::support::dsn::{Dsn, FULL, HARD, SPAM};
use crate::support::site::{Site, wait_until};

#[test]
#[ignore = "needs PostgreSQL"]
fn commands_need_a_store_but_no_data_folder() {
    let database = Database::new();
    let site = node(&database);
    for line in ["check a@example.org", "list", "events", "release a@example.org", "backup copy"] {
        assert!(site.error(line).contains("there is no store in postgres://127."), "{line}");
    }
    assert_eq!(database.sql("SELECT to_regnamespace('bouncebox')"), "");

    assert_eq!(site.receive(Dsn::new("gone@example.org", HARD)), "suppressed");
    assert_eq!(node(&database).status("gone@example.org"), "suppressed");
    site.json("backup copy");
    site.json("forget gone@example.org");
    assert_eq!(database.sql("SELECT count(*) FROM bouncebox.messages"), "0");
    site.json("restore --force copy");
    assert_eq!(site.status("gone@example.org"), "suppressed");
    assert!(!site.path("data").exists());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_command_that_names_another_store_than_the_service_has_is_refused() {
    let database = Database::new();
    let configs = [database.url(), database.add("other")].map(|url| format!("store.url = '{url}'"));
    let configs = [&configs[0], &configs[1], ""];
    let site = Site::new();
    for served in configs {
        site.write("bouncebox.toml", served);
        let _server = site.serve("");
        for named in configs {
            site.write("bouncebox.toml", named);
            if named == served {
                assert_eq!(site.status("ann@example.org"), "ok");
            } else {
                assert!(site.error("suppress ann@example.org").contains("the configuration names the store in"));
            }
        }
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_backup_moves_an_installation_there_and_back() {
    let (database, config) = (Database::new(), "domains = ['bounces.example.com']");
    let mut sites = [Site::with_config(config), node_at(&database.url(), config), Site::with_config(config)];
    sites.iter_mut().for_each(|site| _ = site.at("2026-01-15T08:00:00Z"));
    let reports = [("gone", HARD), ("full", FULL), ("strict", SPAM)];
    let reports = reports.map(|(name, reply)| Dsn::new(&format!("{name}@example.org"), reply));
    reports.iter().for_each(|report| _ = sites[0].receive(report));
    let many: String = (0..1500).map(|n| format!(" user{n}@example.org")).collect();
    sites[0].json(&format!("suppress{many}"));
    let state = |site: &Site| {
        let lines =
            ["list", "events", "retries", "retries --dead", "show --raw gone@example.org", "return-path a@example.org"];
        lines.map(|line| site.run(line)).map(|ran| {
            assert!(ran.code == 0 && !ran.stdout.is_empty(), "{ran:?}");
            ran.stdout
        })
    };

    for (from, to) in [(&sites[0], &sites[1]), (&sites[1], &sites[2])] {
        from.json(&format!("backup {}", to.path("copy").display()));
        to.json("restore copy");
        assert!(state(to) == state(&sites[0]));
        assert_eq!(to.receive(&reports[0]), "duplicate");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn after_a_move_the_old_store_answers_nothing_until_it_is_moved_back() {
    let (database, site) = (Database::new(), Site::new());
    site.json("suppress gone@example.org");
    site.json("backup copy");
    site.write("bouncebox.toml", format!("store.url = '{}'", database.url()));
    site.json("restore copy");
    site.write("bouncebox.toml", "");
    for line in ["check ann@example.org", "suppress ann@example.org", "serve --smtp 127.0.0.1:0"] {
        assert!(site.error(line).contains(&format!("to postgres://{}/bounces: give the --config", database.address)));
    }
    site.json("restore --force copy");
    assert_eq!(site.status("gone@example.org"), "suppressed");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn restore_replaces_no_store_that_is_in_use_or_for_a_damaged_backup() {
    let database = Database::new();
    let (site, other) = (node(&database), node(&database));
    site.json("suppress first@example.org");
    site.json("backup copy");
    site.json("suppress second@example.org");
    let backup = std::fs::read(site.path("copy")).unwrap();
    site.write("short", &backup[..backup.len() - 1]);
    assert!(site.error("restore copy").contains("add --force"));
    assert!(site.error("restore --force short").contains("cut short"));
    let server = other.serve("");
    assert!(site.error("restore --force copy").contains("stop `bouncebox serve` on every node"));
    assert_eq!(other.json("list").len(), 2);
    server.stop();
    site.json("restore --force copy");
    assert_eq!(other.rows("list", "address"), ["first@example.org"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_newer_schema_is_refused() {
    let database = Database::new();
    let site = node(&database);
    site.json("suppress gone@example.org");
    site.json("backup copy");
    database.sql("UPDATE bouncebox.version SET version = 99");
    for line in ["serve", "check gone@example.org", "suppress ann@example.org", "restore --force copy"] {
        assert!(site.error(line).contains("its schema has version 99"), "{line}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn disk_use_levels_off_under_retention() {
    let database = Database::new();
    let retention = "retention = { messages = '1d', events = '1d', duplicates = '1d' }";
    let (mut site, mut sizes) = (node_at(&database.url(), retention), Vec::new());
    for round in 0..6 {
        let server = site.at(&format!("2026-01-{:02}", 1 + 5 * round)).serve("");
        wait_until(|| database.sql("SELECT count(*) FROM bouncebox.records").parse::<u32>().unwrap() < 20);
        assert_eq!(database.sql("SELECT count(*) FROM bouncebox.messages"), "0");
        // What autovacuum does within a minute.
        database.sql("VACUUM");
        (0..200).for_each(|n| server.deliver(Dsn::new(&format!("{round}-{n}@example.org"), SPAM)));
        let size = "SELECT pg_total_relation_size('bouncebox.records') + pg_total_relation_size('bouncebox.messages')";
        sizes.push(database.sql(size).parse::<u64>().unwrap());
    }
    assert!(sizes[5] < sizes[0] * 3 / 2, "{sizes:?}");
}
