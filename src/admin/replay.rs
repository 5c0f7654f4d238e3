//! Mail that an operator hands in.

use std::thread;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{Error, Operation, Result};
use crate::app::{App, read_ahead};
use crate::ingest::{self, Examined, Origin, Receipt, Refusal};
use crate::trust::dkim;

const BATCH: usize = 128;

#[derive(Debug, Serialize, Deserialize)]
pub struct Replay {
    pub messages: Vec<ByteBuf>,
    pub origin: Origin,
}

impl Operation for Replay {
    /// One answer for each message.
    type Output = Vec<Result<Receipt, Refusal>>;

    /// One thread examines the next batch while this one commits the last.
    fn run(self, app: &App) -> Result<Self::Output> {
        let Self { messages, origin } = &self;
        thread::scope(|scope| {
            let mut answers = Vec::new();
            for batch in read_ahead(scope, messages.chunks(BATCH).map(|batch| examine(app, batch, origin))) {
                let batch = batch.map_err(|error| Error::Invalid(format!("{error:#}")))?;
                let refusals: Vec<Option<Refusal>> =
                    batch.iter().map(|message| message.as_ref().err().cloned()).collect();
                let mut committed = ingest::commit(app, batch.into_iter().flatten().collect())?.into_iter();
                answers
                    .extend(refusals.into_iter().filter_map(|refusal| refusal.map(Err).or_else(|| committed.next())));
            }
            ingest::finish_reaching_back(app)?;
            Ok(answers)
        })
    }
}

fn examine(app: &App, batch: &[ByteBuf], origin: &Origin) -> anyhow::Result<Vec<Result<Examined, Refusal>>> {
    let now = app.now();
    let mut examined: Vec<_> = batch.iter().map(|raw| ingest::examine(app, raw, origin, now)).collect();
    if matches!(origin, Origin::Network(_)) {
        verify_dkim(app, &mut examined)?;
    }
    Ok(examined)
}

fn verify_dkim(app: &App, messages: &mut [Result<Examined, Refusal>]) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let verifier = dkim::Verifier::new(&app.config)?;
    for message in messages {
        if let Ok(examined) = message
            && let Err(refusal) = runtime.block_on(examined.verify_dkim(&verifier))
        {
            *message = Err(refusal);
        }
    }
    Ok(())
}
