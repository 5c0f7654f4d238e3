//! A command's connection to `serve`. Every wait has a limit, since a frozen process keeps its socket open.

use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use super::{Greeting, receive};

/// The greeting needs no store, so a service that runs at all sends it at once.
const GREETING_LIMIT: Duration = Duration::from_secs(5);
const ANSWER_LIMIT: Duration = Duration::from_mins(2);

pub struct ServiceSocket {
    stream: UnixStream,
    limit: Duration,
    has_remarked: bool,
}

impl ServiceSocket {
    pub fn open(path: &Path) -> io::Result<(Self, Greeting)> {
        let socket = rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
        let mut connection = Self { stream: socket.into(), limit: GREETING_LIMIT, has_remarked: false };
        connection.stream.set_read_timeout(Some(GREETING_LIMIT))?;
        // This also bounds `connect`, which waits while the service's backlog is full.
        connection.stream.set_write_timeout(Some(GREETING_LIMIT))?;
        let address = SocketAddrUnix::new(path)?;
        connection.patiently(|stream| Ok(rustix::net::connect(stream, &address)?))?;
        let greeting = receive(&mut connection)?;
        Ok((Self { limit: ANSWER_LIMIT, ..connection }, greeting))
    }

    fn patiently<T>(&mut self, mut step: impl FnMut(&mut UnixStream) -> io::Result<T>) -> io::Result<T> {
        let start = Instant::now();
        loop {
            match step(&mut self.stream) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                done => return done,
            }
            if start.elapsed() + GREETING_LIMIT > self.limit {
                let limit = humantime::format_duration(self.limit);
                return Err(io::Error::other(format!(
                    "`bouncebox serve` gave no answer in {limit}, and may be frozen"
                )));
            }
            if !std::mem::replace(&mut self.has_remarked, true) {
                eprintln!("bouncebox: waiting for `bouncebox serve` to answer");
            }
        }
    }
}

impl Read for ServiceSocket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.patiently(|stream| stream.read(buffer))
    }
}

impl Write for ServiceSocket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.patiently(|stream| stream.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
