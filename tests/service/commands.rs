//! What every command shares: the data folder, the configuration, exit codes and taking turns.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::process::Stdio;

use crate::support::dsn::{Dsn, HARD};
use crate::support::site::Site;

#[test]
fn check_answers_with_its_exit_code_whether_or_not_serve_runs() {
    let site = Site::new();
    site.json("suppress Gone@Bücher.example --note 'asked by phone'");
    let answers = || {
        assert_eq!(site.run("check gone@xn--bcher-kva.example ann@example.org").code, 1);
        assert_eq!(site.run("check g.one@bücher.example gone+tag@bücher.example").code, 0);
        assert!(site.error("check ann@example.org ann").contains("\"ann\" is not an address: it has no @"));
        assert_eq!(
            site.rows("check GONE@bücher.example", "status reason next_retry_at note"),
            ["suppressed manual null asked by phone"]
        );
    };
    answers();
    let server = site.serve("");
    answers();
    assert!(site.error("check ann@example.org --now 2026-01-15").contains("while `serve` is running"));
    assert!(site.error("serve --smtp 127.0.0.1:0").contains("already running"));
    drop(server);
    answers();
}

#[test]
fn a_folder_with_no_store_is_refused_and_left_alone() {
    let site = Site::new();
    for line in [
        "check a@example.org",
        "show a@example.org",
        "list",
        "retries",
        "events",
        "release a@example.org",
        "backup b",
        "return-path a@example.org --domain example.com",
    ] {
        assert!(site.error(line).contains("there is no store in"), "{line}");
    }
    assert_eq!(fs::read_dir(site.path("")).unwrap().count(), 1);
}

#[test]
fn a_wrong_key_or_value_is_named_with_its_line() {
    for (toml, expected) in [
        ("\n[smtp]\nmax_sise = \"1MiB\"", "line 3"),
        ("[retry]\nbase = \"1s\"\nfactr = 2", "unknown field `factr`"),
        ("\n\n[retry.mailbox-ful]\nbase = \"1s\"", "line 3"),
        ("[retry.mailbox-full]\nbass = \"1s\"", "line 2"),
        ("[retry]\njitter = 1.5", "a number from 0 to 1"),
        ("[retry]\nmax_attempts = 0", "line 2"),
        ("domains = [\"a b\"]", "is not a domain"),
    ] {
        let error = Site::with_config(toml).error("list");
        assert!(error.contains(expected) && error.contains("bouncebox.toml"), "{error}");
    }
}

#[test]
fn the_data_folder_and_all_in_it_are_private() {
    let site = Site::new();
    fs::create_dir(site.path("data")).unwrap();
    fs::set_permissions(site.path("data"), fs::Permissions::from_mode(0o755)).unwrap();
    let server = site.serve("");
    server.deliver(Dsn::new("gone@example.org", HARD));
    let files: Vec<_> = walkdir::WalkDir::new(site.path("data")).into_iter().map(Result::unwrap).collect();
    assert!(files.len() > 8);
    for file in files {
        assert_eq!(fs::metadata(file.path()).unwrap().mode() & 0o077, 0, "{file:?}");
    }
}

#[test]
fn commands_wait_their_turn_while_serve_starts_and_stops() {
    let site = Site::new();
    std::thread::scope(|scope| {
        for worker in 0..4 {
            let site = &site;
            scope.spawn(move || (0..4).for_each(|n| drop(site.json(&format!("suppress {worker}-{n}@example.org")))));
        }
        (0..3).for_each(|_| site.serve("").stop());
    });
    assert_eq!(site.json("list").len(), 16);
}

#[test]
fn following_the_log_keeps_neither_commands_nor_serve_waiting() {
    let site = Site::new();
    site.json("suppress first@example.org");
    let mut follower = site.command("events --follow --json --limit 3").stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.next().unwrap().contains("first@"));
    site.json("suppress second@example.org");
    assert!(lines.next().unwrap().contains("second@"));
    let _server = site.serve("");
    site.json("suppress third@example.org");
    assert!(lines.next().unwrap().contains("third@"));
    assert!(follower.wait().unwrap().success());
}

#[test]
fn a_closed_pipe_ends_quietly_and_check_still_answers() {
    let site = Site::new();
    site.json("suppress gone@example.org");
    for (line, code) in [("list", 0), ("events --json", 0), ("check gone@example.org", 1)] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = site.command(line).stdout(writer).output().unwrap();
        assert_eq!((output.status.code(), output.stderr), (Some(code), Vec::new()), "{line}");
    }
}

#[test]
fn the_control_socket_answers_a_check_as_release_0_1_0_sends_it() {
    let (site, _server) = Site::serving("");
    let mut socket = UnixStream::connect(site.path("data/control.sock")).unwrap();
    for frame in [&b"\xd9\x22bouncebox::admin::addresses::Check"[..], b"\x91\xafann@example.org"] {
        socket.write_all(&[&(frame.len() as u64).to_be_bytes(), frame].concat()).unwrap();
    }
    let mut answer = Vec::new();
    socket.read_to_end(&mut answer).unwrap();
    assert!(
        memchr::memmem::find(&answer, b"\xa7address\xafann@example.org\xa6status\xa2ok").is_some(),
        "{}",
        answer.escape_ascii()
    );
}

#[test]
fn a_command_gives_up_on_a_frozen_service_and_says_so() {
    let (site, server) = Site::serving("");
    server.signal(rustix::process::Signal::STOP);
    assert!(site.error("check ann@example.org").contains("`bouncebox serve` gave no answer in 5s"));
}

#[test]
fn a_deep_data_folder_still_has_its_socket() {
    let site = Site::new();
    let deep = site.path(&"deep/".repeat(40));
    fs::create_dir_all(&deep).unwrap();
    std::os::unix::fs::symlink(deep, site.path("data")).unwrap();
    let _server = site.serve("");
    assert_eq!(site.status("ann@example.org"), "ok");
}

#[test]
#[ignore = "needs root"]
fn root_leaves_no_file_that_the_folders_owner_cannot_open() {
    let site = Site::new();
    fs::set_permissions(site.path(""), fs::Permissions::from_mode(0o755)).unwrap();
    fs::create_dir(site.path("data")).unwrap();
    std::os::unix::fs::chown(site.path("data"), Some(4711), Some(4711)).unwrap();
    site.receive(Dsn::new("gone@example.org", HARD));
    site.json("backup copy");
    site.json("restore --force copy");
    assert_eq!(site.status("gone@example.org"), "suppressed");
    for file in walkdir::WalkDir::new(site.path("data")) {
        assert_eq!(fs::metadata(file.unwrap().path()).unwrap().uid(), 4711);
    }
    assert!(site.error("serve").contains("belongs to another user"));
}
