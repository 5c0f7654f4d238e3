//! SMTP reply codes (RFC 5321 §4.2) and enhanced status codes (RFC 3463), and how to find them in free text.
//!
//! IP addresses, version numbers, sizes and telephone numbers look like codes and are passed over.

use std::fmt;
use std::str::FromStr;

/// An enhanced status code, such as 5.1.1.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Status {
    pub class: u8,
    pub subject: u16,
    pub detail: u16,
}

impl Status {
    /// Every status code in `text`, in order.
    pub fn all_in(text: &str) -> impl Iterator<Item = Self> {
        let bytes = text.as_bytes();
        memchr::memchr_iter(b'.', bytes).filter_map(move |dot| {
            let start = dot.checked_sub(1).filter(|&start| bytes[start].is_ascii_digit())?;
            let before = &bytes[..start];
            let joined = match before {
                [.., letter, b'-'] => letter.is_ascii_alphabetic(),
                [.., b'.', b'.'] | [] => false,
                [.., last] => last.is_ascii_alphanumeric() || b"./_".contains(last),
            };
            if joined || ends_with_word(before, &["version", "v", "release", "exim", "postfix", "server"]) {
                return None;
            }
            let length = bytes[start..].iter().take(12).take_while(|b| b.is_ascii_digit() || **b == b'.').count();
            text[start..start + length].trim_end_matches('.').parse().ok()
        })
    }

    /// The last code that says something: wrappers put theirs before the one that they quote.
    pub fn innermost(text: &str) -> Option<Self> {
        Self::all_in(text).filter(|status| status.class != 2).max_by_key(|status| !status.is_generic())
    }

    pub fn is_temporary(self) -> bool {
        self.class == 4
    }

    /// Whether RFC 3463 gives it to the recipient's address: x.1.7 and x.1.8 are the sender's.
    pub fn is_about_recipient(self) -> bool {
        self.subject == 1 && matches!(self.detail, 1 | 2 | 3 | 6 | 10)
    }

    pub fn is_generic(self) -> bool {
        self.subject == 0
    }
}

#[derive(Debug, thiserror::Error)]
#[error("a status code looks like 5.1.1")]
pub struct MalformedStatus;

impl FromStr for Status {
    type Err = MalformedStatus;

    fn from_str(text: &str) -> Result<Self, MalformedStatus> {
        let mut numbers = text.split('.').map(|number| number.parse::<u16>().ok().filter(|_| number.len() <= 3));
        match [numbers.next(), numbers.next(), numbers.next(), numbers.next()] {
            [Some(Some(class @ (2 | 4 | 5))), Some(Some(subject @ 0..=7)), Some(Some(detail)), None] => {
                Ok(Self { class: class as u8, subject, detail })
            }
            _ => Err(MalformedStatus),
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.class, self.subject, self.detail)
    }
}

/// The value of a word of three digits, which is the form of a reply code.
pub fn reply_code(word: &str) -> Option<u16> {
    let [hundreds @ b'1'..=b'9', tens @ b'0'..=b'9', ones @ b'0'..=b'9'] = *word.as_bytes() else { return None };
    Some([hundreds, tens, ones].iter().fold(0, |code, digit| code * 10 + u16::from(digit - b'0')))
}

/// The reply codes in `text` that refuse something, each with its offset.
pub fn refusal_codes(text: &str) -> impl Iterator<Item = (usize, u16)> {
    let bytes = text.as_bytes();
    memchr::memchr2_iter(b'4', b'5', bytes).filter_map(move |start| {
        let (before, after) = (&bytes[..start], bytes.get(start + 3..)?);
        let opens = before.last().is_none_or(|last| last.is_ascii_whitespace() || b"(['\"<:;#".contains(last));
        let code = reply_code(text.get(start..start + 3).filter(|_| opens)?).filter(|&code| is_refusal(code))?;
        let closes = match after {
            [b'-' | b' ', digit, next, ..] if digit.is_ascii_digit() => {
                !next.is_ascii_digit() || (after[0] == b' ' && after.get(4) != Some(&b'-'))
            }
            [b',' | b':', next, ..] => !next.is_ascii_digit(),
            [next, ..] => next.is_ascii_whitespace() || *next == b'-',
            [] => true,
        };
        let is_quantity = ["bytes", "kb", "mb", "seconds", "minutes", "messages)", "octets"]
            .iter()
            .any(|unit| after.get(1..=unit.len()).is_some_and(|word| word.eq_ignore_ascii_case(unit.as_bytes())));
        let is_count = ends_with_word(before, &["of", "than", "is", "max", "suite", "room", "line", "rfc", "port"]);
        (closes && !is_quantity && !is_count).then_some((start, code))
    })
}

/// The codes that servers really send.
fn is_refusal(code: u16) -> bool {
    matches!(code, 420..=422 | 431 | 432 | 441 | 442 | 447 | 450..=455 | 471)
        || matches!(code, 500..=505 | 510..=513 | 517 | 520..=525 | 530..=535 | 538 | 540..=542 | 550..=559 | 571..=573)
}

fn ends_with_word(before: &[u8], words: &[&str]) -> bool {
    let tail = &before[before.len().saturating_sub(12)..];
    let last = tail.strip_suffix(b" ").and_then(|tail| tail.rsplit(|byte| b" \n(".contains(byte)).next());
    last.is_some_and(|last| words.iter().any(|word| last.eq_ignore_ascii_case(word.as_bytes())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_innermost_status_is_found_among_lookalikes() {
        for (text, expected) in [
            ("550-5.1.1 gone", Some("5.1.1")),
            ("5.1.0 - wrapped 550-'5.7.1 refused' (#5.0.0)", Some("5.7.1")),
            ("it ended with 5.1.10.", Some("5.1.10")),
            ("host 10.5.1.1 or 5.1.1.20, Relay/5.1.1, version 5.1.1, relay-5.1.1", None),
        ] {
            assert_eq!(Status::innermost(text).map(|status| status.to_string()).as_deref(), expected, "{text}");
        }
    }

    #[test]
    fn numbers_that_are_not_replies_are_passed_over() {
        let text = "call 555-0100 in Suite 500; 550 bytes; 1550; said: 452-4.2.2 then 550 no";
        assert_eq!(refusal_codes(text).map(|(_, code)| code).collect::<Vec<_>>(), [452, 550]);
    }
}
