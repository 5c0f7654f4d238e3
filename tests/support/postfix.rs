//! A real Postfix in a private folder, on a loopback address of its own, with no DNS. It needs root.
//!
//! Mail to a domain that the test gave no transport is discarded, so nothing leaves the machine.

use std::fs::{self, Permissions};
use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};
use std::thread;

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::site::wait_until;

const MAIN_CF: &str = "\
compatibility_level = 3.6
queue_directory = $folder/queue
data_directory = $folder/data
maillog_file = $folder/log
maillog_file_prefixes = $folder
myhostname = postfix.example.com
mydestination =
mynetworks = 127.0.0.1/32
inet_interfaces = 127.0.0.1
inet_protocols = ipv4
alias_maps =
alias_database =
default_transport = discard
smtp_dns_support_level = disabled
lmtp_dns_support_level = disabled
smtp_host_lookup = native
lmtp_host_lookup = native
smtpd_peername_lookup = no
in_flow_delay = 0
";

const MASTER_CF: &str = "\
pickup unix n - n 60 1 pickup
cleanup unix n - n - 0 cleanup
qmgr unix n - n 300 1 qmgr
tlsmgr unix - - n 1000? 1 tlsmgr
rewrite unix - - n - - trivial-rewrite
bounce unix - - n - 0 bounce
defer unix - - n - 0 bounce
trace unix - - n - 0 bounce
flush unix n - n 1000? 0 flush
proxymap unix - - n - - proxymap
showq unix n - n - - showq
smtp unix - - n - - smtp
relay unix - - n - - smtp
lmtp unix - - n - - lmtp
virtual unix - n n - - virtual
error unix - - n - - error
retry unix - - n - - error
discard unix - - n - - discard
anvil unix - - n - 1 anvil
scache unix - - n - 1 scache
postlog unix-dgram n - n - 1 postlogd
";

pub struct Postfix {
    /// Its SMTP server. Clients at 127.0.0.1 may relay.
    pub address: SocketAddr,
    master: Child,
    folder: TempDir,
}

impl Postfix {
    /// `settings` are `main.cf` lines, which win over the ones above.
    pub fn start(settings: &str) -> Self {
        Self::start_at(unused_address(), settings)
    }

    pub fn start_at(address: SocketAddr, settings: &str) -> Self {
        let folder = tempfile::Builder::new().permissions(Permissions::from_mode(0o755)).tempdir().unwrap();
        let etc = folder.path().join("etc");
        fs::create_dir(&etc).unwrap();
        fs::create_dir(folder.path().join("queue")).unwrap();
        write_settled(&etc.join("main.cf"), &format!("folder = {}\n{MAIN_CF}{settings}\n", folder.path().display()));
        write_settled(&etc.join("master.cf"), &format!("{address} inet n - n - - smtpd\n{MASTER_CF}"));
        let run = |program: &str, arguments: &[&str]| {
            let output = Command::new(program).arg("-c").arg(&etc).args(arguments).output();
            let output = output.expect("Postfix is not installed");
            assert!(output.status.success(), "{program}: {output:?}\n{}", log_in(folder.path()));
            String::from_utf8(output.stdout).unwrap()
        };
        // Makes the queue's folders.
        run("/usr/sbin/postfix", &["check"]);
        let master = Path::new(run("/usr/sbin/postconf", &["-h", "daemon_directory"]).trim()).join("master");
        // It ends by itself after -e seconds, should the test be killed.
        let master = Command::new(master).args(["-e", "1800", "-c"]).arg(&etc).spawn().unwrap();
        let postfix = Self { address, master, folder };
        wait_until(|| TcpStream::connect(address).is_ok());
        postfix
    }

    /// Hands it a message through the `sendmail` command.
    pub fn sendmail(&self, sender: &str, recipients: &[&str], message: &str) {
        let mut command = Command::new("/usr/sbin/sendmail");
        command.arg("-C").arg(self.folder.path().join("etc")).args(["-i", "-f", sender]).args(recipients);
        let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(message.as_bytes()).unwrap();
        assert!(child.wait().unwrap().success());
    }

    pub fn queue_folder(&self) -> PathBuf {
        self.folder.path().join("queue")
    }

    pub fn log(&self) -> String {
        log_in(self.folder.path())
    }
}

impl Drop for Postfix {
    fn drop(&mut self) {
        // The master passes this on to its daemons.
        let _ = kill_process(Pid::from_child(&self.master), Signal::TERM);
        let _ = self.master.wait();
        if thread::panicking() {
            eprintln!("Postfix's log:\n{}", self.log());
        }
    }
}

/// Postfix cannot be asked for any free port. The process id picks the host, so parallel runs do not meet.
pub fn unused_address() -> SocketAddr {
    static NEXT_PORT: AtomicU16 = AtomicU16::new(10_025);
    let host = Ipv4Addr::from_bits(Ipv4Addr::new(127, 64, 0, 0).to_bits() + std::process::id());
    (host, NEXT_PORT.fetch_add(1, Ordering::Relaxed)).into()
}

/// Every Postfix program waits while its configuration looks as if it were still being edited.
fn write_settled(path: &Path, text: &str) {
    fs::write(path, text).unwrap();
    fs::File::open(path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
}

fn log_in(folder: &Path) -> String {
    fs::read_to_string(folder.join("log")).unwrap_or_default()
}
