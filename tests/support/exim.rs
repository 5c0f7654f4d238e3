//! A real Exim in a private folder, run without a daemon, DNS or privileges. It needs root to start.
//!
//! `EXIM` names the program, which may be an unpacked package's: Debian's Exim and Postfix cannot both be installed.

use std::fs::{self, Permissions};
use std::io::Write;
use std::net::SocketAddr;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::{env, thread};

use tempfile::TempDir;

const NOBODY: u32 = 65534;

pub struct Exim {
    folder: TempDir,
}

/// Where an Exim sends mail, and how.
pub struct Routes<'a> {
    /// Takes `bounces.example.com`.
    pub bounces: SocketAddr,
    /// Takes `remote.example`.
    pub remote: SocketAddr,
    /// Options of the transport to `remote`.
    pub remote_options: &'a str,
    /// The retry rule for deferred mail.
    pub retry: &'a str,
    /// When to warn of deferred mail; empty for never.
    pub delay_warning: &'a str,
}

impl Exim {
    /// Its own domain is `local.example`, with one user, `full`, who is over quota.
    pub fn new(Routes { bounces, remote, remote_options, retry, delay_warning }: Routes) -> Self {
        let folder = tempfile::Builder::new().permissions(Permissions::from_mode(0o755)).tempdir().unwrap();
        chown(&folder, Some(NOBODY), Some(NOBODY)).unwrap();
        let home = folder.path().display();
        // Copied to where an unprivileged user can run it, by a child so that no other test inherits it open.
        let program = env::var("EXIM").unwrap_or("/usr/sbin/exim4".into());
        let copied = Command::new("install").arg(&program).arg(folder.path().join("exim")).status().unwrap();
        assert!(copied.success(), "set EXIM to the path of Exim");
        let route = |domain: &str, name: &str, to: SocketAddr| {
            let (host, port) = (to.ip(), to.port());
            format!(
                "{name}:\ndriver = manualroute\nroute_list = {domain} {host}::{port}\nself = send\ntransport = {name}"
            )
        };
        let (bounces, remote) =
            (route("bounces.example.com", "bounces", bounces), route("remote.example", "remote", remote));
        let configuration = format!(
            "primary_hostname = exim.example.com
            exim_user = {NOBODY}
            exim_group = {NOBODY}
            exim_path = {home}/exim
            spool_directory = {home}/spool
            log_file_path = {home}/%slog
            keep_environment =
            tls_advertise_hosts =
            deliver_drop_privilege
            delay_warning = {delay_warning}

            begin routers
            {bounces}
            {remote}
            local:
            driver = accept
            domains = local.example
            local_parts = full
            cannot_route_message = Unknown user
            transport = mailbox

            begin transports
            bounces:
            driver = smtp
            hosts_require_tls = *
            hosts_try_dane =
            remote:
            driver = smtp
            hosts_try_dane =
            {remote_options}
            mailbox:
            driver = appendfile
            file = {home}/mailbox
            user = {NOBODY}
            group = {NOBODY}
            quota = 1

            begin retry
            * quota
            * * {retry}
            "
        );
        fs::write(folder.path().join("exim.conf"), configuration).unwrap();
        Self { folder }
    }

    /// Queues the message and tries to deliver it.
    pub fn send(&self, sender: &str, recipient: &str, message: &str) {
        self.run(&["-odi", "-oi", "-f", sender, recipient], message);
    }

    /// Tries everything in the queue once more.
    pub fn run_queue(&self) {
        self.run(&["-qff"], "");
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("mainlog")).unwrap_or_default()
    }

    fn run(&self, arguments: &[&str], input: &str) {
        let mut command = Command::new(self.folder.path().join("exim"));
        command.uid(NOBODY).gid(NOBODY).current_dir(&self.folder);
        command.arg("-C").arg(self.folder.path().join("exim.conf")).args(arguments);
        let mut exim = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        exim.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let output = exim.wait_with_output().unwrap();
        assert!(output.status.success(), "{output:?}");
        eprint!("{}", String::from_utf8_lossy(&output.stderr));
    }
}

impl Drop for Exim {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("Exim's log:\n{}", self.log());
        }
    }
}
