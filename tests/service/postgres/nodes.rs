//! Two nodes at work on one database.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::thread::scope;

use rustix::process::Signal;
use serde_json::Value;

use super::{node, node_at};
use crate::support::database::Database;
use crate::support::dsn::{Dsn, GREYLISTED, HARD, SPAM};
use crate::support::mail_server::MailServer;
use crate::support::milter::{Milter, letter};
use crate::support::receiver::Receiver;
use crate::support::site::{Server, Site, wait_until};

/// Runs `work` on each server at the same time.
fn on_each(servers: &[Server], work: impl Fn(&Server) + Sync) {
    scope(|scope| servers.iter().for_each(|server| _ = scope.spawn(|| work(server))));
}

fn count(site: &Site, event_type: &str) -> usize {
    site.rows("events", "type").iter().filter(|found| *found == event_type).count()
}

#[test]
#[ignore = "needs PostgreSQL"]
fn nodes_that_start_together_make_one_store() {
    let database = Database::new();
    for round in 0..3 {
        let url = database.add(&format!("round{round}"));
        let sites = [(); 4].map(|()| node_at(&url, "domains = ['bounces.example.com']"));
        let servers = scope(|scope| {
            sites.each_ref().map(|site| scope.spawn(|| site.serve(""))).map(|started| started.join().unwrap())
        });
        let creators = servers.iter().filter(|server| server.logged("store opened")[0]["is_new"] == true);
        assert_eq!(creators.count(), 1);
        let signed: BTreeSet<_> = sites.iter().map(|site| site.run("return-path ann@example.org").stdout).collect();
        assert!(signed.len() == 1 && signed.first().unwrap().contains("@bounces.example.com"), "{signed:?}");
        servers.into_iter().for_each(Server::stop);
    }
    assert!(!database.log().contains("ERROR"), "{}", database.log());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_report_sent_to_both_nodes_counts_once() {
    let database = Database::new();
    let sites = [node(&database), node(&database)];
    let reports: Vec<Dsn> = (0..50).map(|n| Dsn::new(&format!("gone{n}@example.org"), HARD)).collect();
    on_each(&sites.each_ref().map(|site| site.serve("")), |server| {
        reports.iter().for_each(|report| server.deliver(report));
    });
    assert_eq!((count(&sites[0], "report.hard"), sites[1].json("list").len()), (50, 50));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_surge_that_is_spread_over_the_nodes_is_one_incident() {
    let database = Database::new();
    let sites = [node(&database), node(&database)];
    let servers = sites.each_ref().map(|site| site.serve(""));
    on_each(&servers, |server| {
        let address = |n| format!("{}-{n}@example.org", server.address("smtp").port());
        (0..30).for_each(|n| server.deliver(Dsn::new(&address(n), HARD)));
    });
    assert_eq!((sites[0].rows("incidents", "count"), count(&sites[1], "incident.started")), (vec!["60".into()], 1));
    assert_eq!(sites[1].rows("list", "provisional"), ["true"; 60]);
    let release = format!("release --incident {} --resend", sites[0].rows("incidents", "id").concat());
    assert_eq!(sites[1].rows(&release, "revived"), ["1"; 60]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn each_copy_is_resent_by_one_node_and_forget_erases_it_there() {
    let (database, relay) = (Database::new(), MailServer::start());
    let settings = format!("retry.base = '1s'\nresend.relay = '{}'", relay.address);
    let sites = [(); 2].map(|()| node_at(&database.url(), &settings));
    let servers = sites.each_ref().map(|site| site.serve("--milter 127.0.0.1:0"));
    let recipients: Vec<_> = (0..20).map(|n| format!("{n}@example.org")).collect();
    let recipients: Vec<_> = recipients.iter().map(String::as_str).collect();
    Milter::local(&servers[0]).send("shop@example.com", &recipients, &letter("shop@example.com", "1@example.com"));
    wait_until(|| sites[1].json("stats")[0]["sent"] == 20);
    let deferred = |count| Dsn::many(count, "#@example.org", GREYLISTED).message_id("1@example.com");
    servers[1].deliver(deferred(20));
    wait_until(|| count(&sites[0], "retry.sent") == 20);
    sites[1].json("forget 19@example.org");
    servers[0].deliver(deferred(1));
    wait_until(|| count(&sites[0], "retry.due") == 1);
    assert_eq!(relay.taken(20).len(), 20);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn reports_on_one_address_lose_no_update() {
    let database = Database::new();
    let sites = [(); 2].map(|()| node_at(&database.url(), "retry.base = '1h'"));
    on_each(&sites.each_ref().map(|site| site.serve("")), |server| {
        (0..10).for_each(|_| server.deliver(Dsn::new("ann@example.org", GREYLISTED)));
    });
    let story = sites[0].json("show ann@example.org").remove(0);
    let events = story["events"].as_array().unwrap();
    assert_eq!(events.iter().filter(|event| event["type"] == "report.soft").count(), 20);
    assert_eq!(sites[1].json("retries").len(), 20);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_retry_fires_once() {
    let database = Database::new();
    let sites = [(); 2].map(|()| node_at(&database.url(), "retry.base = '1s'"));
    let servers = sites.each_ref().map(|site| site.serve(""));
    (0..100).for_each(|n| servers[n % 2].deliver(Dsn::new(&format!("user{n}@example.org"), GREYLISTED)));
    wait_until(|| sites[0].json("retries").is_empty());
    servers.into_iter().for_each(Server::stop);
    let mut due = sites[1].rows("events", "type address");
    due.retain(|event| event.starts_with("retry.due"));
    assert_eq!((due.len(), due.iter().collect::<BTreeSet<_>>().len()), (100, 100));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_reader_skips_no_event_while_both_nodes_write() {
    let database = Database::new();
    let (sites, reader) = ([node(&database), node(&database)], node(&database));
    let servers = sites.each_ref().map(|site| site.serve(""));
    let mut follower = reader.command("events --follow --json --limit 600").stdout(Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(follower.stdout.take().unwrap()).lines();
    scope(|scope| {
        for sender in 0..6 {
            let server = &servers[sender % 2];
            scope.spawn(move || {
                (0..50).for_each(|n| server.deliver(Dsn::new(&format!("{sender}-{n}@example.org"), HARD)))
            });
        }
        let mut ids = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap()["id"].clone());
        (1..=600).for_each(|id| assert_eq!(ids.next().unwrap(), id));
    });
    assert!(follower.wait().unwrap().success());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn one_node_at_a_time_posts_and_alerts_and_the_other_takes_over() {
    let (database, app) = (Database::new(), Receiver::new());
    let config = format!(
        "alerts.interval = '1s'\nalerts.blocks = 1\n{}",
        app.table("events = ['report.block', 'alert.raised']")
    );
    let sites = [(); 2].map(|()| node_at(&database.url(), &config));
    let first = sites[0].serve("");
    first.deliver(Dsn::new("a@example.org", SPAM));
    app.accepted(2);
    let second = sites[1].serve("");
    second.deliver(Dsn::new("b@example.org", SPAM));
    app.accepted(4);
    wait_until(|| sites[1].json("stats")[0]["webhooks"][0]["behind"] == 0);
    drop(first);
    second.deliver(Dsn::new("c@example.org", SPAM));
    assert_eq!(app.events(6, "address"), ["a@example.org", "null", "b@example.org", "null", "c@example.org", "null"]);
    wait_until(|| second.logged("alert").len() == 1);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_frozen_node_loses_its_webhook_to_the_other() {
    let (database, app) = (Database::new(), Receiver::new());
    let sites = [(); 2].map(|()| node_at(&database.url(), &app.table("events = ['address.suppressed']")));
    let first = sites[0].serve("");
    first.deliver(Dsn::new("0@example.org", HARD));
    app.accepted(1);
    let second = sites[1].serve("");
    (1..20).for_each(|n| second.deliver(Dsn::new(&format!("{n}@example.org"), HARD)));
    wait_until(|| sites[1].json("stats")[0]["webhooks"][0]["behind"] == 0);

    first.signal(Signal::STOP);
    second.deliver(Dsn::new("20@example.org", HARD));
    assert!(app.events(21, "address").into_iter().eq((0..=20).map(|n| format!("{n}@example.org"))));
    let posts = app.posts();
    assert!(posts[..20].iter().all(|post| post.peer == posts[0].peer) && posts[20].peer != posts[0].peer);
}
