//! The control socket of `serve`. Only the data folder's owner can reach it.

use std::io::{self, BufWriter, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::net::UnixListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::{BACKUP, Greeting, name_of, receive, send};
use crate::admin::{self, Operation};
use crate::data_folder::DataFolder;
use crate::service::Service;
use crate::store::backup;

/// A client that stalls must not keep the service from stopping.
const PATIENCE: Duration = Duration::from_secs(30);

type Answer = fn(&Service, &mut UnixStream) -> io::Result<()>;

fn answer_for(name: &str) -> Option<Answer> {
    fn entry<O: Operation>() -> (&'static str, Answer) {
        (name_of::<O>(), answer::<O>)
    }
    let answers = [
        (BACKUP, answer_backup as Answer),
        entry::<admin::addresses::Check>(),
        entry::<admin::addresses::Release>(),
        entry::<admin::addresses::Suppress>(),
        entry::<admin::events::Events>(),
        entry::<admin::events::Overview>(),
        entry::<admin::forget::Forget>(),
        entry::<admin::held::Approve>(),
        entry::<admin::history::RawMessage>(),
        entry::<admin::history::Show>(),
        entry::<admin::reclassify::Reclassify>(),
        entry::<admin::import::Import>(),
        entry::<admin::replay::Replay>(),
        entry::<admin::retries::Intervene>(),
        entry::<admin::retries::Retries>(),
        entry::<admin::retries::Revive>(),
        entry::<admin::scrub::AreSuppressed>(),
        entry::<admin::signing::Keys>(),
        entry::<admin::signing::Rotate>(),
        entry::<admin::signing::Sign>(),
        entry::<admin::stats::Stats>(),
        entry::<admin::suppressions::List>(),
        entry::<admin::suppressions::ReleaseMatching>(),
        entry::<admin::webhooks::Lags>(),
    ];
    answers.into_iter().find_map(|(known, answer)| (known == name).then_some(answer))
}

pub struct Listener {
    socket: UnixListener,
    folder: DataFolder,
}

impl Listener {
    /// The caller holds the folder's lock, so a socket that is there was left by a crash.
    pub fn bind(folder: &DataFolder) -> anyhow::Result<Self> {
        let socket = folder.with_socket(|path| {
            let _ = std::fs::remove_file(path);
            UnixListener::bind(path)
        });
        Ok(Self { socket: socket.context("cannot create the control socket")?, folder: folder.clone() })
    }

    /// Returns once the operations that have begun are answered.
    pub async fn serve(self, service: Arc<Service>, stop: CancellationToken) {
        let running = TaskTracker::new();
        while let Some(accepted) = stop.run_until_cancelled(self.socket.accept()).await {
            let Ok(stream) = accepted.and_then(|(stream, _)| stream.into_std()) else {
                // Out of descriptors, most likely, which a busy loop would not mend.
                tokio::time::sleep(Duration::from_millis(50)).await;
                continue;
            };
            let service = service.clone();
            running.spawn_blocking(move || converse(&service, stream));
        }
        let _ = self.folder.with_socket(|path| std::fs::remove_file(path));
        drop(self.socket);
        running.close();
        running.wait().await;
    }
}

fn converse(service: &Service, mut stream: UnixStream) -> io::Result<()> {
    stream.set_nonblocking(false)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.set_write_timeout(Some(PATIENCE))?;
    send(&mut stream, &Greeting { database: service.config.store.database() })?;
    match answer_for(&receive::<String>(&mut stream)?) {
        Some(answer) => answer(service, &mut stream),
        None => send(&mut stream, &Err::<(), _>("the running service is another version of bouncebox: restart it")),
    }
}

fn answer<O: Operation>(service: &Service, stream: &mut UnixStream) -> io::Result<()> {
    let output = receive::<O>(stream)?.run(service);
    send(stream, &output.map_err(|error| error.to_string()))
}

fn answer_backup(service: &Service, stream: &mut UnixStream) -> io::Result<()> {
    let written = backup::write(&service.store, &mut BufWriter::with_capacity(1 << 16, Frames(stream)));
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
