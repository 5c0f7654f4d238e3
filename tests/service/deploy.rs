//! What an installation is made of: the check before a start, the unit, the Postfix snippets and the man pages.

use std::collections::BTreeSet;
use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use rustix::process::Signal;

use crate::support::conversation::Conversation;
use crate::support::dsn::{Dsn, HARD};
use crate::support::postfix::Postfix;
use crate::support::receiver::Receiver;
use crate::support::site::{Server, Site, wait_until};

const UNIT: &str = include_str!("../../deploy/bouncebox.service");
const OURS: &str = "domains = ['bounces.example.com']";

#[test]
fn the_check_names_what_is_wrong_and_creates_nothing() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let in_use = format!("--policy {}", taken.local_addr().unwrap());
    let site = Site::new();
    site.write("rules.toml", "[[rule]]\nid = 'mine'\nreason = 'sapm'\nphrases = ['go away']");
    for (config, options, expected) in [
        ("[smtp]\n\nmax_sise = '1MiB'", "", &["line 3", "max_sise", "max_size"][..]),
        ("smtp.max_size = '2GiB'", "", &["smtp.max_size"]),
        ("rules = 'rules.toml'", "", &["rules.toml", "sapm"]),
        ("smtp.certificate = 'rules.toml'", "", &["holds no PEM certificate"]),
        ("dkim.keys.'a._domainkey.example.com' = 'p=?'", "", &["dkim.keys"]),
        ("", "--lmtp 0.0.0.0:0", &["beyond loopback"]),
        ("", "--lmtp 127.0.0.1:2424 --policy [::]:2424", &["two listeners"]),
        ("", "--lmtp nowhere/lmtp", &["--lmtp on nowhere/lmtp"]),
        ("", &in_use, &["--policy", "in use"]),
    ] {
        site.write("bouncebox.toml", config);
        let error = site.error(&format!("serve --check --smtp 127.0.0.1:0 {options}"));
        assert!(expected.iter().all(|words| error.contains(words)), "{error}");
    }
    assert_eq!(site.rows("serve --check --smtp 127.0.0.1:0", "ok"), ["true"]);
    assert!(!site.path("data").exists());
}

#[test]
fn the_check_passes_beside_the_running_service() {
    let (site, server) = Site::serving(OURS);
    assert_eq!(site.rows(&format!("serve --check --smtp {}", server.address("smtp")), "ok"), ["true"]);
}

#[test]
fn every_command_has_a_man_page_a_completion_and_a_place_in_the_manual() {
    let site = Site::new();
    site.json("install-help share");
    let read = |path: &str| {
        let path = site.path("share").join(path);
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o644);
        fs::read_to_string(path).unwrap()
    };
    let help = site.run("--help").stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names: Vec<_> = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next()).collect();
    assert!(names.contains(&"serve"), "{help}");
    for name in names.into_iter().filter(|name| !["", "help"].contains(name)) {
        assert!(read(&format!("man/man1/bouncebox-{name}.1")).contains(".SH SYNOPSIS"));
        assert!(read("zsh/site-functions/_bouncebox").contains(&format!("({name})")));
        assert!(read("fish/vendor_completions.d/bouncebox.fish").contains(&format!("-a \"{name}\"")));
        assert!(include_str!("../../docs/commands.md").contains(&format!("| `{name}")), "{name} is not documented");
    }
    let complete = "source share/bash-completion/completions/bouncebox; COMP_WORDS=(bouncebox reclassify --ap); \
        COMP_CWORD=2; _bouncebox bouncebox --ap reclassify; echo ${COMPREPLY[@]}";
    assert_eq!(stdout_of(Command::new("bash").current_dir(site.path("")).args(["-c", complete])), "--apply\n");
}

#[track_caller]
fn stdout_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
#[ignore = "needs systemd-analyze"]
fn the_unit_is_valid_and_confined() {
    let site = Site::new();
    let unit =
        site.write("bouncebox.service", UNIT.replace("/usr/local/bin/bouncebox", env!("CARGO_BIN_EXE_bouncebox")));
    stdout_of(Command::new("systemd-analyze").args(["verify", "--man=no"]).arg(&unit));
    stdout_of(Command::new("systemd-analyze").args(["security", "--offline=yes", "--threshold=16"]).arg(&unit));
}

fn system_calls_in(name: &str) -> BTreeSet<String> {
    if !name.starts_with('@') {
        return [name.to_owned()].into();
    }
    let listing = stdout_of(Command::new("systemd-analyze").args(["syscall-filter", name]));
    let members = listing.lines().skip(1).map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    members.flat_map(system_calls_in).collect()
}

#[test]
#[ignore = "needs systemd-analyze and strace"]
fn the_unit_allows_every_system_call_that_the_service_makes() {
    let mut allowed = BTreeSet::new();
    for filter in UNIT.lines().filter_map(|line| line.strip_prefix("SystemCallFilter=")) {
        let calls = filter.trim_start_matches('~').split(' ').flat_map(system_calls_in).collect();
        allowed = if filter.starts_with('~') { &allowed - &calls } else { &allowed | &calls };
    }
    let app = Receiver::new();
    let site = Site::with_config(&format!("{OURS}\nsmtp.max_memory = '1B'\n{}", app.table("")));
    let serve = site.command("serve --json --smtp 127.0.0.1:0 --lmtp ./lmtp --http 127.0.0.1:0 --policy localhost:0");
    // With -D the service, and not strace, is the child that gets the signals.
    let mut traced = Command::new("strace");
    traced.current_dir(site.path("")).args(["-Df", "-o", "trace"]).arg(serve.get_program()).args(serve.get_args());
    let server = Server::start(&mut traced);
    server.deliver(Dsn::new("ann@example.org", HARD).header(&format!("X-Padding: {}", "x".repeat(1 << 20))));
    app.accepted(1);
    server.smtp().says("STARTTLS", "220");
    for command in ["stats", "reclassify", "backup copy", "forget ann@example.org"] {
        site.json(command);
    }
    server.signal(Signal::HUP);
    wait_until(|| !server.logged("reloaded").is_empty());
    server.stop();

    let trace = || fs::read_to_string(site.path("trace")).unwrap();
    wait_until(|| trace().contains("exit_group("));
    let call_in = |line: &str| Some(line.split_whitespace().nth(1)?.split_once('(')?.0.to_owned());
    let used: BTreeSet<String> = trace().lines().filter_map(call_in).collect();
    assert!(used.contains("fdatasync"), "{used:?}");
    assert_eq!(&used - &allowed, BTreeSet::new());
}

/// Postfix's own report is applied, a stranger's is held, and it takes mail for no other domain.
fn assert_passes_bounces_on(postfix: &Postfix, site: &Site) {
    let send = |client: &mut Conversation, address| {
        client.says("MAIL FROM:<>\r\nRCPT TO:<b@bounces.example.com>\r\nDATA", "250, 250, 354");
        client.says(&format!("{}.", Dsn::new(address, HARD)), "250");
    };
    send(&mut Conversation::greeted(postfix.address), "ann@example.org");
    let mut stranger = Conversation::greeted(postfix.address);
    stranger.says("XCLIENT ADDR=192.0.2.1", "220").says("HELO mx.example.net", "250");
    send(&mut stranger, "bob@example.org");
    stranger.says("MAIL FROM:<>\r\nRCPT TO:<b@sub.bounces.example.com>\r\nRCPT TO:<b@example.net>", "250, 550, 454");

    wait_until(|| site.status("ann@example.org") == "suppressed" && !site.json("events --held").is_empty());
    assert_eq!(site.rows("events --held", "address"), ["bob@example.org"]);
}

fn postfix_with(snippet: &str) -> Postfix {
    Postfix::start(&format!("{snippet}\nsmtpd_authorized_xclient_hosts = 127.0.0.1"))
}

#[test]
#[ignore = "needs Postfix and root"]
fn the_snippet_for_fronting_works() {
    let (site, server) = Site::serving(OURS);
    let snippet = include_str!("../../deploy/postfix/front.cf");
    let postfix = postfix_with(&snippet.replace(":2525", &format!(":{}", server.address("smtp").port())));
    assert_passes_bounces_on(&postfix, &site);
}

#[test]
#[ignore = "needs Postfix and root"]
fn the_snippet_for_lmtp_works() {
    let (site, postfix) = (Site::with_config(OURS), postfix_with(include_str!("../../deploy/postfix/lmtp.cf")));
    let folder = postfix.queue_folder().join("bouncebox");
    stdout_of(Command::new("install").args(["-d", "-g", "postfix", "-m", "750"]).arg(&folder));
    let _server = site.serve(&format!("--lmtp {}/lmtp", folder.display()));
    assert_passes_bounces_on(&postfix, &site);
}
