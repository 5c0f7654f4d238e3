//! The way in for mail from the network: many sessions examine, and one writer commits whatever is waiting as a batch.

use std::borrow::Cow;
use std::net::IpAddr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};

use tokio::sync::{Semaphore, oneshot};
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use super::receipt::Refusal;
use super::{Examined, Origin, Receipt, commit, examine};
use crate::app::App;
use crate::store;
use crate::trust::dkim;

/// A batch is closed once its messages have this many recipients, so that no commit keeps the next waiting long.
const BATCH_RECIPIENTS: usize = 256;
/// However it is written, a message of this size is read within milliseconds.
const LARGEST_SMALL_MESSAGE: usize = 32 << 10;
const UNAVAILABLE: Refusal = Refusal::Unavailable(Cow::Borrowed("the store is unavailable"));
const STOPPING: Refusal = Refusal::Unavailable(Cow::Borrowed("the service is stopping"));

type Waiting = (Examined, oneshot::Sender<Result<Receipt, Refusal>>);

pub struct Intake {
    app: Arc<App>,
    verifier: dkim::Verifier,
    /// Turns at reading, a few for each kind of message, so that none waits behind a slower kind or a stranger's.
    large_from_inside: Semaphore,
    small_from_outside: Semaphore,
    large_from_outside: Semaphore,
    /// Unbounded, since each session waits for its answer before it sends more.
    queue: mpsc::Sender<Waiting>,
    stop: CancellationToken,
}

impl Intake {
    /// The writer ends when this is dropped. After `stop`, a message that is still being read is deferred.
    pub fn start(app: Arc<App>, stop: CancellationToken) -> anyhow::Result<Self> {
        let (queue, waiting) = mpsc::channel();
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let intake = Self {
            app: app.clone(),
            verifier: dkim::Verifier::new(&app.config)?,
            large_from_inside: Semaphore::new(cores),
            small_from_outside: Semaphore::new(cores),
            large_from_outside: Semaphore::new(cores.div_ceil(2)),
            queue,
            stop,
        };
        std::thread::Builder::new().name("writer".into()).spawn(move || write_batches(&app, &waiting))?;
        Ok(intake)
    }

    /// Resolves once the message is on disk, or refused.
    pub async fn take(&self, origin: Origin, peer: IpAddr, raw: Vec<u8>) -> Result<Receipt, Refusal> {
        let answer = self.examine_and_commit(origin, peer, raw).await;
        match &answer {
            Ok(receipt) => receipt.log(peer),
            Err(refusal) => {
                self.app.counters.count_refusal(refusal.into());
                tracing::warn!(%peer, %refusal, "mail refused");
            }
        }
        answer
    }

    async fn examine_and_commit(&self, origin: Origin, peer: IpAddr, raw: Vec<u8>) -> Result<Receipt, Refusal> {
        let message = self.stop.run_until_cancelled(self.examine(origin, peer, raw)).await.ok_or(STOPPING)??;
        let (reply, answer) = oneshot::channel();
        self.queue.send((message, reply)).map_err(|_| UNAVAILABLE)?;
        answer.await.unwrap_or(Err(UNAVAILABLE))
    }

    /// The threads that serve sessions read only small messages from inside. Any other is read on a thread of its own.
    async fn examine(&self, origin: Origin, peer: IpAddr, raw: Vec<u8>) -> Result<Examined, Refusal> {
        let turns = match (self.app.config.trust.is_inside(peer), raw.len() <= LARGEST_SMALL_MESSAGE) {
            (true, true) => None,
            (true, false) => Some(&self.large_from_inside),
            (false, true) => Some(&self.small_from_outside),
            (false, false) => Some(&self.large_from_outside),
        };
        let app = self.app.clone();
        let examine = move || examine(&app, &raw, &origin, app.now());
        let mut message = match turns {
            Some(turns) => {
                let _turn = turns.acquire().await;
                spawn_blocking(examine)
                    .await
                    .unwrap_or(Err(Refusal::Unavailable("the message could not be read".into())))
            }
            None => examine(),
        }?;
        message.verify_dkim(&self.verifier).await?;
        Ok(message)
    }
}

fn write_batches(app: &App, waiting: &mpsc::Receiver<Waiting>) {
    while let Ok(first) = waiting.recv() {
        let (mut recipients, mut batch) = (first.0.claims.len(), vec![first]);
        while recipients < BATCH_RECIPIENTS
            && let Ok(next) = waiting.try_recv()
        {
            recipients += next.0.claims.len();
            batch.push(next);
        }
        let (batch, replies): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
        // A panic in an engine must cost one batch its 250, and not end the only writer.
        let answers = match catch_unwind(AssertUnwindSafe(|| commit(app, batch))) {
            Ok(Ok(answers)) => answers,
            Ok(Err(store::Error::DiskFull)) => {
                vec![Err(Refusal::NoRoom("the disk is nearly full".into())); replies.len()]
            }
            Ok(Err(error)) => {
                tracing::error!(%error, "cannot commit");
                continue;
            }
            Err(_) => continue,
        };
        for (reply, answer) in replies.into_iter().zip(answers) {
            // A sender that has gone will send the message again, as a duplicate.
            let _ = reply.send(answer);
        }
    }
}
