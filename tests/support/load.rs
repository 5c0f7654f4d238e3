//! Distinct hard bounces over several sessions, with a record of which were acknowledged.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use super::dsn::{Dsn, HARD};
use super::site::{Site, wait_until};

const SESSIONS: usize = 16;

#[derive(Default)]
pub struct Load {
    acknowledged: Mutex<Vec<String>>,
    /// Sent, and perhaps stored, but never answered.
    in_doubt: Mutex<Vec<(String, Dsn)>>,
}

impl Load {
    pub fn acknowledged(&self) -> Vec<String> {
        self.acknowledged.lock().unwrap().clone()
    }

    /// Sends until `count` more are acknowledged, and on during `meanwhile`. What was in doubt is sent again first.
    pub fn run<T>(&self, server: SocketAddr, count: usize, meanwhile: impl FnOnce() -> T) -> T {
        let acknowledged = || self.acknowledged.lock().unwrap().len();
        let (goal, done) = (acknowledged() + count, AtomicBool::new(false));
        std::thread::scope(|scope| {
            for _ in 0..SESSIONS {
                scope.spawn(|| self.session(server, &done));
            }
            let _stop = StopOnDrop(&done);
            wait_until(|| acknowledged() >= goal);
            meanwhile()
        })
    }

    fn session(&self, server: SocketAddr, done: &AtomicBool) -> io::Result<()> {
        let mut stream = BufReader::new(TcpStream::connect(server)?);
        exchange(&mut stream, "HELO load.example\r\n", 2)?;
        while !done.load(Ordering::Relaxed) {
            let (address, report) = self.in_doubt.lock().unwrap().pop().unwrap_or_else(|| {
                let address = format!("{:x}@example.org", fastrand::u64(..));
                (address.clone(), Dsn::new(&address, HARD))
            });
            let sent = exchange(&mut stream, "MAIL FROM:<>\r\nRCPT TO:<b@example.com>\r\nDATA\r\n", 3)
                .and_then(|_| exchange(&mut stream, &format!("{report}.\r\n"), 1));
            if sent.is_ok_and(|reply| reply.starts_with("250")) {
                self.acknowledged.lock().unwrap().push(address);
            } else {
                self.in_doubt.lock().unwrap().push((address, report));
                break;
            }
        }
        Ok(())
    }
}

struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// The last of the `replies`.
fn exchange(stream: &mut BufReader<TcpStream>, text: &str, replies: usize) -> io::Result<String> {
    stream.get_mut().write_all(text.as_bytes())?;
    stream.lines().nth(replies - 1).unwrap_or_else(|| Err(io::ErrorKind::UnexpectedEof.into()))
}

/// Every acknowledged report is there, and every report that is there is there once and whole.
#[track_caller]
pub fn assert_whole(site: &Site, acknowledged: &[String]) {
    let sorted = |line| {
        let mut addresses = site.rows(line, "address");
        addresses.sort();
        addresses
    };
    let suppressed = sorted("list");
    let lost: Vec<_> = acknowledged.iter().filter(|address| suppressed.binary_search(address).is_err()).collect();
    assert!(lost.is_empty(), "lost: {lost:?}");
    assert!(sorted("events --type report.hard") == suppressed && sorted("retries --dead") == suppressed);
    for address in acknowledged.iter().rev().take(3) {
        assert!(site.run(&format!("show --raw {address}")).stdout.contains(address));
    }
}
