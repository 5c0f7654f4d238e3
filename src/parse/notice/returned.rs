//! Separates a notice from the message that it returns in the same text. What the sender wrote is never judged.

use crate::model::{clip, is_one_of, strip_prefix_ignoring_case, text_lines};
use crate::parse::cues::{Cue, Section};
use crate::parse::mail::headers::field_name;

/// Only a real header block has these.
const TRANSPORT_HEADERS: &[&str] =
    &["Received", "Return-Path", "DKIM-Signature", "DomainKey-Signature", "X-Received", "Delivered-To", "MIME-Version"];

/// A notice also quotes these, to say which message it means.
const SUMMARY_HEADERS: &[&str] = &[
    "From",
    "To",
    "Cc",
    "Bcc",
    "Resent-To",
    "Subject",
    "Date",
    "Sent",
    "Message-ID",
    "Reply-To",
    "Sender",
    "In-Reply-To",
    "References",
    "Betreff",
    "Objet",
    "Sujet",
    "Asunto",
    "Assunto",
    "Oggetto",
    "Onderwerp",
    "Temat",
    "Konu",
    "Von",
    "De",
    "Da",
    "Van",
];

#[derive(Debug, Default)]
pub struct Split<'a> {
    /// The notice's own words.
    pub notice: String,
    /// The headers that the notice quotes, unindented.
    pub summary: String,
    pub returned: &'a str,
    /// Where in `notice` the message's subject was quoted, after somebody had been named.
    pub quoted_from: Option<usize>,
    /// The returned message begins in a paragraph that may quote a reply, so a stranger may have made it up.
    pub may_be_quoted: bool,
}

pub fn split(text: &str) -> Split<'_> {
    let mut split = Split { notice: String::with_capacity(text.len().min(2048)), ..Split::default() };
    let (mut offset, mut names_address) = (0, false);
    let mut summary_indent = None;
    for line in text_lines(text) {
        let (rest, after) = (&text[offset..], &text[offset + line.len()..]);
        offset += line.len();
        let content = line.trim();
        let indent = line.len() - line.trim_start().len();
        if content.is_empty() {
            summary_indent = None;
            // A quoted reply can contain a line of spaces, so that does not end its paragraph.
            split.may_be_quoted &= !line.trim_matches(['\r', '\n']).is_empty();
            split.notice.push_str(if split.may_be_quoted { line.trim_end_matches(['\r', '\n']) } else { "" });
            split.notice.push('\n');
        } else if opens_header_block(rest, names_address) || (names_address && opens_quotation(line)) {
            return Split { returned: rest, ..split };
        } else if announces_returned_message(content, after) && !split.notice.trim_start().is_empty() {
            return Split { returned: after, ..split };
        } else if header_name(content).is_some_and(is_quoted_header) {
            summary_indent = Some(indent);
            if names_address && content.starts_with("Subject:") {
                split.quoted_from.get_or_insert(split.notice.len());
            }
            split.summary.extend([content, "\n"]);
        } else if summary_indent.is_some_and(|outer| indent > outer) && header_name(content).is_none() {
            split.summary.extend([" ", content, "\n"]);
        } else {
            summary_indent = None;
            let has_address = memchr::memchr(b'@', content.as_bytes()).is_some();
            names_address |= has_address;
            split.may_be_quoted |= has_address || content.starts_with("<<<");
            split.notice.extend([line.trim_end(), "\n"]);
        }
    }
    split
}

fn header_name(line: &str) -> Option<&str> {
    field_name(line.as_bytes()).map(|(name, _)| &line[..name.len()])
}

fn is_quoted_header(name: &str) -> bool {
    is_one_of(name, SUMMARY_HEADERS) || is_one_of(name, TRANSPORT_HEADERS)
}

fn opens_quotation(line: &str) -> bool {
    line.strip_prefix("> ").and_then(header_name).is_some_and(is_quoted_header)
}

/// A summary can stand before the cause, so plain headers end the notice only once it has named somebody.
fn opens_header_block(text: &str, after_an_address: bool) -> bool {
    let text = clip(text, 2048);
    let is_extension = |name: &str| ["X-", "ARC-", "Authentication-"].iter().any(|prefix| name.starts_with(prefix));
    if !header_name(text).is_some_and(|name| is_quoted_header(name) || is_extension(name)) {
        return false;
    }
    let names: Vec<_> =
        text.lines().take(30).take_while(|line| !line.trim().is_empty()).filter_map(header_name).collect();
    let has = |wanted: &[&str]| names.iter().any(|name| is_one_of(name, wanted));
    !has(&["Final-Recipient", "Reporting-MTA"])
        && (has(&["Received"])
            || (names.len() > 1 && has(TRANSPORT_HEADERS))
            || (after_an_address && has(&["From"]) && has(&["To"]) && has(&["Subject"])))
}

fn announces_returned_message(line: &str, after: &str) -> bool {
    if let Some(content_type) = strip_prefix_ignoring_case(line, "Content-Type:") {
        return content_type.contains("rfc822");
    }
    let is_ruled = ["--", "==", "**", "__", "|-", "- -"].iter().any(|rule| line.starts_with(rule));
    let before_header =
        || header_name(clip(after, 200).trim_start_matches([' ', '\t', '\r', '\n', '>'])).is_some_and(is_quoted_header);
    let is_short_heading =
        line.len() < 70 && (line.ends_with(':') || line.ends_with("follows.") || line.ends_with("follow."));
    line.len() < 200
        && (is_ruled || is_short_heading || before_header())
        && Section::Heading.cues(line).has(Cue::ReturnedMessage)
}

/// The header block of a returned message, which may be indented or quoted and follow a few other lines.
pub fn header_block(returned: &str) -> String {
    let is_margin = |c: char| c == ' ' || c == '\t' || c == '>';
    let opens =
        |line: &&str| header_name(line.trim_start_matches(is_margin)).is_some_and(|name| !name.starts_with("Content-"));
    let Some(skipped) = text_lines(returned).take(12).position(|line| opens(&line)) else {
        return String::new();
    };
    let mut lines = text_lines(returned).skip(skipped).peekable();
    let margin = lines.peek().map_or("", |line| &line[..line.len() - line.trim_start_matches(is_margin).len()]);
    lines.map(|line| line.strip_prefix(margin).unwrap_or(line)).take_while(|line| !line.trim().is_empty()).collect()
}
