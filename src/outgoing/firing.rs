//! What becomes of a retry that is due: our copy is sent, the application is told, or it is given up.

use super::{Known, copies};
use crate::app::App;
use crate::model::{Entry, Why};
use crate::policy::retries::{self, Firing};
use crate::store::{Read, Result, Scheduled, Transaction};

/// A suppression of its scope or its whole domain has left the retry on the schedule, and stops it here.
pub fn firing_of(store: &impl Read, app: &App, retry: &Scheduled) -> Result<Firing> {
    if Known::of(store, &retry.address)?.suppression(retry.finding.scope.as_ref(), app.now()).is_some() {
        return Ok(Firing::GiveUp(Why::AddressSuppressed));
    }
    Ok(if copies::find(store, app, retry)?.is_some() { Firing::Resend } else { Firing::TellApplication })
}

/// Logs it as `entry`, unless the retry now waits for the relay.
pub fn fire(transaction: &mut Transaction, retry: Scheduled, firing: Firing, entry: Entry) -> Result<Entry> {
    let now = entry.logged_at;
    transaction.end_retry(retry, entry, |message| retries::fire(message, firing, now))
}
