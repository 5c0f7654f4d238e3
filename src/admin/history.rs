//! The history of one address, and the raw reports behind it.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use utoipa::ToSchema;

use super::{Operation, Result, Standing};
use crate::app::App;
use crate::model::{Address, Event, RawId, Refused, Scope, Time};
use crate::outgoing::Known;
use crate::store::{self, HELD, Read};

#[derive(Debug, Serialize, Deserialize)]
pub struct Show {
    pub address: Address,
    /// How many decisions to go back.
    pub limit: usize,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Story {
    #[serde(flatten)]
    pub standing: Standing,
    /// Those in which it has a suppression of their own.
    pub scopes: Vec<Scope>,
    pub refused: Option<Refused>,
    pub on_allow_list: bool,
    pub released_at: Option<Time>,
    /// The ids among `events` that await approval.
    pub held: Vec<u64>,
    /// Oldest first.
    pub events: Vec<Event>,
    /// Whether older events were left out.
    pub truncated: bool,
}

impl Operation for Show {
    /// With where its raw reports are, oldest first.
    type Output = (Story, Vec<RawId>);

    fn run(self, app: &App) -> Result<Self::Output> {
        let store = &app.store;
        let (known, now) = (Known::of(store, &self.address)?, app.now());
        let history = &known.own;
        let mut newest_first = store.entries_back_from(history.last_entry);
        let mut entries = newest_first.by_ref().take(self.limit).collect::<store::Result<Vec<_>>>()?;
        let truncated = newest_first.next().transpose()?.is_some();
        entries.reverse();

        let once_held: Vec<u64> = entries.iter().filter(|entry| entry.is_held()).map(|entry| entry.id).collect();
        let still_held = store.get_many(HELD, &once_held)?;
        let mut raw_ids: Vec<RawId> = entries.iter().filter_map(|entry| Some(entry.mail?.raw_id)).collect();
        raw_ids.sort();
        raw_ids.dedup();
        let story = Story {
            on_allow_list: app.config.allows(&self.address),
            standing: Standing::new(self.address, &known, None, now),
            scopes: history.suppressions_for(None, now).filter_map(|one| one.scope.clone()).collect(),
            refused: history.refused.clone(),
            released_at: history.released_at,
            held: once_held.into_iter().zip(still_held).filter_map(|(id, held)| held.map(|()| id)).collect(),
            events: entries.iter().flat_map(|entry| entry.events()).collect(),
            truncated,
        };
        Ok((story, raw_ids))
    }
}

/// A message as it arrived.
#[derive(Debug, Serialize, Deserialize)]
pub struct RawMessage(pub RawId);

#[derive(Debug, Serialize, Deserialize)]
pub enum Raw {
    Whole(ByteBuf),
    /// Retention or `forget` has taken it.
    Gone,
    Damaged,
}

impl Operation for RawMessage {
    type Output = Raw;

    fn run(self, app: &App) -> Result<Raw> {
        match app.store.message(self.0) {
            Err(store::Error::DamagedMessage) => Ok(Raw::Damaged),
            message => Ok(message?.map_or(Raw::Gone, |message| Raw::Whole(message.raw.into()))),
        }
    }
}
