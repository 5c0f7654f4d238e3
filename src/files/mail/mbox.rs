//! Splits an mbox (RFC 4155) into its messages, one at a time, and undoes the `>From ` quoting of mboxrd.
//!
//! Only a well-formed separator begins a message: a pipe, and some writers, leave a `From ` in a body unquoted.
//! A read error is the last item.

use std::io::{self, BufRead};
use std::sync::LazyLock;

use regex::bytes::Regex;

/// `From `, a sender, and a date as `asctime` or RFC 5322 writes it.
static SEPARATOR: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?x-u) \A From\x20 (?:"[^"]*")? \S* (?:\x20at\x20\S+)? \s+
        (?:Mon|Tue|Wed|Thu|Fri|Sat|Sun) ,? \s+ (?: \w{3}\s+\d\d? | \d\d?\s+\w{3}\s+\d{4} ) \s+ \d\d?:\d\d (?::\d\d)?
        (?: \s+ (?: [+-]?\d{4} | \(?[A-Z]{1,5}\)? ) )* (?:\x20remote\x20from\x20\S+)? \s* \z"#;
    Regex::new(pattern).expect("the pattern is well formed")
});

pub struct Mbox<R> {
    /// None once it has ended or failed.
    stream: Option<R>,
    /// Some writers give no date, and repeat one line.
    first_separator: Vec<u8>,
}

impl<R: BufRead> Mbox<R> {
    /// `stream` begins with a `From ` line.
    pub fn open(mut stream: R) -> io::Result<Self> {
        let mut first_separator = Vec::new();
        stream.read_until(b'\n', &mut first_separator)?;
        Ok(Self { stream: Some(stream), first_separator })
    }

    fn read_message(&mut self, mut stream: R) -> io::Result<Vec<u8>> {
        let mut message = Vec::new();
        loop {
            let start = message.len();
            if stream.read_until(b'\n', &mut message)? == 0 {
                return Ok(message);
            }
            let line = &message[start..];
            let quotes = line.iter().take_while(|&&byte| byte == b'>').count();
            if !line[quotes..].starts_with(b"From ") {
                continue;
            }
            if quotes > 0 {
                message.remove(start);
            } else if line == self.first_separator || SEPARATOR.is_match(line) {
                message.truncate(start);
                self.stream = Some(stream);
                return Ok(message);
            }
        }
    }
}

impl<R: BufRead> Iterator for Mbox<R> {
    type Item = io::Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.stream.take().map(|stream| self.read_message(stream))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_separator_begins_a_message() {
        for (line, count) in [
            ("From MAILER-DAEMON  Mon Jan  5 08:00:00 2026", 2),
            ("From - Thu Jan 15 08:00:00 2026\r", 2),
            ("From  Thu Jan 15 08:00 MET DST 1999", 2),
            ("From 17@xxx Thu Jan 15 08:00:00 +0000 2026", 2),
            ("From ann at example.com  Thu Jan 15 08:00:00 2026", 2),
            ("From \"a b\"@example.com Thu, 15 Jan 2026 08:00:00 +0100 (CET)", 2),
            ("From nobody", 2),
            ("From here on, nothing.", 1),
            ("From ann@example.com", 1),
            ("From Thu Jan 15 08:00 we are closed", 1),
            (">From - Thu Jan 15 08:00:00 2026", 1),
        ] {
            let mbox = format!("From nobody\nSubject: a\n\n{line}\nSubject: b\n");
            assert_eq!(Mbox::open(mbox.as_bytes()).unwrap().count(), count, "{line}");
        }
    }

    #[test]
    fn one_level_of_quoting_is_undone() {
        let mut mbox = Mbox::open(b"From a\nTo: b\n\n>From c\n>>From d\n> e".as_slice()).unwrap();
        assert_eq!(mbox.next().unwrap().unwrap(), b"To: b\n\nFrom c\n>From d\n> e");
    }
}
