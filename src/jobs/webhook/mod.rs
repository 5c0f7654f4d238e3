//! Posts the log's events to endpoints, at least once. Each endpoint has its own thread and its own stored position,
//! so a dead one delays nothing else and misses nothing.

mod listmonk;
mod post;
mod sender;
mod slack;
mod standard;

use std::time::Duration;

use self::sender::Sender;
use super::alerts::{self, Unlogged};
use super::{Tasks, exclusive};
use crate::app::App;
use crate::store::{POSITIONS, Position, Read, Result, WEBHOOKS};

const TICK: Duration = Duration::from_millis(100);

/// Gives every configured endpoint a position. To be called before any mail is accepted.
pub fn register(app: &App) -> Result<()> {
    let listed: Vec<_> = app.config.webhooks.iter().map(|webhook| (webhook.name.clone(), webhook.format)).collect();
    let after = alerts::first_unseen_event(app)?;
    app.store.write(|transaction| {
        let before = transaction.get(WEBHOOKS, &())?.unwrap_or_default();
        let mut gone: Vec<_> = before.iter().filter(|endpoint| !listed.contains(endpoint)).collect();
        for (name, format) in listed.iter().filter(|endpoint| !before.contains(endpoint)) {
            if transaction.get(POSITIONS, name)?.is_some() {
                continue;
            }
            // If one endpoint is gone and one is new, its URL was changed. It keeps the events that were waiting.
            let replaced = gone.iter().position(|(_, other)| other == format).map(|index| &gone.remove(index).0);
            let known = replaced.map(|replaced| transaction.get(POSITIONS, replaced)).transpose()?.flatten();
            let position = known.unwrap_or_else(|| Position { after, salt: fastrand::u64(..), ..Position::default() });
            transaction.put(POSITIONS, name, &position)?;
            tracing::info!(webhook = %name, replaces = replaced, after = position.after, "webhook added");
        }
        if before == listed { Ok(()) } else { transaction.put(WEBHOOKS, &(), &listed) }
    })
}

pub fn start(tasks: &Tasks, unlogged: &Unlogged) {
    for webhook in &tasks.app.config.webhooks {
        let (name, webhook) = (format!("webhook {}", webhook.name), webhook.clone());
        let (stop, unlogged) = (tasks.stop.clone(), unlogged.clone());
        exclusive::start(tasks, &name, TICK, move |app| Sender::load(app, &webhook, &stop, &unlogged));
    }
}
