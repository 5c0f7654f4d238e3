//! Approving or discarding held reports.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Error, Operation, Result, entry_by};
use crate::app::App;
use crate::ingest::{self, Claim, Settled};
use crate::model::{Address, Effect, Entry, Evidence, Finding, Mail, Operator};
use crate::policy;
use crate::store::{HELD, HISTORIES, LOG, MARKERS, Read, Transaction};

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

type HeldReport = ((Address, Finding), Mail);

impl Operation for Approve {
    type Output = Vec<Ruling>;

    fn run(self, app: &App) -> Result<Vec<Ruling>> {
        let by_operator = entry_by(&self.operator, app)?;
        app.store.write(|transaction| {
            let entries = transaction.get_many(LOG, &self.ids)?;
            transaction.want(HELD, &self.ids);
            transaction.prefetch(HISTORIES, entries.iter().flatten().filter_map(|entry| entry.address.as_ref()))?;
            let mut rulings = Vec::new();
            for (id, held) in self.ids.into_iter().zip(entries) {
                let (true, Some(held @ Entry { mail: Some(mail), .. })) = (transaction.unlist(HELD, id)?, &held) else {
                    return Err(Error::Invalid(format!("event {id} is not a held report: `events --held` lists them")));
                };
                let reports = match (held.address.clone(), held.finding.clone()) {
                    (Some(address), Some(finding)) => vec![((address, finding), *mail)],
                    _ if self.discard => {
                        transaction.log(&mut Entry { effects: vec![Effect::Discarded], ..by_operator.clone() })?;
                        continue;
                    }
                    _ => the_rest(app, transaction, held, *mail)?,
                };
                for ((address, mut finding), mail) in reports {
                    if !self.discard {
                        (finding.evidence, finding.doubt) = (Evidence::Operator, None);
                    }
                    let entry = Entry { finding: Some(finding.clone()), ..by_operator.clone() };
                    let entry = if self.discard {
                        transaction.decide(&address, entry, |_, _| vec![Effect::Discarded])?
                    } else {
                        let entry = Entry { at: held.at, mail: Some(mail), ..entry };
                        ingest::hold_or_apply(transaction, &app.config, &address, entry, true, policy::apply)?
                    };
                    rulings.push(Ruling { id, settled: Settled::new(address, finding, &entry.effects) });
                }
            }
            Ok(rulings)
        })
    }
}

/// The recipients that `held` holds together. Only the raw message still names them.
fn the_rest(app: &App, transaction: &mut Transaction, held: &Entry, mail: Mail) -> Result<Vec<HeldReport>> {
    let id = held.id;
    let gone = format!("the message of event {id} is no longer kept: `approve --discard {id}` takes it off the list");
    let claims = ingest::examine_kept(app, mail.raw_id, held.at)?.ok_or(Error::Invalid(gone))?.claims;
    let seen = transaction.get_many(MARKERS, claims.iter().map(|claim| &claim.marker))?;
    let unseen = claims.into_iter().zip(seen).filter(|(_, seen)| seen.is_none());
    let rest: Vec<_> =
        unseen.filter_map(|(Claim { marker, about }, _)| Some((about?, Mail { marker, ..mail }))).collect();
    transaction.prefetch(HISTORIES, rest.iter().map(|((address, _), _)| address))?;
    Ok(rest)
}
