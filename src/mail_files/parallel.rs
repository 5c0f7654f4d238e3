//! Work on a stream of messages with every core, keeping their order and holding only a few at a time.

use std::num::NonZero;
use std::sync::{Mutex, mpsc};
use std::thread;

use super::{MailFile, Unreadable};

/// Batches make handing over cheap; the byte bound keeps large messages from piling up.
const BATCH_MESSAGES: usize = 64;
const BATCH_BYTES: usize = 1 << 20;

/// Calls `work` on other threads and `consume` on this one, in the order of `mail`. Stops at `consume`'s first error.
pub fn map_in_order<T: Send, E>(
    mail: impl Iterator<Item = Result<MailFile, Unreadable>> + Send,
    work: impl Fn(MailFile) -> T + Sync,
    consume: impl FnMut(Result<T, Unreadable>) -> Result<(), E>,
) -> Result<(), E> {
    let workers = thread::available_parallelism().map_or(1, NonZero::get);
    let mail = Mutex::new(mail.fuse());
    thread::scope(|scope| {
        let (promises, promised) = mpsc::sync_channel(2 * workers);
        for promises in vec![promises; workers] {
            let (mail, work) = (&mail, &work);
            scope.spawn(move || {
                while let Ok(mut mail) = mail.lock() {
                    let batch = next_batch(&mut *mail);
                    let (fulfil, promise) = mpsc::sync_channel(1);
                    // Promising under the lock is what keeps the order.
                    if batch.is_empty() || promises.send(promise).is_err() {
                        return;
                    }
                    drop(mail);
                    let results: Vec<_> = batch.into_iter().map(|file| file.map(work)).collect();
                    if fulfil.send(results).is_err() {
                        return;
                    }
                }
            });
        }
        promised.into_iter().flatten().flatten().try_for_each(consume)
    })
}

fn next_batch(mail: &mut impl Iterator<Item = Result<MailFile, Unreadable>>) -> Vec<Result<MailFile, Unreadable>> {
    let mut batch = Vec::new();
    let mut bytes = 0;
    while batch.len() < BATCH_MESSAGES && bytes < BATCH_BYTES {
        let Some(file) = mail.next() else { break };
        bytes += file.as_ref().map_or(0, |file| file.raw.len());
        batch.push(file);
    }
    batch
}
