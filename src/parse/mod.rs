//! Takes a message apart: what sort it is, whom it reports on, and which words are about each of them.
//!
//! One pipeline serves every mail server. It does no I/O and judges no cause, and any input gives a result, in time
//! proportional to its length. Only a [`Limit`] stops it.

pub mod cues;
mod format;
pub mod mail;
pub mod notice;
mod provenance;

use std::borrow::Cow;
use std::cell::OnceCell;

use self::cues::{Cue, Cues, Section};
use self::format::{dsn, feedback, ses};
use self::mail::headers::{Headers, date_in};
use self::mail::mime::Parts;
use self::notice::{bounce, passages, reply, returned, sendmail, wrapping};
use crate::model::{Address, FoundIn, Kind, Limit, NamedBy, Original, Reason, Report, Status, refusal_codes, text};

/// No more is read of the words about one recipient.
const LONGEST_PASSAGE: usize = 4096;
/// A notice says what it is near its top.
const OPENING: usize = 1500;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Failed,
    Delayed,
    Delivered,
    Complained(Reason),
}

/// What a report says of one delivery.
#[derive(Debug, Clone, Default)]
pub struct Delivery {
    pub recipient: Option<(Address, FoundIn)>,
    pub named_by: NamedBy,
    pub forwarded_to: Option<Address>,
    /// What failed is a program or a file that the address delivers to. It may deliver to mailboxes too.
    pub is_piped: bool,
    pub action: Option<Action>,
    /// The `Status` field, which is the reporting server's opinion.
    pub status: Option<Status>,
    /// The `Diagnostic-Code` field.
    pub diagnostic: String,
    /// The notice's words about this recipient.
    pub passage: String,
    pub remote_server: Option<String>,
}

/// A message taken apart.
#[derive(Debug, Default)]
pub struct Parsed {
    /// Complete but for its verdicts.
    pub report: Report,
    pub deliveries: Vec<Delivery>,
    /// The notice's words that are about no recipient in particular.
    pub shared_text: String,
    /// The cause that Sendmail and its imitators give in the subject.
    pub subject_cause: String,
    pub ending: Ending,
}

/// Whether a report may have lost the reply that would overrule its own words.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Ending {
    /// Status fields or the returned message follow it.
    #[default]
    Whole,
    /// Nothing follows it.
    Open,
    /// It stops where more was announced.
    CutShort,
}

/// What every reader of one message needs.
pub struct Message<'a> {
    headers: &'a Headers<'a>,
    parts: &'a Parts<'a>,
    /// The returned message's headers, or as many as the notice quotes.
    returned: &'a Headers<'a>,
    /// The words for people, without the returned message.
    notice: String,
    /// How much of the notice is surely not the text of the returned message.
    own_length: usize,
    subject: String,
    subject_cues: Cues,
    notice_cues: OnceCell<Cues>,
    addressees: Vec<Address>,
}

/// What to collect besides the deliveries.
#[derive(Clone, Copy)]
pub struct Wanted<'a> {
    /// Those of the returned message to extract.
    pub headers: &'a [String],
    /// The fingerprint, the hops and the returned message's date, which only the service needs.
    pub evidence: bool,
}

pub fn parse(raw: &[u8], wanted: Wanted) -> Parsed {
    let raw = with_line_feeds(raw.strip_prefix(b"\xef\xbb\xbf").unwrap_or(raw));
    let (headers, body) = Headers::split_message(&raw);
    let envelope = Report {
        date: headers.date(),
        provenance: provenance::of_envelope(&headers, body, wanted),
        ..Report::default()
    };
    let mut parsed = Parsed { report: envelope, ..Parsed::default() };
    if let Err(limit) = read_message(&headers, body, wanted, 0, &mut parsed) {
        parsed.report.exceeded = Some(limit);
        parsed.deliveries.clear();
    }
    parsed
}

/// What a block of headers says of its message.
pub fn original_in(headers: &[u8]) -> Original {
    provenance::original(&Headers::split(headers).0, &[])
}

/// Old Macs end lines with CR alone. In any other message a lone CR is text, which a stranger may have put there.
fn with_line_feeds(raw: &[u8]) -> Cow<'_, [u8]> {
    if memchr::memchr(b'\n', raw.trim_ascii_end()).is_some() {
        return Cow::Borrowed(raw);
    }
    raw.iter().map(|&byte| if byte == b'\r' { b'\n' } else { byte }).collect()
}

fn read_message(
    headers: &Headers,
    body: &[u8],
    wanted: Wanted,
    depth: usize,
    parsed: &mut Parsed,
) -> Result<(), Limit> {
    if depth > Limit::Nesting.most() {
        return Err(Limit::Nesting);
    }
    let parts = Parts::of(headers, body)?;
    let split = returned::split(&parts.notice);
    let inline_headers = if parts.returned.is_some() { String::new() } else { returned::header_block(split.returned) };
    let quoted = if inline_headers.is_empty() { &split.summary } else { &inline_headers };
    let (returned, _) = Headers::split_message(parts.returned.as_deref().unwrap_or(quoted.as_bytes()));
    let message = Message::new(headers, &parts, &returned, split.notice, split.quoted_from);
    let original = provenance::original(&returned, wanted.headers);
    parsed.report.original =
        Original { message_id: original.message_id.or_else(|| headers.id("In-Reply-To")), ..original };
    parsed.ending = if split.returned.is_empty() { message.ending(body) } else { Ending::Whole };
    read_deliveries(&message, wanted, parsed)?;
    parsed.report.provenance.may_be_echo |= !message.is_marked_as_report();
    if parts.may_be_quoted {
        parsed.deliveries.iter_mut().for_each(|delivery| delivery.named_by = NamedBy::Anyone);
    }
    let is_returned_genuine =
        !parts.may_be_quoted && (parts.returned.is_some() || !(inline_headers.is_empty() || split.may_be_quoted));
    if parsed.deliveries.len() > Limit::Recipients.most() {
        return Err(Limit::Recipients);
    }

    // A gateway may wrap the real report in a notice of its own that names nobody.
    let names_nobody =
        parsed.deliveries.iter().all(|delivery| matches!(delivery.recipient, None | Some((_, FoundIn::Guess))));
    let is_bare_wrapper = message.notice.trim().is_empty() && parts.returned.is_some();
    if names_nobody && parsed.report.kind != Kind::Feedback && (message.looks_like_notice() || is_bare_wrapper) {
        let (inner_headers, inner_body) =
            Headers::split_message(parts.returned.as_deref().unwrap_or(split.returned.as_bytes()));
        if is_from_mail_system(&inner_headers) || (is_bare_wrapper && !inner_headers.has("Subject")) {
            let mut inner = Parsed { report: parsed.report.clone(), ..Parsed::default() };
            // In a notice's text, there is no telling who wrote the message or how it came.
            let hops = if parts.returned.is_some() { provenance::received(&inner_headers) } else { Vec::new() };
            inner.report.provenance.wrapped_received.push(hops);
            read_message(&inner_headers, inner_body, wanted, depth + 1, &mut inner)?;
            if message.looks_like_notice() && !inner.deliveries.is_empty() {
                *parsed = inner;
                return Ok(());
            }
        }
    }
    provenance::add_returned(&mut parsed.report.provenance, &message, is_returned_genuine && wanted.evidence);
    Ok(())
}

fn read_deliveries(message: &Message, wanted: Wanted, parsed: &mut Parsed) -> Result<(), Limit> {
    if let Some((kind, deliveries)) = feedback::read(message) {
        (parsed.report.kind, parsed.deliveries) = (kind, deliveries);
        return Ok(());
    }
    if ses::read(&message.parts.notice, parsed).is_some() {
        return Ok(());
    }
    let parts = message.parts;
    // Dovecot reports a refusal as a disposition.
    let is_refusal = parts.disposition.contains("automatic-action") && message.notice_cues().has(Cue::Failure);
    // A challenge holds the message and refuses nothing, so it has no other server's refusal to quote.
    let poses_as_report = || {
        !parts.delivery_status.contains("Remote-MTA:")
            && !refusal_codes(&parts.delivery_status).any(|(_, code)| code >= 500)
            && message.is_challenge()
    };
    let fields = match () {
        () if !parts.delivery_status.is_empty() && !poses_as_report() => &parts.delivery_status,
        () if is_refusal => &parts.disposition,
        () if parts.disposition.is_empty() && message.is_text_bounce() => {
            if dsn::is_pasted_in(&message.notice) {
                message.notice.as_str()
            } else {
                ""
            }
        }
        () => {
            parsed.report.kind = message.harmless_kind();
            return Ok(());
        }
    };
    let status = dsn::read(fields)?;
    parsed.report.kind = Kind::Bounce;
    parsed.report.original.envelope_id = status.envelope_id;
    if wanted.evidence {
        let arrived_at = status.arrival_date.and_then(|date| date_in(date.as_bytes()));
        parsed.report.sent_at = message.returned.date().into_iter().chain(arrived_at).min();
    }
    parsed.report.reporting_server =
        status.reporting_server.or_else(|| Some(message.headers.addresses("From").first()?.domain().to_owned()));
    parsed.deliveries = bounce::deliveries(message, status.deliveries)?;
    if parsed.deliveries.len() <= Limit::Recipients.most() {
        parsed.shared_text = passages::divide(&message.notice, &mut parsed.deliveries);
    }
    // Other subjects repeat the sender's own.
    let cause = sendmail::cause_in_subject(&message.subject);
    let is_own =
        |cause: &&str| parsed.report.original.subject.as_deref().is_none_or(|subject| !cause.contains(subject));
    parsed.subject_cause = cause.filter(is_own).unwrap_or_default().to_owned();
    Ok(())
}

fn is_from_mail_system(headers: &Headers) -> bool {
    // Spaced out, the local part is read as words.
    let spelled_out = |from: String| from.replace('@', " @");
    headers
        .text("From")
        .is_some_and(|from| from == "<>" || Section::Sender.cues(&spelled_out(from)).has(Cue::MailSystem))
}

impl<'a> Message<'a> {
    fn notice_cues(&self) -> Cues {
        *self.notice_cues.get_or_init(|| Section::Notice.cues(text::clip(&self.notice, OPENING)))
    }

    fn is_from_mail_system(&self) -> bool {
        is_from_mail_system(self.headers)
    }

    fn ending(&self, body: &[u8]) -> Ending {
        if self.parts.returned.is_some() {
            return Ending::Whole;
        }
        if !self.parts.delivery_status.is_empty() {
            return if self.parts.is_status_cut_short { Ending::CutShort } else { Ending::Whole };
        }
        let last_line = self.notice.trim_end().lines().next_back().unwrap_or_default().trim_start();
        let is_multipart = self.headers.content_type().is_some_and(|found| found.ctype() == "multipart");
        let is_unclosed = is_multipart
            && !text::lines(body)
                .any(|line| line.trim_ascii_end().strip_prefix(b"--").is_some_and(|rest| rest.ends_with(b"--")));
        let stops_in_address = !body.ends_with(b"\n")
            && last_line.rsplit(' ').next().is_some_and(|word| word.contains('@') && !word.contains(['>', ')']));
        if is_unclosed
            || stops_in_address
            || last_line.rfind('(') > last_line.rfind(')')
            || last_line.ends_with(':')
            || sendmail::is_command(last_line)
            || reply::goes_on(last_line)
        {
            Ending::CutShort
        } else {
            Ending::Open
        }
    }

    fn new(
        headers: &'a Headers,
        parts: &'a Parts,
        returned: &'a Headers,
        mut notice: String,
        quoted_from: Option<usize>,
    ) -> Self {
        let subject = headers.text("Subject").unwrap_or_default();
        let mut own_subject = subject.as_str();
        // The sender's subject can say anything, such as "Account closed".
        if let Some(original) = returned.text("Subject") {
            own_subject = subject.strip_suffix(&original).filter(|own| !own.is_empty()).unwrap_or(own_subject);
            if original.len() > 2 && notice.contains(&original) {
                for (open, close) in
                    [("\"", "\""), ("'", "'"), ("(", ")"), ("<", ">"), ("“", "”"), ("ubject: ", ""), ("ubject ", "")]
                {
                    notice = notice.replace(&format!("{open}{original}{close}"), open);
                }
            }
        }
        let addressees = [returned.addresses("To"), returned.addresses("Cc")].concat();
        if parts.delivery_status.is_empty() {
            notice = wrapping::rejoin_addresses(notice, &addressees);
        }
        Self {
            subject_cues: Section::Subject.cues(own_subject),
            notice_cues: OnceCell::new(),
            addressees,
            own_length: quoted_from.unwrap_or(usize::MAX),
            headers,
            parts,
            returned,
            notice,
            subject,
        }
    }
}
