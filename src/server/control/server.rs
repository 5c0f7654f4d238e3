//! The control socket of `serve`. Only the data folder's owner can reach it.

use std::io::{self, BufWriter, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::net::UnixListener;
use tokio_util::sync::CancellationToken;

use super::operations::answer_named;
use super::{BACKUP, Greeting, receive, send};
use crate::app::App;
use crate::config::DataFolder;
use crate::server::listener::accept_until;
use crate::store::backup;

/// A client that stalls must not keep the service from stopping.
const PATIENCE: Duration = Duration::from_secs(30);

pub struct ControlSocket {
    socket: UnixListener,
    folder: DataFolder,
}

impl ControlSocket {
    /// The caller holds the folder's lock, so a socket that is there was left by a crash.
    pub fn bind(folder: &DataFolder) -> anyhow::Result<Self> {
        let socket = folder.with_socket(|path| {
            let _ = std::fs::remove_file(path);
            UnixListener::bind(path)
        });
        Ok(Self { socket: socket.context("cannot create the control socket")?, folder: folder.clone() })
    }

    /// Returns once the operations that have begun are answered.
    pub async fn serve(self, app: Arc<App>, stop: CancellationToken) {
        let accept = async || self.socket.accept().await?.0.into_std();
        let session = |stream| {
            let app = app.clone();
            async { drop(tokio::task::spawn_blocking(move || converse(&app, stream)).await) }
        };
        let running = accept_until(&stop, accept, session).await;
        let _ = self.folder.with_socket(|path| std::fs::remove_file(path));
        drop(self.socket);
        running.wait().await;
    }
}

fn converse(app: &App, mut stream: UnixStream) -> io::Result<()> {
    stream.set_nonblocking(false)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.set_write_timeout(Some(PATIENCE))?;
    send(&mut stream, &Greeting { database: app.database.clone() })?;
    match receive::<String>(&mut stream)?.as_str() {
        BACKUP => answer_backup(app, &mut stream),
        name => answer_named(name, app, &mut stream),
    }
}

fn answer_backup(app: &App, stream: &mut UnixStream) -> io::Result<()> {
    let written = backup::write(&app.store, &mut BufWriter::with_capacity(1 << 16, Frames(stream)));
    send(stream, &serde_bytes::Bytes::new(&[]))?;
    send(stream, &written.map_err(|error| error.to_string()))
}

struct Frames<'a>(&'a mut UnixStream);

impl Write for Frames<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !bytes.is_empty() {
            send(self.0, &serde_bytes::Bytes::new(bytes))?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
