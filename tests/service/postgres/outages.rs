//! A node or the database goes away.

use rustix::process::Signal;

use super::node;
use crate::support::database::{Database, PASSWORD};
use crate::support::dsn::{Dsn, HARD};
use crate::support::load::{Load, assert_whole};

#[test]
#[ignore = "needs PostgreSQL"]
fn a_killed_node_loses_nothing_and_the_other_goes_on() {
    let (database, load) = (Database::new(), Load::default());
    let sites = [node(&database), node(&database)];
    let survivor = sites[0].serve("");
    for _ in 0..3 {
        let doomed = sites[1].serve("");
        let (first, second) = (survivor.address("smtp"), doomed.address("smtp"));
        load.run(second, 50, || load.run(first, 50, || doomed.signal(Signal::KILL)));
        load.run(first, 50, || ());
    }
    assert_whole(&sites[0], &load.acknowledged());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_database_that_crashes_or_restarts_under_load_loses_nothing() {
    let (mut database, load) = (Database::new(), Load::default());
    let sites = [node(&database), node(&database)];
    let servers = sites.each_ref().map(|site| site.serve(""));
    let [first, second] = servers.each_ref().map(|server| server.address("smtp"));
    for end in [Database::crash, Database::stop, Database::crash] {
        load.run(first, 50, || load.run(second, 50, || end(&mut database)));
        database.start();
        assert_whole(&sites[0], &load.acknowledged());
    }
    load.run(second, 50, || ());
    assert_whole(&sites[1], &load.acknowledged());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn while_the_database_is_down_mail_is_deferred_and_lookups_fail() {
    let mut database = Database::new();
    let (site, elsewhere, report) = (node(&database), node(&database), Dsn::new("gone@example.org", HARD));
    let server = site.serve("--log-level debug");
    database.stop();
    assert!(server.send_to("b@bounces.example.com", &report).starts_with("451"));
    for ran in [site.run("check ann@example.org"), elsewhere.run("check ann@example.org"), elsewhere.run("serve")] {
        assert_eq!((ran.code, ran.stdout.as_str()), (2, ""));
        assert!(ran.stderr.contains("Connection refused") && !ran.stderr.contains(PASSWORD), "{ran:?}");
    }

    database.start();
    server.deliver(&report);
    assert_eq!(site.status("gone@example.org"), "suppressed");
    assert!(server.log_text().contains("cannot commit") && !server.log_text().contains(PASSWORD));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_frozen_database_hangs_nobody() {
    let database = Database::new();
    let (site, report) = (node(&database), Dsn::new("gone@example.org", HARD));
    let server = site.serve("");
    server.deliver(Dsn::new("first@example.org", HARD));
    database.frozen(|| {
        std::thread::scope(|scope| {
            scope.spawn(|| assert!(site.error("check ann@example.org").contains("no answer in 5s")));
            scope.spawn(|| assert!(node(&database).error("check ann@example.org").contains("no answer in 5s")));
            assert!(server.send_to("b@bounces.example.com", &report).starts_with("451"));
        });
    });
    server.deliver(&report);
    assert_eq!(site.status("gone@example.org"), "suppressed");
}
