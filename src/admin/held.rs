//! An operator's ruling on held reports.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Error, Operation, Result, entry_by};
use crate::entry::{Effect, Entry, Evidence, Operator};
use crate::ingest::{self, Settled};
use crate::service::Service;
use crate::store::Read;
use crate::store::tables::{HELD, HISTORIES, LOG, SEEN, Seen};

/// Applies held reports as of when they arrived, or discards them. An id that is not held fails them all.
#[derive(Debug, Serialize, Deserialize)]
pub struct Approve {
    pub ids: Vec<u64>,
    pub discard: bool,
    pub operator: Operator,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Ruling {
    pub id: u64,
    #[serde(flatten)]
    pub settled: Settled,
}

impl Operation for Approve {
    type Output = Vec<Ruling>;

    fn run(self, service: &Service) -> Result<Vec<Ruling>> {
        let by_operator = entry_by(&self.operator, service)?;
        service.store.write(|transaction| {
            let entries = transaction.get_many(LOG, &self.ids)?;
            transaction.want(HELD, &self.ids);
            transaction.prefetch(HISTORIES, entries.iter().flatten().filter_map(|entry| entry.address.as_ref()))?;
            let mut rulings = Vec::new();
            for (id, held) in self.ids.into_iter().zip(entries) {
                let (
                    true,
                    Some(Entry { at, address: Some(address), finding: Some(mut finding), mail: Some(mail), .. }),
                ) = (transaction.unhold(id)?, held)
                else {
                    return Err(Error::Invalid(format!("event {id} is not a held report: `events --held` lists them")));
                };
                let entry = if self.discard {
                    let entry = Entry { finding: Some(finding.clone()), ..by_operator.clone() };
                    transaction.decide(&address, entry, |_, _| vec![Effect::Discarded])?
                } else {
                    finding.evidence = Evidence::Operator;
                    transaction.put(SEEN, &mail.marker, &Seen { at: by_operator.logged_at, held_as: None })?;
                    let entry = Entry { at, finding: Some(finding.clone()), mail: Some(mail), ..by_operator.clone() };
                    ingest::apply(transaction, &service.config, &address, entry)?
                };
                rulings.push(Ruling { id, settled: Settled::new(address, finding, &entry.effects) });
            }
            Ok(rulings)
        })
    }
}
