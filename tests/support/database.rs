//! A real PostgreSQL server, from Debian's package, in a private folder and on a loopback address of its own.
//!
//! Its defaults are the least helpful ones, so that tests fail where the engine relies on a default.

use std::fs::{self, File, Permissions};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

pub const PASSWORD: &str = "s3cret-phrase";
/// The server refuses to run as root.
const NOBODY: u32 = 65534;
const SETTINGS: &str = "
    synchronous_commit = off
    wal_writer_delay = 10s
    default_transaction_isolation = 'repeatable read'
    shared_buffers = 16MB
";

/// Stopped when dropped.
pub struct Database {
    folder: TempDir,
    pub address: SocketAddr,
    server: Option<Child>,
}

impl Database {
    /// Running, with an empty database that belongs to a role without privileges.
    pub fn new() -> Self {
        // No outgoing connection starts from this address, so the port stays free while the server is down.
        let host = Ipv4Addr::new(127, fastrand::u8(1..), fastrand::u8(..), fastrand::u8(1..255));
        let address = TcpListener::bind((host, 0)).unwrap().local_addr().unwrap();
        let mut database = Self { folder: TempDir::new().unwrap(), address, server: None };
        if geteuid().is_root() {
            chown(database.folder.path(), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let options = "-D data -U postgres --auth-local=trust --auth-host=scram-sha-256 --no-sync --no-locale";
        let made = database.tool("initdb").args(options.split(' ')).output().unwrap();
        assert!(made.status.success(), "{made:?}");
        database.write("data/postgresql.conf", SETTINGS);
        database.start();
        database.psql("postgres", &format!("CREATE ROLE bouncebox LOGIN PASSWORD '{PASSWORD}'"));
        database.add("bounces");
        database
    }

    /// Makes one more empty database on this server, and returns its URL.
    pub fn add(&self, name: &str) -> String {
        self.psql("postgres", &format!("CREATE DATABASE {name} OWNER bouncebox"));
        self.url_of(name)
    }

    pub fn url(&self) -> String {
        self.url_of("bounces")
    }

    fn url_of(&self, name: &str) -> String {
        format!("postgres://bouncebox:{PASSWORD}@{}/{name}", self.address)
    }

    /// It also holds the server's Unix socket.
    pub fn folder(&self) -> PathBuf {
        self.folder.path().to_owned()
    }

    /// Writes a file that is private to the server.
    pub fn write(&self, name: &str, content: &str) {
        let (path, owner) = (self.folder().join(name), self.folder().metadata().unwrap());
        fs::write(&path, content).unwrap();
        fs::set_permissions(&path, Permissions::from_mode(0o600)).unwrap();
        chown(&path, Some(owner.uid()), Some(owner.gid())).unwrap();
    }

    /// What the superuser is shown for `sql`.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        self.psql("bounces", sql)
    }

    #[track_caller]
    fn psql(&self, database: &str, sql: &str) -> String {
        let output = self.client("psql").args(["-XAtq", "-d", database, "-c", sql]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    /// Returns once it accepts connections.
    pub fn start(&mut self) {
        let log = File::options().create(true).append(true).open(self.folder().join("log")).unwrap();
        let (host, port) = (self.address.ip().to_string(), self.address.port().to_string());
        let mut command = self.tool("postgres");
        command.args(["-D", "data", "-h", &host, "-p", &port, "-k"]).arg(self.folder()).stderr(log);
        self.server = Some(command.spawn().unwrap());
        let deadline = Instant::now() + Duration::from_secs(120);
        while !self.client("pg_isready").arg("-q").status().unwrap().success() {
            let is_running = self.server.as_mut().unwrap().try_wait().unwrap().is_none();
            assert!(is_running && Instant::now() < deadline, "PostgreSQL did not start: {}", self.log());
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// An orderly shutdown, which closes every session.
    pub fn stop(&mut self) {
        self.end(Signal::INT);
    }

    /// Loses whatever the server had only in memory.
    pub fn crash(&mut self) {
        self.end(Signal::QUIT);
    }

    /// Stops the server's processes in their tracks while `work` runs. Their connections stay open.
    pub fn frozen<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Thaw(Vec<Pid>);
        impl Drop for Thaw {
            fn drop(&mut self) {
                self.0.iter().for_each(|&pid| _ = kill_process(pid, Signal::CONT));
            }
        }
        let server = Pid::from_child(self.server.as_ref().unwrap());
        kill_process(server, Signal::STOP).unwrap();
        let mut frozen = Thaw(vec![server]);
        let children = fs::read_to_string(format!("/proc/{server}/task/{server}/children")).unwrap();
        frozen.0.extend(children.split_whitespace().filter_map(|pid| Pid::from_raw(pid.parse().unwrap())));
        frozen.0.iter().for_each(|&pid| _ = kill_process(pid, Signal::STOP));
        work()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder().join("log")).unwrap_or_default()
    }

    fn end(&mut self, signal: Signal) {
        if let Some(mut server) = self.server.take()
            && server.try_wait().unwrap().is_none()
        {
            kill_process(Pid::from_child(&server), signal).unwrap();
            server.wait().unwrap();
        }
    }

    fn client(&self, name: &str) -> Command {
        let mut command = self.tool(name);
        command.args(["-U", "postgres", "-p", &self.address.port().to_string(), "-h"]).arg(self.folder());
        command
    }

    fn tool(&self, name: &str) -> Command {
        let versions = fs::read_dir("/usr/lib/postgresql").expect("Debian's postgresql is installed");
        let newest = versions.map(|version| version.unwrap().path()).max().unwrap();
        let mut command = Command::new(newest.join("bin").join(name));
        command.current_dir(self.folder()).env_clear();
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        self.crash();
        if std::thread::panicking() {
            let log = self.log();
            log.lines().skip(log.lines().count().saturating_sub(15)).for_each(|line| eprintln!("{line}"));
        }
    }
}
