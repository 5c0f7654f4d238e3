//! Sorts a message's MIME parts (RFC 2046, RFC 6522) into the notice, the machine-readable fields and the returned
//! message.
//!
//! The returned message is never entered and attachments are never decoded, so neither their size nor their depth
//! costs anything. Elsewhere, too many parts or levels exceed a [`Limit`], and text beyond a mebibyte is not read.

use std::borrow::Cow;

use mail_parser::ContentType;
use memchr::memmem;

use super::decode;
use super::headers::Headers;
use crate::model::{Limit, lines};

const LONGEST_TEXT: usize = 1 << 20;

#[derive(Debug, Default)]
pub struct Parts<'a> {
    /// What is written for people. It may run on into a copy of the returned message.
    pub notice: String,
    /// `message/delivery-status` (RFC 3464, RFC 6533).
    pub delivery_status: String,
    /// `message/feedback-report` (RFC 5965).
    pub feedback: String,
    /// `message/disposition-notification` (RFC 8098).
    pub disposition: String,
    /// The first enclosed message, or its headers.
    pub returned: Option<Cow<'a, [u8]>>,
    /// The message as a whole is a `multipart/report` (RFC 6522).
    pub is_report: bool,
    /// A status or feedback part stands where the returned message could have supplied it.
    pub may_be_quoted: bool,
    /// The message ends inside the status part.
    pub is_status_cut_short: bool,
    /// Decoded only if there is no plain text.
    html: Option<Encoded<'a>>,
    has_words: bool,
    count: usize,
}

#[derive(Debug)]
struct Encoded<'a> {
    body: &'a [u8],
    transfer_encoding: &'a [u8],
    charset: Option<String>,
}

impl<'a> Encoded<'a> {
    fn bytes(&self) -> Cow<'a, [u8]> {
        decode::transfer_encoding(self.body, self.transfer_encoding)
    }

    fn append_to(&self, text: &mut String) {
        if text.len() < LONGEST_TEXT {
            text.extend([&decode::charset(&self.bytes(), self.charset.as_deref()), "\n\n"]);
        }
    }
}

impl<'a> Parts<'a> {
    pub fn of(headers: &Headers<'a>, body: &'a [u8]) -> Result<Self, Limit> {
        let mut parts = Self::default();
        parts.visit(headers, body, 0, true)?;
        // A page of HTML beside a quoted reply adds only advice, and takes longer than all the rest.
        let needs_words = parts.notice.trim().is_empty() && !parts.delivery_status.contains("Diagnostic-Code: ");
        if let Some(html) = parts.html.take().filter(|_| needs_words) {
            html.append_to(&mut parts.notice);
            parts.notice = decode::html(&parts.notice);
        }
        Ok(parts)
    }

    fn visit(&mut self, headers: &Headers<'a>, body: &'a [u8], depth: usize, may_be_notice: bool) -> Result<(), Limit> {
        self.count += 1;
        if self.count > Limit::Parts.most() {
            return Err(Limit::Parts);
        }
        let content_type = headers.content_type();
        let content_type = content_type.as_ref();
        let main_type = content_type.map_or("text", ContentType::ctype);
        let subtype = content_type.and_then(ContentType::subtype).unwrap_or("plain");
        let charset = content_type.and_then(|found| found.attribute("charset"));
        self.is_report |= depth == 0 && (main_type, subtype) == ("multipart", "report");
        if main_type == "multipart"
            && let Some(boundary) = boundary(content_type.and_then(|found| found.attribute("boundary")), body)
        {
            return self.visit_multipart(body, boundary, depth + 1, may_be_notice);
        }
        let content = Encoded {
            body: &body[..body.len().min(LONGEST_TEXT)],
            transfer_encoding: headers.raw("Content-Transfer-Encoding").unwrap_or_default(),
            charset: charset.map(str::to_owned),
        };
        let is_notice = may_be_notice && (self.returned.is_none() || self.notice.is_empty());
        let subtype = subtype.strip_prefix("global-").unwrap_or(subtype);
        if matches!(subtype, "delivery-status" | "feedback-report" | "disposition-notification")
            && (self.returned.is_some() || !may_be_notice)
        {
            if [&self.delivery_status, &self.feedback, &self.disposition].iter().any(|fields| !fields.is_empty()) {
                return Ok(());
            }
            self.may_be_quoted = true;
        }
        match (main_type, subtype) {
            (_, "delivery-status") => content.append_to(&mut self.delivery_status),
            (_, "feedback-report") => content.append_to(&mut self.feedback),
            (_, "disposition-notification") => content.append_to(&mut self.disposition),
            ("message", _) | (_, "rfc822-headers" | "rfc822-header" | "rfc822") => {
                self.returned.get_or_insert_with(|| content.bytes());
            }
            ("text", "html") if is_notice && self.html.is_none() => {
                self.html = Some(content);
            }
            ("text", "html") => {}
            // After the status part comes the returned message (RFC 6522 §3), whatever it is labelled.
            ("text", _) if !self.delivery_status.is_empty() && !self.notice.is_empty() => {
                let is_message = self.returned.is_none() && Headers::split_message(body).0.has("From");
                self.returned = self.returned.take().or_else(|| is_message.then(|| content.bytes()));
            }
            ("text" | "multipart", _) if is_notice => {
                let start = self.notice.len();
                content.append_to(&mut self.notice);
                self.has_words |= !self.notice[start..].trim().is_empty();
            }
            _ => {}
        }
        Ok(())
    }

    fn visit_multipart(
        &mut self,
        body: &'a [u8],
        boundary: &[u8],
        depth: usize,
        may_be_notice: bool,
    ) -> Result<(), Limit> {
        // A multipart that follows the notice is the returned message, stripped of its headers.
        let may_be_notice = may_be_notice && !self.has_words && self.delivery_status.is_empty();
        if depth > Limit::Nesting.most() {
            return Err(Limit::Nesting);
        }
        let mut sections = sections(body, boundary);
        let (preamble, _) = sections.next().unwrap_or_default();
        for (section, is_closed) in sections {
            let (headers, body) = Headers::split(section);
            let is_part = ["Content-Type", "Content-Disposition", "Content-Transfer-Encoding"]
                .iter()
                .any(|name| headers.has(name));
            // Without those, what looks like headers is the text itself.
            let (headers, body) = if is_part { (headers, body) } else { (Headers::default(), section) };
            let had_status = !self.delivery_status.is_empty();
            self.visit(&headers, body, depth, may_be_notice)?;
            // Some servers forget the last delimiter. Their reply is whole if an empty line follows it.
            let ends_reply = || {
                [&b"\n\n"[..], b"\n\r\n"].iter().any(|end| body.ends_with(end)) && has_reply_last(&self.delivery_status)
            };
            self.is_status_cut_short |= !is_closed && !had_status && !self.delivery_status.is_empty() && !ends_reply();
        }
        if depth == 1 && self.notice.is_empty() && self.html.is_none() {
            self.notice = decode::charset(&preamble[..preamble.len().min(LONGEST_TEXT)], None).into_owned();
        }
        Ok(())
    }
}

fn has_reply_last(status: &str) -> bool {
    status.rfind("Diagnostic-Code:") > status.rfind("Final-Recipient:")
}

/// The declared boundary if the body uses it, or else that of the first line that looks like one.
fn boundary<'a>(declared: Option<&'a str>, body: &'a [u8]) -> Option<&'a [u8]> {
    let used = declared.map(str::as_bytes).filter(|name| !name.is_empty() && delimiters(body, name).next().is_some());
    used.or_else(|| {
        let is_part_header = |line: &[u8]| line.get(..8).is_some_and(|name| name.eq_ignore_ascii_case(b"Content-"));
        let mut pairs = lines(body).zip(lines(body).skip(1)).take(100);
        let name = pairs.find_map(|(line, next)| line.strip_prefix(b"--").filter(|_| is_part_header(next)))?;
        Some(name.trim_ascii()).filter(|name| !name.is_empty())
    })
}

/// Each delimiter line: where it starts, where it ends, and whether it is the closing one.
fn delimiters<'a>(body: &'a [u8], boundary: &[u8]) -> impl Iterator<Item = (usize, usize, bool)> + use<'a> {
    let dashed = [b"--", boundary].concat();
    let length = dashed.len();
    memmem::find_iter(body, &dashed).into_owned().filter_map(move |start| {
        // One server indents it, but so does every server that folds a reply: only the former leaves a line empty.
        let before = &body[..start];
        if start > 0 && ![&b"\n"[..], b"\n\n ", b"\n\r\n "].iter().any(|opening| before.ends_with(opening)) {
            return None;
        }
        let after = &body[start + length..];
        let padding = after.iter().take_while(|byte| b" \t\r".contains(byte)).count();
        let closes = after.starts_with(b"--");
        (closes || after.get(padding).is_none_or(|&byte| byte == b'\n'))
            .then(|| (start, body.len().min(start + length + padding + 1), closes))
    })
}

/// The preamble, then each part, and whether a delimiter ends it. If none does, an unfinished last line is dropped.
fn sections<'a>(body: &'a [u8], boundary: &[u8]) -> impl Iterator<Item = (&'a [u8], bool)> + use<'a> {
    let mut delimiters = delimiters(body, boundary);
    let mut next_start = Some(0);
    std::iter::from_fn(move || {
        let start = next_start?;
        let last_line_end = || memchr::memrchr(b'\n', body).map_or(0, |end| end + 1);
        let delimiter = delimiters.next();
        let (end, after, closes) = delimiter.unwrap_or_else(|| (last_line_end(), body.len(), true));
        next_start = (!closes).then_some(after);
        Some((body.get(start..end).unwrap_or_default(), delimiter.is_some()))
    })
}
