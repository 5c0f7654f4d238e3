//! Mail that an operator hands in.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{Error, Operation, Result};
use crate::arrival::Refusal;
use crate::dkim;
use crate::ingest::{self, Examined, Origin, Receipt};
use crate::service::Service;

#[derive(Debug, Serialize, Deserialize)]
pub struct Replay {
    pub messages: Vec<ByteBuf>,
    pub origin: Origin,
}

impl Operation for Replay {
    /// For each message its receipt, or why it was refused.
    type Output = Vec<std::result::Result<Receipt, String>>;

    fn run(self, service: &Service) -> Result<Self::Output> {
        let now = service.now();
        let mut examined: Vec<_> =
            self.messages.iter().map(|raw| ingest::examine(service, raw, &self.origin, now)).collect();
        if matches!(self.origin, Origin::Network(_)) {
            verify_dkim(service, &mut examined).map_err(|error| Error::Invalid(format!("{error:#}")))?;
        }
        let refusals: Vec<Option<Refusal>> = examined.iter().map(|message| message.as_ref().err().cloned()).collect();
        let mut committed = ingest::commit(service, examined.into_iter().flatten().collect())?.into_iter();
        let answers = refusals.into_iter().filter_map(|refusal| refusal.map(Err).or_else(|| committed.next()));
        Ok(answers.map(|answer| answer.map_err(|refusal| refusal.to_string())).collect())
    }
}

fn verify_dkim(service: &Service, messages: &mut [std::result::Result<Examined, Refusal>]) -> anyhow::Result<()> {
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
