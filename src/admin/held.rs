//! An operator's ruling on held reports.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Error, Operation, Result, entry_by};
use crate::address::Address;
use crate::entry::{Effect, Entry, Evidence, Finding, Mail, Operator};
use crate::ingest::{self, Claim, Origin, Settled};
use crate::service::Service;
use crate::store::tables::{HELD, HISTORIES, LOG, SEEN, Seen};
use crate::store::{Read, Transaction};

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
                let (true, Some(held @ Entry { mail: Some(mail), .. })) = (transaction.unhold(id)?, &held) else {
                    return Err(Error::Invalid(format!("event {id} is not a held report: `events --held` lists them")));
                };
                let reports = match (held.address.clone(), held.finding.clone()) {
                    (Some(address), Some(finding)) => vec![(address, finding, *mail)],
                    _ if self.discard => {
                        transaction.log(&mut Entry { effects: vec![Effect::Discarded], ..by_operator.clone() })?;
                        continue;
                    }
                    _ => the_rest(service, transaction, held, *mail)?,
                };
                for (address, mut finding, mail) in reports {
                    let entry = if self.discard {
                        let entry = Entry { finding: Some(finding.clone()), ..by_operator.clone() };
                        transaction.decide(&address, entry, |_, _| vec![Effect::Discarded])?
                    } else {
                        (finding.evidence, finding.doubt) = (Evidence::Operator, None);
                        transaction.put(SEEN, &mail.marker, &Seen { at: by_operator.logged_at, held_as: None })?;
                        let entry = Entry {
                            at: held.at,
                            finding: Some(finding.clone()),
                            mail: Some(mail),
                            ..by_operator.clone()
                        };
                        ingest::apply(transaction, &service.config, &address, entry)?
                    };
                    rulings.push(Ruling { id, settled: Settled::new(address, finding, &entry.effects) });
                }
            }
            Ok(rulings)
        })
    }
}

/// The recipients that `held` holds together. Only the raw message still names them.
fn the_rest(
    service: &Service,
    transaction: &mut Transaction,
    held: &Entry,
    mail: Mail,
) -> Result<Vec<(Address, Finding, Mail)>> {
    let unavailable = || {
        let id = held.id;
        Error::Invalid(format!(
            "the message of event {id} is no longer kept: `approve --discard {id}` takes it off the list"
        ))
    };
    let kept = service.store.message(mail.place)?.ok_or_else(unavailable)?;
    let origin = kept.envelope.map_or(Origin::OperatorArchive, Origin::Network);
    let claims = ingest::examine_whole(service, &kept.raw, &origin, held.at).map_err(|_| unavailable())?.claims;
    let seen = transaction.get_many(SEEN, claims.iter().map(|claim| &claim.marker))?;
    let unseen = claims.into_iter().zip(seen).filter(|(_, seen)| seen.is_none());
    let rest: Vec<_> = unseen
        .filter_map(|(Claim { marker, about }, _)| {
            about.map(|(address, finding)| (address, finding, Mail { marker, ..mail }))
        })
        .collect();
    transaction.prefetch(HISTORIES, rest.iter().map(|(address, ..)| address))?;
    Ok(rest)
}
