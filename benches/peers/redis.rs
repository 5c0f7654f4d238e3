//! A Redis in a private folder that holds a suppression list in memory, and saves nothing.

use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::process::Command;

use anyhow::ensure;
use tempfile::TempDir;

use crate::process::Daemon;

pub struct Redis {
    pub address: SocketAddr,
    _daemon: Daemon,
    _folder: TempDir,
}

impl Redis {
    pub fn start(suppressed: impl Iterator<Item = String>) -> anyhow::Result<Self> {
        // It cannot be asked for any free port.
        let (address, folder) = (TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?, TempDir::new()?);
        let mut server = Command::new("redis-server");
        server.current_dir(&folder).args(["--bind", "127.0.0.1", "--save", "", "--port", &address.port().to_string()]);
        let (daemon, _) = Daemon::start(&mut server, &folder.path().join("log"), "Ready to accept connections")?;

        let mut stream = BufReader::new(TcpStream::connect(address)?);
        for keys in suppressed.collect::<Vec<_>>().chunks(1000) {
            let pairs = keys.iter().flat_map(|key| [key, "suppressed"]);
            stream.get_mut().write_all(command(&["MSET"].into_iter().chain(pairs).collect::<Vec<_>>()).as_bytes())?;
            let mut reply = String::new();
            stream.read_line(&mut reply)?;
            ensure!(reply == "+OK\r\n", "Redis answered {reply:?}");
        }
        Ok(Self { address, _daemon: daemon, _folder: folder })
    }
}

/// In RESP, as client libraries send it.
pub fn command(words: &[&str]) -> String {
    let strings: String = words.iter().map(|word| format!("${}\r\n{word}\r\n", word.len())).collect();
    format!("*{}\r\n{strings}", words.len())
}
