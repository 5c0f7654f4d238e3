//! Events reach endpoints: at least once, whatever the endpoint or the service does.

use std::collections::HashSet;
use std::net::TcpListener;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use axum::response::IntoResponse;

use crate::support::api;
use crate::support::dsn::{Dsn, GREYLISTED, HARD, SPAM};
use crate::support::receiver::{Receiver, status};
use crate::support::site::{Server, Site, fields_of, wait_until};

const SUPPRESSIONS: &str = "events = ['address.suppressed']";

fn suppress(site: &Site, names: &str) {
    site.json(&names.split(' ').fold("suppress".to_owned(), |line, name| format!("{line} {name}@example.org")));
}

/// The local parts of the addresses in the accepted events.
#[track_caller]
fn names(app: &Receiver, count: usize) -> String {
    app.events(count, "address").join(" ").replace("@example.org", "")
}

fn serving(app: &Receiver, keys: &str) -> (Site, Server) {
    let site = Site::with_config(&app.table(&format!("{SUPPRESSIONS}\n{keys}")));
    let server = site.serve("");
    (site, server)
}

#[track_caller]
fn wait_for_lag(site: &Site, expected: &str) {
    wait_until(|| fields_of(&site.json("stats")[0]["webhooks"][0], "behind skipped last_error") == expected);
}

#[test]
fn a_due_retry_names_all_that_the_application_needs() {
    let app = Receiver::new();
    let site = Site::with_config(&format!("headers = ['X-Job']\nretry.base = '1ms'\n{}", app.table("")));
    let server = site.serve("");
    let report = Dsn::new("ann@example.org", GREYLISTED).message_id("7@app.example.com").subject("Invoice");
    server.deliver(report.returned_header("X-Job: 4711"));
    assert_eq!(app.events(3, "type"), ["report.soft", "retry.scheduled", "retry.due"]);
    assert_eq!(
        app.events(3, "address message_id subject headers attempt reason")[2],
        r#"ann@example.org 7@app.example.com Invoice {"x-job":"4711"} 2 greylisted"#
    );
    let posts = app.posts();
    assert_eq!(posts.iter().map(|post| post.body["data"].clone()).collect::<Vec<_>>(), site.json("events"));
    assert!(posts.iter().all(|post| post.peer == posts[0].peer), "the connection is kept");
}

#[test]
fn an_endpoint_that_is_down_delays_no_other_and_misses_nothing_over_a_crash() {
    let (mut down, up) = (Receiver::down(), Receiver::new());
    let site = Site::with_config(&(down.table(SUPPRESSIONS) + &up.table(SUPPRESSIONS)));
    let server = site.serve("");
    suppress(&site, "a b");
    assert_eq!(names(&up, 2), "a b");
    wait_for_lag(&site, "2 0 Connection refused (os error 111)");
    drop(server);
    suppress(&site, "c");
    let _server = site.serve("");
    down.come_up();
    assert_eq!(names(&down, 3), "a b c");
    wait_for_lag(&site, "0 0 null");
}

#[test]
fn an_endpoint_that_refuses_everything_misses_nothing() {
    std::thread::scope(|scope| {
        for code in [400, 401, 500, 503] {
            scope.spawn(move || {
                let app = Receiver::new();
                app.answers(move |_| status(code));
                let (site, server) = serving(&app, "max_refusals = 1");
                suppress(&site, "a b c");
                wait_until(|| app.posts().iter().any(|post| post.text.contains("b@")));
                server.stop();
                app.answers(|_| status(200));
                let _server = site.serve("");
                assert_eq!(names(&app, 3), "a b c");
                wait_for_lag(&site, "0 0 null");
                let posts = app.posts();
                assert_eq!(posts.iter().map(|post| post.header("webhook-id")).collect::<HashSet<_>>().len(), 3);
            });
        }
    });
}

#[test]
fn one_event_that_is_always_refused_is_overtaken_and_then_skipped() {
    let app = Receiver::new();
    app.answers(|post| status(if post.text.contains("poison") { 500 } else { 200 }));
    let (site, server) = serving(&app, "max_refusals = 2");
    suppress(&site, "a poison b c");
    assert_eq!(names(&app, 3), "a b c");
    wait_for_lag(&site, "0 1 event 2: HTTP 500 Internal Server Error");
    assert_eq!(server.logged("event skipped")[0]["event"], 2);
}

#[test]
fn an_event_that_meets_an_unavailable_endpoint_is_overtaken_but_never_skipped() {
    let app = Receiver::new();
    app.answers(|post| status(if post.text.contains("unlucky") { 503 } else { 200 }));
    let (site, server) = serving(&app, "max_refusals = 1");
    suppress(&site, "unlucky a");
    wait_for_lag(&site, "1 0 event 1: HTTP 503 Service Unavailable");
    server.stop();
    app.answers(|_| status(200));
    let _server = site.serve("");
    assert_eq!(names(&app, 2), "a unlucky");
}

#[test]
fn lag_shows_in_the_metrics() {
    let app = Receiver::down();
    let (site, _server, api) = api::serving(&app.table(""));
    suppress(&site, "a b");
    wait_for_lag(&site, "2 0 Connection refused (os error 111)");
    let (name, metrics) = (fields_of(&site.json("stats")[0]["webhooks"][0], "name"), api.get("/metrics").text);
    for (gauge, value) in [("behind", 2), ("skipped", 0), ("failing", 1)] {
        assert!(metrics.contains(&format!("bouncebox_webhook_{gauge}{{webhook=\"{name}\"}} {value}\n")), "{metrics}");
    }
}

#[test]
fn a_forgotten_address_is_not_sent_late() {
    let mut app = Receiver::down();
    let (site, server) = serving(&app, "");
    suppress(&site, "erased a");
    wait_until(|| !server.logged("webhook is failing").is_empty());
    site.json("forget erased@example.org");
    app.come_up();
    assert_eq!(names(&app, 1), "a");
}

#[test]
fn retry_after_is_obeyed() {
    let app = Receiver::new();
    let mut first = None;
    app.answers(move |_| match first.replace(Instant::now()) {
        None => (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "3")]).into_response(),
        Some(first) => status(if first.elapsed() >= Duration::from_secs(3) { 200 } else { 500 }),
    });
    let (site, _server) = serving(&app, "");
    suppress(&site, "a");
    assert_eq!((names(&app, 1).as_str(), app.posts().len()), ("a", 2));
}

#[test]
fn a_redirect_is_a_failure_and_is_not_followed() {
    let (app, elsewhere) = (Receiver::new(), Receiver::new());
    let location = elsewhere.url.clone();
    app.answers(move |_| (StatusCode::FOUND, [("location", location.clone())]).into_response());
    let (site, _server) = serving(&app, "");
    suppress(&site, "a");
    wait_for_lag(&site, "1 0 HTTP 302 Found (redirects are not followed)");
    assert!(elsewhere.posts().is_empty());
}

#[test]
fn a_silent_endpoint_times_out_and_keeps_neither_mail_nor_a_stop_waiting() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let table = |timeout| {
        format!("[[webhook]]\nurl = 'http://{}/{timeout}'\ntimeout = '{timeout}'\n", silent.local_addr().unwrap())
    };
    let site = Site::with_config(&(table("1s") + &table("10m")));
    let server = site.serve("");
    server.deliver(Dsn::new("a@example.org", HARD));
    wait_until(|| site.json("stats")[0]["webhooks"][0]["last_error"] == "timed out");
    server.deliver(Dsn::new("b@example.org", HARD));
    server.stop();
}

#[test]
fn a_clean_restart_repeats_nothing() {
    let app = Receiver::new();
    let (site, server) = serving(&app, "");
    suppress(&site, "a b");
    app.accepted(2);
    server.stop();
    let _server = site.serve("");
    suppress(&site, "c");
    assert_eq!(names(&app, 3), "a b c");
}

#[test]
fn a_new_endpoint_gets_what_serve_has_not_seen_up_to_a_day_back() {
    let (first, second) = (Receiver::new(), Receiver::new());
    let mut site = Site::with_config(&first.table(SUPPRESSIONS));
    suppress(site.at("2026-01-01"), "old older oldest");
    site.at("2026-01-15").receive(Dsn::new("recent@example.org", HARD));
    site.receive(Dsn::many(5, "#@example.org", SPAM));
    let server = site.serve("");
    assert_eq!(names(&first, 1), "recent");
    wait_until(|| !server.logged("alert").is_empty());
    server.stop();

    site.write("bouncebox.toml", second.table(SUPPRESSIONS) + &first.table(SUPPRESSIONS));
    suppress(&site, "meanwhile");
    let _server = site.serve("");
    assert_eq!([names(&first, 2), names(&second, 1)], ["recent meanwhile", "meanwhile"]);
}

#[test]
fn waiting_events_survive_a_start_without_the_endpoint_and_a_corrected_url() {
    let (mistyped, app) = (Receiver::down(), Receiver::new());
    let mut site = Site::with_config(&mistyped.table(SUPPRESSIONS));
    site.at("2026-01-01").serve("").stop();
    suppress(&site, "a");
    for config in [String::new(), mistyped.table(SUPPRESSIONS), app.table(SUPPRESSIONS)] {
        site.write("bouncebox.toml", config);
        site.at("2026-01-15").serve("").stop();
    }
    let _server = site.serve("");
    assert_eq!(names(&app, 1), "a");
}

#[test]
fn ids_differ_between_installations_and_after_a_restore() {
    let app = Receiver::new();
    let [mut ours, mut theirs] = [(); 2].map(|()| Site::with_config(&app.table(SUPPRESSIONS)));
    let send = |site: &Site, name, count| {
        suppress(site, name);
        let server = site.serve("");
        app.accepted(count);
        server.stop();
    };
    ours.at("2026-01-15").serve("").stop();
    ours.json("backup copy");
    send(&ours, "a", 1);
    send(theirs.at("2026-01-15"), "a", 2);
    ours.json("restore --force copy");
    send(&ours, "b", 3);
    assert_eq!(app.events(3, "id"), ["1", "1", "1"]);
    assert_eq!(app.posts().iter().map(|post| post.header("webhook-id")).collect::<HashSet<_>>().len(), 3);
}
