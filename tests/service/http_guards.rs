//! What the HTTP API refuses: wrong tokens, bad requests, slow clients, and answers from a failing store.

use std::fs;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::json;

use crate::support::api::{Api, serving};
use crate::support::conversation::Conversation;
use crate::support::disk::Disk;
use crate::support::dsn::{Dsn, FULL, HARD, SPAM};
use crate::support::site::{Site, wait_until};

const LOOKUP: &str = "/v1/addresses/a@example.net";

/// Has sent a request up to the end of the `Authorization` header.
fn begins(api: &Api, request_line: &str) -> Conversation {
    let mut client = Conversation::connect(api.address);
    let authorization = api.authorization.as_ref().unwrap();
    client.sends(format!("{request_line} HTTP/1.1\r\nHost: localhost\r\nAuthorization: {authorization}\r\n"));
    client
}

/// A response to HEAD, which ends with its headers.
#[track_caller]
fn hears_head(client: &mut Conversation, status: &str) {
    client.hears(&format!("HTTP/1.1 {status}"));
    while !client.reply().trim().is_empty() {}
}

#[test]
fn a_generated_token_is_private_unlogged_and_kept() {
    let (site, server, api) = serving("");
    let file = site.path("data/http-token");
    let token = fs::read_to_string(&file).unwrap();
    assert_eq!((token.trim().len(), fs::metadata(&file).unwrap().permissions().mode() & 0o777), (64, 0o600));
    api.get(LOOKUP).json();
    assert!(server.log_text().contains("data/http-token") && !server.log_text().contains(token.trim()));
    server.stop();
    let server = site.serve("--http 127.0.0.1:0");
    Api::of(&site, &server).authorized_by(api.authorization.as_deref()).get(LOOKUP).json();
    server.stop();
    fs::write(file, "\n").unwrap();
    assert!(site.error("serve --smtp 127.0.0.1:0 --http 127.0.0.1:0").contains("a token is one or more"));
}

#[test]
fn unusable_settings_stop_the_start() {
    for (toml, cause) in [
        ("token = ''", "a token is one or more"),
        ("token = 'same'\nread_token = 'same'", "must differ"),
        ("timeout = '0s'", "http.timeout"),
    ] {
        for command in ["serve", "serve --check"] {
            let site = Site::with_config(&format!("[http]\n{toml}"));
            let error = site.error(&format!("{command} --smtp 127.0.0.1:0 --http 127.0.0.1:0"));
            assert!(error.contains(cause), "{error}");
        }
    }
}

#[test]
fn every_operation_but_health_needs_a_token_and_the_read_only_one_only_reads() {
    let (site, _server, nobody) = serving("[http]\ntoken = 'may-write'\nread_token = 'may-read'");
    assert!(!site.path("data/http-token").exists());
    assert_eq!(nobody.get("/healthz").json(), json!({ "status": "ok" }));
    let (reader, writer) =
        (nobody.authorized_by(Some("bearer  may-read")), nobody.authorized_by(Some("Bearer may-write")));
    let mut paths = nobody.get("/openapi.json").json()["paths"].as_object().unwrap().clone();
    paths.remove("/healthz");
    assert!(paths.len() >= 20);
    for (path, operations) in paths {
        for method in operations.as_object().unwrap().keys().map(|method| method.to_uppercase()) {
            let send =
                |api: &Api| api.send(&method, &path.replace("{address}", "a@example.net"), "application/json", "");
            for wrong in
                [None, Some("Bearer"), Some("Bearer may-writ"), Some("Bearer may-write2"), Some("Digest may-write")]
            {
                let reply = send(&nobody.authorized_by(wrong));
                reply.is_problem(401, "Authorization: Bearer");
                assert!(reply.headers.contains_key("www-authenticate"));
            }
            let only_reads = method == "GET" || path == "/v1/check";
            assert_eq!(send(&reader).status == 403, !only_reads, "{method} {path}");
            assert!(![401, 403].contains(&send(&writer).status), "{method} {path}");
        }
    }
}

#[test]
fn every_bad_request_gets_a_problem_that_names_the_cause() {
    let (site, _server, api) = serving("");
    api.get("/v1/nothing").is_problem(404, "/openapi.json");
    let wrong_method = api.send("DELETE", LOOKUP, "application/json", "");
    wrong_method.is_problem(405, "Allow");
    assert_eq!(wrong_method.headers["allow"], "GET,HEAD");
    api.post("/v1/forget", json!(["ann@example.org", null, null])).is_problem(422, "array");
    api.get("/v1/addresses/ann").is_problem(400, "it has no @");
    api.get("/v1/addresses/%FF@example.net").is_problem(400, "UTF-8");
    api.get("/v1/suppressions?limit=1001").is_problem(400, "from 1 to 1000");
    api.get("/v1/suppressions?after=zz").is_problem(400, "after");
    api.get("/v1/suppressions?source=bounces").is_problem(400, "expected one of");
    api.get("/v1/events?type=due").is_problem(400, "retry.due");
    api.send("POST", "/v1/suppress", "text/plain", "{}").is_problem(415, "application/json");
    api.send("POST", "/v1/suppress", "application/json", "{").is_problem(400, "EOF");
    for (body, cause) in [
        (json!({ "addresses": ["a@example.net", "ann"] }), "addresses[1]"),
        (json!({ "address": "a@example.net" }), "unknown field `address`"),
        (json!({ "addresses": vec!["a@example.net"; 1001] }), "at most 1000"),
        (json!({ "addresses": ["a@example.net"], "note": "n".repeat(1001) }), "note is longer"),
    ] {
        api.post("/v1/suppress", body).is_problem(422, cause);
    }
    assert_eq!(site.status("a@example.net"), "ok");
}

#[test]
fn bodies_and_headers_are_bounded() {
    let (_site, _server, api) = serving("smtp.max_size = '3MiB'");
    let of_size = |size: usize| format!("Subject: Large\r\n\r\n{}", "a".repeat(size - 18));
    assert_eq!(api.post_message("", of_size(3 << 20)).json()["kind"], "other");
    for (path, size) in [("/v1/messages", (3 << 20) + 1), ("/v1/check", (1 << 20) + 1)] {
        begins(&api, &format!("POST {path}")).says(&format!("Content-Length: {size}\r\n"), "HTTP/1.1 413");
        let mut chunked = begins(&api, &format!("POST {path}"));
        chunked.sends(format!("Transfer-Encoding: chunked\r\n\r\n{size:x}\r\n{}", of_size(size))).hears("HTTP/1.1 413");
    }
    begins(&api, &format!("GET {LOOKUP}")).says(&format!("Cookie: {}\r\n", "a".repeat(17_000)), "HTTP/1.1 431");
}

#[test]
fn slow_clients_run_out_of_time() {
    let (_site, _server, api) = serving("http.timeout = '1s'");
    let mut silent = Conversation::connect(api.address);
    let mut slow_headers = begins(&api, "POST /v1/check");
    begins(&api, "POST /v1/check").says("Content-Length: 100\r\n\r\n{", "HTTP/1.1 408");
    silent.is_hung_up_on();
    slow_headers.is_hung_up_on();
}

#[test]
fn idle_strangers_lock_nobody_out() {
    let (_site, _server, api) = serving("http.max_connections = 3");
    let mut application = begins(&api, &format!("HEAD {LOOKUP}"));
    hears_head(application.sends("\r\n"), "200");
    let mut strangers: Vec<_> = (0..20).map(|_| Conversation::connect(api.address)).collect();
    api.get(LOOKUP).json();
    strangers[..19].iter_mut().for_each(Conversation::is_hung_up_on);
    hears_head(application.sends("HEAD /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"), "200");
}

#[test]
fn stopping_finishes_a_request_and_waits_for_no_stalled_one() {
    let (site, server, api) = serving("http.timeout = '24h'");
    let body = json!({ "addresses": ["a@example.net"] }).to_string();
    let [mut finishing, _stalled] = [(); 2].map(|()| {
        let mut client = begins(&api, "POST /v1/suppress");
        client.sends(format!("Content-Type: application/json\r\nContent-Length: {}\r\n", body.len()));
        hears_head(client.sends("Expect: 100-continue\r\n\r\n"), "100");
        client
    });
    let mut idle = begins(&api, &format!("HEAD {LOOKUP}"));
    hears_head(idle.sends("\r\n"), "200");
    std::thread::scope(|scope| {
        scope.spawn(|| server.stop());
        idle.is_hung_up_on();
        finishing.sends(&body).hears("HTTP/1.1 200");
    });
    assert_eq!(site.status("a@example.net"), "suppressed");
}

#[test]
fn it_listens_on_a_unix_socket() {
    let site = Site::new();
    let _server = site.serve("--http ./http.sock");
    let mut answer = String::new();
    let mut client = Conversation::connect_unix(&site.path("http.sock"));
    client.sends("GET /healthz HTTP/1.0\r\n\r\n").stream().read_to_string(&mut answer).unwrap();
    assert!(answer.ends_with(r#"{"status":"ok"}"#), "{answer}");
}

#[test]
fn inside_the_disk_reserve_health_and_mail_fail_and_lookups_go_on() {
    let (_site, server, api) = serving("store.reserve = '1000TB'");
    for _ in 0..3 {
        api.get("/healthz").is_problem(503, "cannot commit");
    }
    assert_eq!(server.logged("the health check is failing").len(), 1);
    let refused = api.post_message("", Dsn::new("a@example.net", HARD));
    refused.is_problem(503, "nearly full");
    assert!(refused.headers.contains_key("retry-after"));
    assert_eq!(api.get(LOOKUP).json()["status"], "ok");
}

#[test]
#[ignore = "needs root, to mount a disk"]
fn health_follows_a_disk_that_fills_and_is_freed() {
    let site = Site::new();
    let disk = Disk::mount(&site.path("data"), 256);
    let server = site.serve("--http 127.0.0.1:0");
    let api = Api::of(&site, &server);
    api.get("/healthz").json();
    let filler = disk.fill_leaving(1 << 20);
    wait_until(|| api.get("/healthz").status == 503);
    api.post("/v1/suppress", json!({ "addresses": ["a@example.net"] })).is_problem(503, "nearly full");
    drop(filler);
    wait_until(|| api.get("/healthz").status == 200);
    assert_eq!(api.get(LOOKUP).json()["status"], "ok");
}

#[test]
#[ignore = "needs schemathesis, on the PATH or named in SCHEMATHESIS"]
fn the_api_keeps_to_its_openapi_document() {
    let (site, server, api) = serving("");
    server.deliver(Dsn::new("ann@example.org", FULL).and("b@example.org", HARD).and("c@example.org", SPAM));
    server.deliver(Dsn::new("d@example.org", HARD).header("Received: from mx.example.net ([192.0.2.7])"));
    site.write("schemathesis.toml", include_str!("schemathesis.toml"));
    let ran = Command::new(std::env::var_os("SCHEMATHESIS").unwrap_or("schemathesis".into()))
        .current_dir(site.path(""))
        .args(["run", &format!("http://{}/openapi.json", api.address)])
        .args(["--header", &format!("Authorization: {}", api.authorization.unwrap())])
        .output()
        .expect("schemathesis is not installed");
    let said = format!("{}{}", String::from_utf8_lossy(&ran.stdout), String::from_utf8_lossy(&ran.stderr));
    assert!(ran.status.success(), "{said}");
    println!("{said}");
}
