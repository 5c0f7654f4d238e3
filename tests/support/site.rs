//! One installation in a private folder: its commands, and its running service.

use std::fs;
use std::io::Write;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use super::conversation::{Conversation, PATIENCE};

pub struct Site {
    folder: Arc<TempDir>,
    now: Option<String>,
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Site {
    pub fn new() -> Self {
        Self::with_config("")
    }

    pub fn with_config(toml: &str) -> Self {
        let site = Self { folder: Arc::new(TempDir::new().unwrap()), now: None };
        site.write("bouncebox.toml", toml);
        site
    }

    /// With its service running.
    #[track_caller]
    pub fn serving(toml: &str) -> (Self, Server) {
        let site = Self::with_config(toml);
        let server = site.serve("");
        (site, server)
    }

    /// Freezes the clock of the commands and services that follow.
    pub fn at(&mut self, time: &str) -> &mut Self {
        self.now = Some(time.to_owned());
        self
    }

    /// For commands while a service runs, which has the clock.
    pub fn with_real_clock(&self) -> Self {
        Self { folder: self.folder.clone(), now: None }
    }

    /// Commands run in this folder, so they can also name a file by `name` alone.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        fs::write(self.path(name), content).unwrap();
        self.path(name)
    }

    /// `line` is split as a shell would.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_bouncebox"));
        command.current_dir(self.folder.path()).args(shlex::split(line).unwrap());
        command
            .args(["--config", "bouncebox.toml", "--data", "data"])
            .args(self.now.iter().flat_map(|now| ["--now", now]));
        command
    }

    pub fn run(&self, line: &str) -> Ran {
        self.run_with_input(line, "")
    }

    pub fn run_with_input(&self, line: &str, input: impl AsRef<[u8]>) -> Ran {
        let mut command = self.command(line);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref());
        let output = std::thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(input));
            child.wait_with_output().unwrap()
        });
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ran { code: output.status.code().unwrap(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    /// The objects that a command prints with `--json`. It must not fail.
    #[track_caller]
    pub fn json(&self, line: &str) -> Vec<Value> {
        self.run(&format!("{line} --json")).objects()
    }

    /// Those objects as lines of the named fields, for comparing with plain text.
    #[track_caller]
    pub fn rows(&self, line: &str, fields: &str) -> Vec<String> {
        self.json(line).iter().map(|object| fields_of(object, fields)).collect()
    }

    /// Standard error of a command that must fail.
    #[track_caller]
    pub fn error(&self, line: &str) -> String {
        let ran = self.run(line);
        assert_eq!(ran.code, 2, "{ran:?}");
        ran.stderr
    }

    #[track_caller]
    pub fn status(&self, address: &str) -> String {
        self.rows(&format!("check {address}"), "status").concat()
    }

    /// In alphabetical order.
    #[track_caller]
    pub fn suppressed(&self) -> Vec<String> {
        let mut addresses = self.rows("list", "address");
        addresses.sort();
        addresses
    }

    /// The raw reports about an address.
    pub fn stored(&self, address: &str) -> String {
        self.run(&format!("show {address} --raw")).stdout
    }

    /// Replays a message as arriving now, and returns the outcome for each recipient.
    #[track_caller]
    pub fn receive(&self, message: impl ToString) -> String {
        self.replay("--as-new", message)
    }

    #[track_caller]
    pub fn replay(&self, options: &str, message: impl ToString) -> String {
        let receipts = self.run_with_input(&format!("replay --json {options} -"), message.to_string()).objects();
        let recipients = receipts.iter().flat_map(|receipt| receipt["recipients"].as_array().unwrap());
        recipients.map(|recipient| fields_of(recipient, "outcome")).collect::<Vec<_>>().join(" ")
    }

    /// Starts `serve` with `options`, and SMTP on a free port unless they name one.
    #[track_caller]
    pub fn serve(&self, options: &str) -> Server {
        let smtp = if options.contains("--smtp") { "" } else { "--smtp 127.0.0.1:0" };
        Server::start(&mut self.command(&format!("serve --json {smtp} {options}")))
    }
}

impl Ran {
    #[track_caller]
    pub fn objects(&self) -> Vec<Value> {
        assert!(self.code < 2, "{self:?}");
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// A file or folder under `tests`.
pub fn test_file(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests").join(name)
}

/// The named fields, with spaces between.
pub fn fields_of(object: &Value, fields: &str) -> String {
    let text = |field| object[field].as_str().map_or_else(|| object[field].to_string(), str::to_owned);
    fields.split(' ').map(text).collect::<Vec<_>>().join(" ")
}

/// Killed when dropped.
pub struct Server {
    child: Child,
    log: tempfile::NamedTempFile,
}

impl Server {
    /// `command` runs `serve --json`.
    #[track_caller]
    pub fn start(command: &mut Command) -> Self {
        let log = tempfile::NamedTempFile::new().unwrap();
        let child = command.stderr(log.reopen().unwrap()).spawn().unwrap();
        let mut server = Self { child, log };
        wait_until(|| {
            assert!(server.child.try_wait().unwrap().is_none(), "serve ended: {}", server.log_text());
            server.log_text().contains(r#""message":"ready""#)
        });
        server
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn log_text(&self) -> String {
        fs::read_to_string(self.log.path()).unwrap()
    }

    /// The log's lines with this message.
    pub fn logged(&self, message: &str) -> Vec<Value> {
        let text = self.log_text();
        let lines = text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        lines.filter(|line| line["message"] == message).collect()
    }

    /// Where the listener for `protocol` is.
    pub fn address(&self, protocol: &str) -> SocketAddr {
        let listener = self.logged("listening").into_iter().find(|line| line["protocol"] == protocol).unwrap();
        listener["on"].as_str().unwrap().parse().unwrap()
    }

    /// An SMTP session, past EHLO.
    pub fn smtp(&self) -> Conversation {
        Conversation::greeted(self.address("smtp"))
    }

    /// Sends a message from the null sender, and returns the reply to it.
    #[track_caller]
    pub fn send_to(&self, recipient: &str, message: impl ToString) -> String {
        let (mut client, message) = (self.smtp(), message.to_string());
        client.says(&format!("MAIL FROM:<>\r\nRCPT TO:<{recipient}>\r\nBDAT {} LAST", message.len()), "250, 250");
        client.sends(message).reply()
    }

    /// Sends a message that must be accepted.
    #[track_caller]
    pub fn deliver(&self, message: impl ToString) {
        let reply = self.send_to("bounces@bounces.example.com", message);
        assert!(reply.starts_with("250"), "{reply}");
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    /// SIGTERM, which must end it cleanly.
    #[track_caller]
    pub fn stop(mut self) {
        self.signal(Signal::TERM);
        assert!(self.child.wait().unwrap().success(), "{}", self.log_text());
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            let log = self.log_text();
            log.lines().skip(log.lines().count().saturating_sub(30)).for_each(|line| eprintln!("{line}"));
        }
    }
}

/// Polls until `holds`, and fails the test if it never does.
#[track_caller]
pub fn wait_until(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "the condition never held");
        std::thread::sleep(Duration::from_millis(10));
    }
}
