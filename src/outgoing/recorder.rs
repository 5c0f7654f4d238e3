//! Records what the milter and the policy service saw: counts, copies and refusals.
//!
//! Mail never waits for the store. These are noted in memory and committed several times a second, so a crash loses the
//! last moment of them. A retry without its copy is then left to the application.

use std::collections::{HashSet, VecDeque};
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::copies;
use crate::app::App;
use crate::ingest;
use crate::model::{Address, Envelope, Group, MailCounts, Original, Refused, Scope, TextHash, Time};
use crate::store::{COPIES, HISTORIES, KeptCopy, Packed, Read, Result, Transaction};

pub const COMMIT_EVERY: Duration = Duration::from_millis(100);
/// For the copies that are arriving or not yet committed. Beyond it, mail goes on without a copy.
const COPY_MEMORY: usize = 128 << 20;
/// While the store is down, more than this is not remembered.
const MOST_NOTED: usize = 200_000;
const BATCH: usize = 2000;
/// Postfix tells the milter of a recipient right after it has asked the policy service.
const MILTER_FOLLOWS_WITHIN: Duration = Duration::from_secs(1);

/// A message that has gone out.
pub struct SentMessage {
    pub at: Time,
    /// The envelope sender, as the application gave it.
    pub sender: String,
    /// Each also as it was written.
    pub recipients: Vec<(Address, String)>,
    pub original: Original,
    pub scope: Option<Scope>,
    /// The whole message, and the memory that it holds.
    pub copy: Option<(Vec<u8>, OwnedSemaphorePermit)>,
}

pub struct Recorder {
    pub copy_memory: Arc<Semaphore>,
    /// How long the policy service's count waits for the milter to take it over.
    policy_waits: Duration,
    noted: Mutex<Noted>,
}

#[derive(Default)]
struct Noted {
    sent: VecDeque<SentMessage>,
    asked_about: VecDeque<(Instant, SentMessage)>,
    refusals: VecDeque<(Address, Refused)>,
    /// What has passed lately, and what passed before that.
    seen: [HashSet<TextHash>; 2],
}

impl Noted {
    /// Says whether it had passed before.
    fn see(&mut self, what: &str) -> bool {
        if self.seen[0].len() >= MOST_NOTED {
            self.seen = [HashSet::new(), std::mem::take(&mut self.seen[0])];
        }
        let hash = TextHash::of(what);
        !self.seen[0].insert(hash) || self.seen[1].contains(&hash)
    }
}

fn push<T>(queue: &mut VecDeque<T>, item: T) {
    queue.extend((queue.len() < MOST_NOTED).then_some(item));
}

fn take_batch<T>(queue: &mut VecDeque<T>) -> Vec<T> {
    queue.drain(..queue.len().min(BATCH)).collect()
}

impl Recorder {
    pub fn new(has_milter: bool) -> Self {
        let policy_waits = if has_milter { MILTER_FOLLOWS_WITHIN } else { Duration::ZERO };
        Self { copy_memory: Semaphore::new(COPY_MEMORY).into(), policy_waits, noted: Mutex::default() }
    }

    /// A content filter or a second server shows the milter a message again, with a `Received` header more.
    pub fn note_sent(&self, mut message: SentMessage, was_received_before: bool) {
        let mut noted = self.noted.lock();
        if let Original { message_id: Some(id), subject, .. } = &message.original {
            let identity = format!("{id} {subject:?}");
            message.recipients.retain(|(to, _)| !(noted.see(&format!("{identity} {to}")) && was_received_before));
        }
        push(&mut noted.sent, message);
    }

    /// The policy service has let one recipient through. `instance` is Postfix's name for the message.
    pub fn note_asked(&self, message: SentMessage, instance: Option<&str>) {
        let mut noted = self.noted.lock();
        let is_repeated =
            |noted: &mut Noted, (to, _): &(Address, _)| instance.is_some_and(|it| noted.see(&format!("{it} {to}")));
        if !message.recipients.iter().any(|recipient| is_repeated(&mut noted, recipient)) {
            push(&mut noted.asked_about, (Instant::now(), message));
        }
    }

    /// The milter knows more of a message, so it counts this recipient and the policy service does not.
    pub fn take_over(&self, sender: &Address, recipient: &Address) {
        let asked_about = &mut self.noted.lock().asked_about;
        let is_it = |(_, asked): &(_, SentMessage)| {
            asked.recipients.iter().any(|(to, _)| to == recipient) && asked.sender == sender.as_str()
        };
        asked_about.iter().rposition(is_it).map(|position| asked_about.remove(position));
    }

    pub fn note_refusal(&self, recipient: Address, last_sender: String, last_at: Time) {
        push(&mut self.noted.lock().refusals, (recipient, Refused { count: 1, last_at, last_sender }));
    }

    /// Commits what was noted. If that fails, it stays noted. `is_last` leaves nothing for later.
    pub fn commit(&self, app: &App, is_last: bool) -> Result<()> {
        loop {
            let (sent, refusals) = {
                let Noted { sent, asked_about, refusals, .. } = &mut *self.noted.lock();
                let ripe = asked_about.partition_point(|(at, _)| is_last || at.elapsed() >= self.policy_waits);
                asked_about.drain(..ripe).for_each(|(_, message)| push(sent, message));
                (take_batch(sent), take_batch(refusals))
            };
            let is_all = sent.len() < BATCH && refusals.len() < BATCH;
            if let Err(error) = write(app, &sent, &refusals) {
                let mut noted = self.noted.lock();
                sent.into_iter().rev().for_each(|message| noted.sent.push_front(message));
                refusals.into_iter().rev().for_each(|refusal| noted.refusals.push_front(refusal));
                return Err(error);
            } else if is_all {
                return Ok(());
            }
        }
    }
}

fn write(app: &App, sent: &[SentMessage], refusals: &[(Address, Refused)]) -> Result<()> {
    if sent.is_empty() && refusals.is_empty() {
        return Ok(());
    }
    let mut packed = sent.iter().map(pack).collect::<Result<Vec<_>>>()?;
    // Reports need the disk more than copies do.
    let bytes = packed.iter().flatten().map(Packed::size).sum::<u64>();
    if ingest::check_room(app, bytes + app.config.alerts.disk_margin.as_u64()).is_err() {
        packed.fill_with(|| None);
    }
    app.store.write(|transaction| {
        let keys: Vec<_> = sent.iter().flat_map(|message| copy_keys(app, message)).flatten().collect();
        transaction.want(COPIES, &keys);
        transaction.prefetch(HISTORIES, refusals.iter().map(|(address, _)| address))?;
        let mut counted = Vec::new();
        for (message, packed) in sent.iter().zip(packed) {
            let recipients = record_sent(transaction, app, message, packed)?;
            counted.extend(recipients.into_iter().map(|recipient| (recipient, message.at)));
        }
        ingest::count_sent(transaction, counted.into_iter())?;
        refusals.iter().try_for_each(|(address, refused)| record_refusal(transaction, app, address, refused))
    })
}

fn pack(message: &SentMessage) -> Result<Option<Packed>> {
    let recipients = || message.recipients.iter().map(|(_, written)| written.clone()).collect();
    let envelope = || Envelope { peer: Ipv4Addr::LOCALHOST.into(), recipients: recipients() };
    message.copy.as_ref().map(|(raw, _)| Packed::new(Some(&envelope()), raw)).transpose()
}

/// One for each recipient. `None` if the message can have no copy.
fn copy_keys(app: &App, message: &SentMessage) -> impl Iterator<Item = Option<(TextHash, TextHash)>> {
    let message_id = message.original.message_id.as_ref().filter(|_| app.config.resend.relay.is_some());
    message.recipients.iter().map(move |(recipient, _)| message_id.map(|id| copies::key(recipient, id)))
}

/// Returns the recipients that it counted. A retry, ours or the application's, finds its copy and is not counted again.
fn record_sent<'a>(
    transaction: &mut Transaction,
    app: &App,
    message: &'a SentMessage,
    packed: Option<Packed>,
) -> Result<Vec<&'a Address>> {
    let (identity, mut new) = (message.copy.as_ref().map(|(raw, _)| copies::identity(raw)), Vec::new());
    for ((recipient, _), key) in message.recipients.iter().zip(copy_keys(app, message)) {
        let kept = key.map(|key| transaction.get(COPIES, &key)).transpose()?.flatten();
        if kept.is_none_or(|kept| {
            Some(kept.identity) != identity || message.at.since(kept.kept_at) > app.config.retry.max_age
        }) {
            new.push((recipient, key));
        }
    }
    let most_bytes = app.config.resend.max_disk.as_u64();
    let keep = |packed| copies::keep(transaction, most_bytes, packed, message.at);
    let raw_id = packed.filter(|_| !new.is_empty()).map(keep).transpose()?.flatten();
    for (recipient, key) in &new {
        let groups = Group::all_of(recipient, &message.original, message.scope.as_ref(), None);
        transaction.counting.add(groups, message.at, MailCounts::ONE_SENT);
        let Some(key @ &(to, _)) = key.as_ref() else { continue };
        // An older message with this id must not be sent in its place, and `forget` must still find it.
        if let Some(older) = transaction.get(COPIES, key)? {
            transaction.delete(COPIES, key);
            transaction.put(COPIES, &(to, older.identity), &older)?;
        }
        if let Some((raw_id, identity)) = raw_id.zip(identity) {
            let kept = KeptCopy { raw_id, kept_at: message.at, sender: message.sender.clone(), identity };
            transaction.put(COPIES, key, &kept)?;
        }
    }
    Ok(new.into_iter().map(|(recipient, _)| recipient).collect())
}

fn record_refusal(transaction: &mut Transaction, app: &App, address: &Address, refused: &Refused) -> Result<()> {
    let is_first = transaction.amend(address, |history| {
        let before = history.refused.take().map_or(0, |before| before.count);
        history.refused = Some(Refused { count: before + refused.count, ..refused.clone() });
        before == 0
    })?;
    if is_first { transaction.forget_old(&app.config, address, refused.last_at) } else { Ok(()) }
}
