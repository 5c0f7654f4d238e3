//! Copies of sent mail, found by recipient and Message-ID. Only the milter makes one, so no bounce can put mail here.

use crate::app::App;
use crate::model::{Address, DayFile, Original, RawId, TextHash, Time};
use crate::parse;
use crate::store::{COPIES, DAY_FILES, Error, KeptCopy, Packed, Read, Result, Scheduled, Transaction};

/// A message that is ready to be sent again.
pub struct Copy {
    /// As the application wrote them.
    pub sender: String,
    pub recipient: String,
    pub raw: Vec<u8>,
}

pub fn key(recipient: &Address, message_id: &str) -> (TextHash, TextHash) {
    (TextHash::of(recipient.as_str()), TextHash::of(message_id))
}

/// The same each time that a message passes, whatever headers it gains on the way.
pub(super) fn identity(raw: &[u8]) -> TextHash {
    let (headers, body) = raw.split_at(memchr::memmem::find(raw, b"\r\n\r\n").unwrap_or(raw.len()));
    let Original { message_id, subject, .. } = parse::original_in(headers);
    TextHash::of(&format!("{message_id:?} {subject:?} {}", xxhash_rust::xxh3::xxh3_64(body)))
}

/// Makes room by dropping the oldest hours. `None` if this hour's copies have taken it all.
pub(super) fn keep(transaction: &mut Transaction, most_bytes: u64, packed: Packed, now: Time) -> Result<Option<RawId>> {
    let file = DayFile::of_copies(transaction.kept_from(now));
    while transaction.copy_bytes() + packed.size() > most_bytes {
        let files: Vec<_> = transaction.scan_all(DAY_FILES.all()).collect::<Result<_>>()?;
        let oldest = files.iter().map(|(_, used)| used.day_file).find(|old| old.hour.is_some() && *old != file);
        let Some(oldest) = oldest.filter(|_| packed.size() <= most_bytes) else { return Ok(None) };
        transaction.drop_day_file(oldest)?;
    }
    transaction.keep_message(file, packed).map(Some)
}

/// The copy to send for a retry, if bouncebox is to send it.
pub(super) fn find(
    store: &impl Read,
    app: &App,
    Scheduled { address, finding, .. }: &Scheduled,
) -> Result<Option<KeptCopy>> {
    // The other members of an alias have got it already.
    let is_forward = finding.forwarded_to.as_ref().is_some_and(|target| !address.is_rewritten_as(target));
    let message_id = finding.original.message_id.as_ref().filter(|_| app.config.resend.relay.is_some() && !is_forward);
    let kept = message_id.map(|id| store.get(COPIES, &key(address, id))).transpose()?.flatten();
    Ok(kept.filter(|kept| app.now().since(kept.kept_at) <= app.config.retry.max_age))
}

/// `None` if there is none, or it is gone or damaged, or the retry's address was not among its recipients.
pub fn read(app: &App, retry: &Scheduled) -> Result<Option<Copy>> {
    let Some(KeptCopy { raw_id, sender, identity, .. }) = find(&app.store, app, retry)? else { return Ok(None) };
    let message = match app.store.message(raw_id) {
        Err(Error::DamagedMessage) => None,
        message => message?,
    };
    Ok(message.and_then(|message| {
        let recipient =
            message.envelope?.recipients.into_iter().find(|to| to.parse().as_ref() == Ok(&retry.address))?;
        // A file that was dropped can be begun again, under a wrong clock or after a restore.
        let is_it = self::identity(&message.raw) == identity;
        is_it.then_some(Copy { sender, recipient, raw: message.raw })
    }))
}

/// Erases up to `limit` of the copies of mail to `address`, even those to others too, and says how many.
pub fn erase(transaction: &mut Transaction, address: &Address, limit: usize) -> Result<usize> {
    let (recipient, _) = key(address, "");
    let span = COPIES.all().from(&recipient).before(&(recipient, (u64::MAX, u8::MAX)));
    let copies = transaction.scan(span, limit)?;
    for (cursor, copy) in &copies {
        transaction.erase_message(copy.raw_id);
        transaction.delete_at(COPIES, cursor);
    }
    Ok(copies.len())
}
