//! The way in for mail from the network: many sessions examine, and one writer commits whatever is waiting as a batch.

use std::net::IpAddr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};

use tokio::sync::oneshot;
use tokio::task::spawn_blocking;

use super::{Examined, Origin, Receipt, commit, examine};
use crate::arrival::{Envelope, Inbox, Refusal};
use crate::service::Service;
use crate::{dkim, store};

const LARGEST_BATCH: usize = 256;
/// A larger message would keep an async thread from its other sessions for too long.
const LARGEST_EXAMINED_IN_PLACE: usize = 256 << 10;
const UNAVAILABLE: Refusal = Refusal::Unavailable("the store is unavailable");

type Waiting = (Examined, oneshot::Sender<Result<Receipt, Refusal>>);

pub struct Intake {
    service: Arc<Service>,
    verifier: dkim::Verifier,
    /// Unbounded, since each session waits for its answer before it sends more.
    queue: mpsc::Sender<Waiting>,
}

impl Intake {
    /// The writer ends when this is dropped.
    pub fn start(service: Arc<Service>) -> anyhow::Result<Self> {
        let (queue, waiting) = mpsc::channel();
        let intake = Self { verifier: dkim::Verifier::new(&service.config)?, service: service.clone(), queue };
        std::thread::Builder::new().name("writer".into()).spawn(move || write_batches(&service, &waiting))?;
        Ok(intake)
    }

    /// Resolves once the message is on disk, or refused.
    pub async fn take(&self, origin: Origin, peer: IpAddr, raw: Vec<u8>) -> Result<Receipt, Refusal> {
        let answer = self.examine_and_commit(origin, raw).await;
        match &answer {
            Ok(receipt) => receipt.log(peer),
            Err(refusal) => {
                self.service.counters.count_refusal(refusal.into());
                tracing::warn!(%peer, %refusal, "mail refused");
            }
        }
        answer
    }

    async fn examine_and_commit(&self, origin: Origin, raw: Vec<u8>) -> Result<Receipt, Refusal> {
        let is_small = raw.len() <= LARGEST_EXAMINED_IN_PLACE;
        let service = self.service.clone();
        let examine = move || examine(&service, &raw, &origin, service.now());
        let mut message = if is_small { examine() } else { spawn_blocking(examine).await.unwrap_or(Err(UNAVAILABLE)) }?;
        message.verify_dkim(&self.verifier).await?;

        let (reply, answer) = oneshot::channel();
        self.queue.send((message, reply)).map_err(|_| UNAVAILABLE)?;
        answer.await.unwrap_or(Err(UNAVAILABLE))
    }
}

impl Inbox for Intake {
    async fn receive(&self, envelope: Envelope, raw: Vec<u8>) -> Result<(), Refusal> {
        let peer = envelope.peer;
        self.take(Origin::Network(envelope), peer, raw).await.map(drop)
    }
}

fn write_batches(service: &Service, waiting: &mpsc::Receiver<Waiting>) {
    while let Ok(first) = waiting.recv() {
        let (batch, replies): (Vec<_>, Vec<_>) =
            std::iter::once(first).chain(waiting.try_iter()).take(LARGEST_BATCH).unzip();
        // A panic in an engine must cost one batch its 250, and not end the only writer.
        let answers = match catch_unwind(AssertUnwindSafe(|| commit(service, batch))) {
            Ok(Ok(answers)) => answers,
            Ok(Err(store::Error::DiskFull)) => vec![Err(Refusal::NoRoom("the disk is nearly full")); replies.len()],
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
