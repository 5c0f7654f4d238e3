//! Turns a part's bytes into text. Bad bytes become U+FFFD.

use std::borrow::Cow;
use std::sync::LazyLock;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use mail_parser::decoders::base64::base64_decode;
use mail_parser::decoders::charsets::map::charset_decoder;
use mail_parser::decoders::html::html_to_text;
use mail_parser::decoders::quoted_printable::quoted_printable_decode;
use regex::Regex;

use crate::model::lines;

/// Undoes a `Content-Transfer-Encoding`. What is not really in that encoding stays as it is.
pub fn transfer_encoding<'a>(body: &'a [u8], encoding: &[u8]) -> Cow<'a, [u8]> {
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
pub fn charset<'a>(bytes: &'a [u8], charset: Option<&str>) -> Cow<'a, str> {
    const ESCAPE: u8 = 0x1b;
    let charset = charset.unwrap_or_default().to_ascii_lowercase();
    // Exchange calls UTF-7 `unicode-1-1-utf-7`.
    let charset = charset.strip_prefix("unicode-1-1-").unwrap_or(&charset);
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

pub fn html(html: &str) -> String {
    // The converter breaks lines only at `br` and `/p`, and would glue an address to the next cell.
    static BLOCK_END: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i-u)</(?:div|td|th|li|h[1-6]|pre|p)>|<(?:p|li|td|hr)>").expect("the pattern is well formed")
    });
    html_to_text(&BLOCK_END.replace_all(html, "<br>"))
}
