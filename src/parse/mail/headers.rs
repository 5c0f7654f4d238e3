//! A header block (RFC 5322 §2.2), split into fields that are decoded only when asked for.
//!
//! Notices mangle headers, so a fold without its indent, a stray line and a missing blank line are all tolerated.

use mail_parser::parsers::MessageStream;
use mail_parser::{ContentType, DateTime};

use super::addresses::mailboxes;
use super::decode;
use crate::model::{Address, LONGEST_FIELD, Limit, Time, lines, lossy, text};

/// Later fields are skipped. Servers add theirs at the top, so padding cannot hide a trace header.
const MOST_FIELDS: usize = 1000;
const MOST_ADDRESS_FIELDS: usize = 50;
const LONGEST_VALUE: usize = 64 * 1024;
const LONGEST_MESSAGE_ID: usize = 998;

#[derive(Debug, Default)]
pub struct Headers<'a> {
    /// The block as it was written, without the blank line.
    pub block: &'a [u8],
    fields: Vec<(&'a [u8], &'a [u8])>,
}

/// The name of the field that `line` opens, and the offset of its value.
pub fn field_name(line: &[u8]) -> Option<(&[u8], usize)> {
    let length = line.iter().take_while(|&&byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)).count();
    let colon = length + usize::from(line.get(length) == Some(&b' '));
    (length > 0 && line.get(colon) == Some(&b':')).then(|| (&line[..length], colon + 1))
}

impl<'a> Headers<'a> {
    /// The headers of a message or part, and its body.
    pub fn split(raw: &'a [u8]) -> (Self, &'a [u8]) {
        let mut fields: Vec<(&[u8], &[u8])> = Vec::with_capacity(16);
        let (mut end, mut value_start, mut count) = (0, 0, 0);
        let mut last_line: &[u8] = b"";
        let mut rest = lines(raw);
        while let Some(line) = rest.next() {
            if line.iter().all(|byte| b"\r\n".contains(byte)) {
                return (Self { block: &raw[..end], fields }, &raw[end + line.len()..]);
            }
            if let Some((name, offset)) = field_name(line) {
                (value_start, count) = (end + offset, count + 1);
                fields.extend((count <= MOST_FIELDS).then_some((name, &line[offset..])));
            } else if count == 0 || !(b" \t".contains(&line[0]) || is_stray(last_line, rest.clone())) {
                break;
            } else if let Some((_, value)) = fields.get_mut(count - 1) {
                *value = &raw[value_start..end + line.len()];
            }
            (end, last_line) = (end + line.len(), line);
        }
        (Self { block: &raw[..end], fields }, &raw[end..])
    }

    /// The headers of a whole message, which may follow blank lines or an mbox `From ` line.
    pub fn split_message(raw: &'a [u8]) -> (Self, &'a [u8]) {
        let raw = raw.trim_ascii_start();
        let envelope = lines(raw).next().filter(|line| line.starts_with(b"From ") || line.starts_with(b">From "));
        Self::split(&raw[envelope.filter(|line| field_name(line).is_none()).map_or(0, <[u8]>::len)..])
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &'a [u8]> {
        let named = self.fields.iter().filter(|(found, _)| found.eq_ignore_ascii_case(name.as_bytes()));
        named.map(|(_, value)| value[..value.len().min(LONGEST_VALUE)].trim_ascii())
    }

    pub fn raw(&self, name: &str) -> Option<&'a [u8]> {
        self.all(name).next()
    }

    /// The name of the first field that has `word` in its name, in any letter case.
    pub fn name_with(&self, word: &str) -> Option<&'a str> {
        let has_word = |name: &&[u8]| name.windows(word.len()).any(|part| part.eq_ignore_ascii_case(word.as_bytes()));
        str::from_utf8(self.fields.iter().map(|(name, _)| *name).find(has_word)?).ok()
    }

    pub fn has(&self, name: &str) -> bool {
        self.raw(name).is_some()
    }

    /// A field as one bounded line, with its encoded words (RFC 2047) decoded.
    pub fn text(&self, name: &str) -> Option<String> {
        let raw = self.raw(name)?;
        let value = decode::charset(&raw[..raw.len().min(8 * LONGEST_FIELD)], None);
        if !value.contains("=?") {
            return text::field(&value);
        }
        text::field(MessageStream::new(&terminated(value.as_bytes())).parse_unstructured().as_text()?)
    }

    /// An identifier, without its angle brackets or what stands around them.
    pub fn id(&self, name: &str) -> Option<String> {
        let value = lossy(self.raw(name)?);
        let inside = value.split_once('<').map_or(&*value, |(_, rest)| rest.split('>').next().unwrap_or(rest));
        Some(text::one_line(inside, LONGEST_MESSAGE_ID)).filter(|id| !id.is_empty())
    }

    /// The well-formed addresses in every field of this name. It stops one past the limit on recipients.
    pub fn addresses(&self, name: &str) -> Vec<Address> {
        let mut addresses = Vec::new();
        for value in self.all(name).take(MOST_ADDRESS_FIELDS).map(lossy) {
            let room = Limit::Recipients.most() + 1 - addresses.len();
            addresses.extend(mailboxes(&value).into_iter().filter_map(|mailbox| mailbox.parse().ok()).take(room));
        }
        addresses
    }

    pub fn content_type(&self) -> Option<ContentType<'static>> {
        let value = terminated(self.raw("Content-Type")?);
        MessageStream::new(&value).parse_content_type().into_owned().into_content_type()
    }

    /// The `Date`, or else the time of the newest `Received` field.
    pub fn date(&self) -> Option<Time> {
        let received = || date_in(self.raw("Received")?.rsplit(|&byte| byte == b';').next()?);
        self.raw("Date").and_then(date_in).or_else(received)
    }
}

/// A field's value as a date of RFC 5322.
pub fn date_in(value: &[u8]) -> Option<Time> {
    let date = MessageStream::new(&terminated(value)).parse_date().into_datetime().filter(DateTime::is_valid)?;
    Some(Time::from_millis(u64::try_from(date.to_timestamp()).ok()?.saturating_mul(1000)))
}

/// Whether a line that is no field still belongs to the block: a list goes on, or more fields follow at once.
fn is_stray<'a>(line_before: &[u8], after: impl Iterator<Item = &'a [u8]>) -> bool {
    let mut nearby = after.take(3).take_while(|line| !line.trim_ascii().is_empty());
    line_before.trim_ascii_end().ends_with(b";") || nearby.any(|line| field_name(line).is_some())
}

/// mail-parser reads a value up to its line end.
fn terminated(value: &[u8]) -> Vec<u8> {
    let mut line = Vec::with_capacity(value.len() + 1);
    line.extend(value.iter().map(|&byte| if byte == b'\r' || byte == b'\n' { b' ' } else { byte }));
    line.push(b'\n');
    line
}
