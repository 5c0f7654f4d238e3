//! What the milter does with one outgoing message: it stops suppressed recipients, signs the return path, and has the
//! message counted and copied.

use tokio::sync::OwnedSemaphorePermit;

use super::wire::{MAY_ADD_HEADER, MAY_CHANGE_SENDER, MAY_DELETE_RECIPIENT, Reply, Terms};
use crate::admin::Standing;
use crate::model::{Address, LONGEST_FIELD, SCOPE_HEADER, Scope, one_line};
use crate::outgoing::{self, SentMessage};
use crate::server::gate::Gate;
use crate::{parse, trust};

/// Later headers are not read, and such a message gets no copy.
const LONGEST_HEADERS: usize = 256 << 10;
/// Postfix takes 1,000 by default. Any beyond this pass unchecked.
const MOST_RECIPIENTS: usize = 50_000;

pub struct Message {
    /// The envelope sender as it was written, and as an address if it is one.
    sender: (String, Option<Address>),
    recipients: Vec<Recipient>,
    /// Those that are no address, such as a local user's bare name.
    other_recipients: usize,
    headers: Vec<u8>,
    named_scope: Option<Scope>,
    /// Its `Received` headers, each as one line.
    received: Vec<String>,
    /// The body so far, and the memory that it holds. Absent if no copy is to be kept.
    body: Option<(Vec<u8>, OwnedSemaphorePermit)>,
}

struct Recipient {
    given: Vec<u8>,
    address: Address,
    /// It has a suppression, which applies or not by the message's headers, or which could not be refused at once.
    is_in_doubt: bool,
}

/// Without angle brackets.
fn bare(path: &[u8]) -> String {
    let path = String::from_utf8_lossy(path);
    path.strip_prefix('<').and_then(|path| path.strip_suffix('>')).unwrap_or(&path).to_owned()
}

async fn suppression(gate: &Gate, recipient: &Address, scope: Option<&Scope>) -> Option<Standing> {
    let found = gate.suppression(recipient, scope).await;
    found.inspect_err(|error| tracing::error!(error, "the milter let a recipient through")).ok()?
}

impl Message {
    /// `None` for a bounce.
    pub fn new(gate: &Gate, sender: &[u8]) -> Option<Self> {
        let written = Some(bare(sender)).filter(|written| !written.is_empty())?;
        let memory =
            gate.app.config.resend.relay.as_ref().and(gate.recorder.copy_memory.clone().try_acquire_many_owned(0).ok());
        let (recipients, other_recipients, headers, named_scope, received) = Default::default();
        let (address, body) = (written.parse().ok(), memory.map(|memory| (Vec::new(), memory)));
        Some(Self { sender: (written, address), recipients, other_recipients, headers, named_scope, received, body })
    }

    pub async fn add_recipient(&mut self, gate: &Gate, given: &[u8], can_refuse: bool) -> Option<Reply> {
        let Some(address) = bare(given).parse().ok().filter(|_| self.recipients.len() < MOST_RECIPIENTS) else {
            self.other_recipients += 1;
            return None;
        };
        let sender = self.sender.1.as_ref();
        sender.inspect(|sender| gate.recorder.take_over(sender, &address));
        // A signed sender may have taken the place of one in another scope.
        let scope =
            sender.filter(|sender| trust::is_plain_sender(sender)).and_then(|it| gate.app.config.scopes.of_sender(it));
        let is_in_doubt = match suppression(gate, &address, scope).await {
            Some(standing) if can_refuse && (scope.is_some() || standing.details.scope.is_none()) => {
                return Some(Reply::Refuse(gate.refuse(standing, &self.sender.0)));
            }
            standing => standing.is_some(),
        };
        self.recipients.push(Recipient { given: given.into(), address, is_in_doubt });
        None
    }

    /// `space` is what the protocol has left out after the colon.
    pub fn add_header(&mut self, name: &[u8], space: &str, value: &[u8]) {
        if self.headers.len() + value.len() > LONGEST_HEADERS {
            self.body = None;
            return;
        }
        if name.eq_ignore_ascii_case(b"Received") {
            self.received.push(one_line(&String::from_utf8_lossy(value), LONGEST_FIELD));
        }
        if name.eq_ignore_ascii_case(SCOPE_HEADER.as_bytes()) {
            self.named_scope = String::from_utf8_lossy(value).trim().parse().ok();
        }
        self.headers.extend([name, b":", space.as_bytes()].concat());
        // The lines of a folded header come with a bare line feed.
        for line in value.split(|&byte| byte == b'\n') {
            self.headers.extend(line.strip_suffix(b"\r").unwrap_or(line).iter().chain(b"\r\n"));
        }
    }

    pub fn add_body(&mut self, gate: &Gate, piece: &[u8]) {
        self.body = self.body.take().and_then(|(mut body, mut memory)| {
            let size = (self.headers.len() + body.len() + piece.len()) as u64;
            let more = Some(size - memory.num_permits() as u64)
                .filter(|_| size <= gate.app.config.resend.max_size.as_u64())?;
            memory.merge(gate.recorder.copy_memory.clone().try_acquire_many_owned(more.try_into().ok()?).ok()?);
            body.extend_from_slice(piece);
            Some((body, memory))
        });
    }

    /// The changes to the message, and then what becomes of it. `can_refuse` says that its client is still there to be told.
    pub async fn finish(mut self, gate: &Gate, terms: Terms, can_refuse: bool) -> Vec<Reply> {
        let (app, config) = (&gate.app, &gate.app.config);
        // A content filter hands incoming mail back from this host.
        let mut clients = self.received.iter().flat_map(|header| trust::anonymous_clients(header));
        if clients.any(|client| !outgoing::is_outgoing(config, Some(client), false)) {
            return vec![Reply::Continue];
        }
        let mut original = parse::original_in(&self.headers);
        let (named, sender) = (self.named_scope.take(), self.sender.1.take());
        let scope = config.scopes.of_message(named.as_ref(), sender.as_ref(), original.sender.as_deref());

        let (mut replies, refusal) = self.drop_suppressed(gate, scope.as_ref(), terms).await;
        if let Some(refusal) = refusal.filter(|_| self.recipients.is_empty() && self.other_recipients == 0) {
            return vec![if can_refuse { Reply::Refuse(refusal) } else { Reply::Discard }];
        }
        // Postfix delivers once to an address that is given twice.
        self.recipients.sort_by(|one, other| one.address.cmp(&other.address));
        self.recipients.dedup_by(|one, other| one.address == other.address);
        // It keeps a recipient that it had rewritten, whose bounce must not come to another's return path.
        let is_alone = replies.is_empty() && self.recipients.len() + self.other_recipients == 1;
        // Mail to our own domains is a report, or an answer to one.
        self.recipients.retain(|recipient| !config.receives_for(&recipient.address));
        let Some(first) = self.recipients.first() else {
            return replies.into_iter().chain([Reply::Continue]).collect();
        };

        let signed = sender.as_ref().and_then(|sender| outgoing::signed_sender(app, sender, &first.address));
        self.body.take_if(|_| sender.is_none() || !config.scopes.keeps_copies(scope.as_ref()));
        let mut added = Vec::new();
        // A signed sender, now or on a retry, no longer shows the scope.
        if signed.is_some() && named != scope && sender.as_ref().is_some_and(|it| config.scopes.of_sender(it).is_some())
        {
            added.extend(scope.as_ref().map(|scope| (SCOPE_HEADER, scope.to_string())));
        }
        // A bounce finds the copy by it.
        if original.message_id.is_none() && self.body.is_some() && terms.allows(MAY_ADD_HEADER) {
            let id = format!("{:032x}@{}", fastrand::u128(..), config.hostname());
            added.push(("Message-ID", format!("<{id}>")));
            original.message_id = Some(id);
        }
        for (name, value) in added.into_iter().filter(|_| terms.allows(MAY_ADD_HEADER)) {
            self.add_header(name.as_bytes(), " ", value.as_bytes());
            replies.push(Reply::AddHeader(name, value));
        }
        replies.extend(signed.filter(|_| is_alone && terms.allows(MAY_CHANGE_SENDER)).map(Reply::ChangeSender));

        original.sender = original.sender.or(sender.as_ref().map(outgoing::sender_name));
        let recipients = self.recipients.into_iter().map(|one| (one.address, bare(&one.given))).collect();
        let copy = self.body.map(|(body, memory)| ([&self.headers[..], b"\r\n", &body].concat(), memory));
        let message = SentMessage { at: app.now(), sender: self.sender.0, recipients, original, scope, copy };
        gate.recorder.note_sent(message, !self.received.is_empty());
        replies.into_iter().chain([Reply::Continue]).collect()
    }

    /// Returns the deletions, and the words of the last refusal.
    async fn drop_suppressed(
        &mut self,
        gate: &Gate,
        scope: Option<&Scope>,
        terms: Terms,
    ) -> (Vec<Reply>, Option<String>) {
        let (mut deletions, mut refusal) = (Vec::new(), None);
        for recipient in std::mem::take(&mut self.recipients) {
            let is_open = recipient.is_in_doubt && terms.allows(MAY_DELETE_RECIPIENT);
            let standing = if is_open { suppression(gate, &recipient.address, scope).await } else { None };
            match standing {
                Some(standing) => {
                    refusal = Some(gate.refuse(standing, &self.sender.0));
                    deletions.push(Reply::DeleteRecipient(recipient.given));
                }
                None => self.recipients.push(recipient),
            }
        }
        (deletions, refusal)
    }
}
