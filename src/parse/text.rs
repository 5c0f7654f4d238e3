//! Turns a part's bytes into text, and hostile text into bounded single lines. Bad bytes become U+FFFD.

use std::borrow::Cow;
use std::sync::LazyLock;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use mail_parser::decoders::base64::base64_decode;
use mail_parser::decoders::charsets::map::charset_decoder;
use mail_parser::decoders::html::html_to_text;
use mail_parser::decoders::quoted_printable::quoted_printable_decode;
use regex::Regex;

use crate::address::is_visible;

pub const LONGEST_FIELD: usize = 500;

/// The lines of `bytes`, each with its line end.
pub fn lines(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    std::iter::from_fn(move || {
        let line;
        (line, bytes) = bytes.split_at(memchr::memchr(b'\n', bytes).map_or(bytes.len(), |end| end + 1));
        (!line.is_empty()).then_some(line)
    })
}

/// Undoes a `Content-Transfer-Encoding`. What is not really in that encoding stays as it is.
pub fn undo_transfer_encoding<'a>(body: &'a [u8], encoding: &[u8]) -> Cow<'a, [u8]> {
    if encoding.eq_ignore_ascii_case(b"base64") {
        return base64_decode(body).map_or(Cow::Borrowed(body), Cow::Owned);
    }
    if !encoding.eq_ignore_ascii_case(b"quoted-printable") {
        return Cow::Borrowed(body);
    }
    let mut decoded = Vec::with_capacity(body.len());
    for line in lines(body) {
        let plain = line.contains(&b'=').then(|| quoted_printable_decode(line)).flatten();
        decoded.extend_from_slice(plain.as_deref().unwrap_or(line));
    }
    Cow::Owned(decoded)
}

/// Decodes by the declared charset. Many notices declare none, or ASCII, whatever they are written in.
pub fn decode<'a>(bytes: &'a [u8], charset: Option<&str>) -> Cow<'a, str> {
    const ESCAPE: u8 = 0x1b;
    let charset = charset.unwrap_or_default().to_ascii_lowercase();
    // Exchange calls UTF-7 `unicode-1-1-utf-7`.
    let charset = charset.trim_start_matches("unicode-1-1-");
    if let Ok(text) = str::from_utf8(bytes)
        && !matches!(charset, "utf-7" | "utf-16" | "utf-16le" | "utf-16be")
        && memchr::memchr(ESCAPE, bytes).is_none()
    {
        return Cow::Borrowed(text);
    }
    if let Some(decoder) = charset_decoder(charset.as_bytes()).filter(|_| !charset.contains("ascii")) {
        return Cow::Owned(decoder(bytes));
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Allow);
    detector.feed(&bytes[..bytes.len().min(4096)], false);
    detector.guess(None, Utf8Detection::Allow).decode(bytes).0
}

pub fn from_html(html: &str) -> String {
    // The converter breaks lines only at `br` and `/p`, and would glue an address to the next cell.
    static BLOCK_END: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i-u)</(?:div|td|th|li|h[1-6]|pre|p)>|<(?:p|li|td|hr)>").expect("the pattern is well formed")
    });
    html_to_text(&BLOCK_END.replace_all(html, "<br>"))
}

/// At most `most` bytes of `text`.
pub fn clip(text: &str, most: usize) -> &str {
    &text[..text.floor_char_boundary(most)]
}

/// `text` on one line of at most `most` bytes, with single spaces and no hidden characters.
pub fn one_line(text: &str, most: usize) -> String {
    // Folding instead of stopping early lets the compiler test many bytes at once.
    if text.len() <= most
        && text.bytes().fold(true, |all, byte| all & matches!(byte, b' '..=b'~'))
        && !text.contains("  ")
    {
        return text.trim_ascii().to_owned();
    }
    let mut line = String::with_capacity(text.len().min(most));
    let is_printable = text.bytes().fold(true, |all, byte| all & matches!(byte, b' '..=b'~' | b'\t' | b'\r' | b'\n'));
    for word in text.split_ascii_whitespace() {
        if line.len() >= most {
            break;
        }
        if !line.is_empty() {
            line.push(' ');
        }
        if is_printable {
            line.push_str(clip(word, most));
        } else {
            line.extend(clip(word, most).chars().filter(|&c| is_visible(c)));
        }
    }
    line.truncate(clip(&line, most).trim_end().len());
    line
}

/// A field's value as one bounded line, unless it is empty.
pub fn field(text: &str) -> Option<String> {
    Some(one_line(text, LONGEST_FIELD)).filter(|line| !line.is_empty())
}

pub fn strip_prefix_ignoring_case<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    text.split_at_checked(prefix.len()).filter(|(head, _)| head.eq_ignore_ascii_case(prefix)).map(|(_, rest)| rest)
}

pub fn is_one_of(name: &str, names: &[&str]) -> bool {
    names.iter().any(|known| name.eq_ignore_ascii_case(known))
}

/// The addresses and host names in `text`, among other words with a dot inside.
pub fn dotted_names(text: &str) -> impl Iterator<Item = &str> {
    let names = text.split(|c: char| !c.is_alphanumeric() && !matches!(c, '.' | '-' | '_' | '+' | '=' | '@'));
    names.map(|name| name.trim_end_matches('.')).filter(|name| name.contains('.'))
}
