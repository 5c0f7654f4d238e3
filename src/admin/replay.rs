//! Mail that an operator hands in.

use std::sync::mpsc;
use std::thread;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{Error, Operation, Result};
use crate::arrival::Refusal;
use crate::dkim;
use crate::ingest::{self, Examined, Origin, Receipt};
use crate::service::Service;

const BATCH: usize = 128;

#[derive(Debug, Serialize, Deserialize)]
pub struct Replay {
    pub messages: Vec<ByteBuf>,
    pub origin: Origin,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Refused {
    pub cause: String,
    pub is_temporary: bool,
}

impl Operation for Replay {
    /// One answer for each message.
    type Output = Vec<Result<Receipt, Refused>>;

    /// One thread examines the next batch while this one commits the last.
    fn run(self, service: &Service) -> Result<Self::Output> {
        let Self { messages, origin } = &self;
        thread::scope(|scope| {
            let (hand_over, examined) = mpsc::sync_channel(1);
            scope.spawn(move || {
                messages.chunks(BATCH).try_for_each(|batch| hand_over.send(examine(service, batch, origin))).is_ok()
            });
            let mut answers = Vec::new();
            for batch in examined {
                let batch = batch.map_err(|error| Error::Invalid(format!("{error:#}")))?;
                let refusals: Vec<Option<Refusal>> =
                    batch.iter().map(|message| message.as_ref().err().cloned()).collect();
                let mut committed = ingest::commit(service, batch.into_iter().flatten().collect())?.into_iter();
                let in_order = refusals.into_iter().filter_map(|refusal| refusal.map(Err).or_else(|| committed.next()));
                let refused =
                    |refusal: Refusal| Refused { cause: refusal.to_string(), is_temporary: refusal.is_temporary() };
                answers.extend(in_order.map(|answer| answer.map_err(refused)));
            }
            Ok(answers)
        })
    }
}

fn examine(service: &Service, batch: &[ByteBuf], origin: &Origin) -> anyhow::Result<Vec<Result<Examined, Refusal>>> {
    let now = service.now();
    let mut examined: Vec<_> = batch.iter().map(|raw| ingest::examine(service, raw, origin, now)).collect();
    if matches!(origin, Origin::Network(_)) {
        verify_dkim(service, &mut examined)?;
    }
    Ok(examined)
}

fn verify_dkim(service: &Service, messages: &mut [Result<Examined, Refusal>]) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let verifier = dkim::Verifier::new(&service.config)?;
    for message in messages {
        if let Ok(examined) = message
            && let Err(refusal) = runtime.block_on(examined.verify_dkim(&verifier))
        {
            *message = Err(refusal);
        }
    }
    Ok(())
}
