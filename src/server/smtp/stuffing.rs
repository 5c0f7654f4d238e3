//! The framing of DATA (RFC 5321 §4.1.1.4 and §4.5.2): a line's leading dot is dropped, and a lone one ends it.
//!
//! Only CRLF ends a line, so only CRLF.CRLF ends a message: a bare CR or LF is content, and cannot smuggle a second
//! message past a server in front. smtp-proto's receiver is not used, because it also stops at CRLF.CRCRLF and
//! overlooks a dot on the first line.

use std::sync::LazyLock;

use memchr::memmem::Finder;

static LINE_WITH_DOT: LazyLock<Finder> = LazyLock::new(|| Finder::new(b"\r\n."));

#[derive(Default)]
pub struct Unstuffer {
    within_line: bool,
}

#[derive(Default)]
pub struct Unstuffed {
    /// The window now starts with this many bytes of the message.
    pub kept: usize,
    /// The window's bytes after this many must be shown again, with more, or belong to the next command.
    pub used: usize,
    pub is_last: bool,
}

impl Unstuffer {
    /// Works in place; bytes move only after a dropped dot.
    pub fn unstuff(&mut self, window: &mut [u8]) -> Unstuffed {
        let mut done = Unstuffed::default();
        loop {
            if !self.within_line {
                match window[done.used..] {
                    [] | [b'.'] | [b'.', b'\r'] => return done,
                    [b'.', b'\r', b'\n', ..] => return Unstuffed { used: done.used + 3, is_last: true, ..done },
                    [b'.', ..] => done.used += 1,
                    _ => {}
                }
            }
            let rest = &window[done.used..];
            let length = LINE_WITH_DOT.find(rest).map_or(rest.strip_suffix(b"\r").unwrap_or(rest).len(), |at| at + 2);
            self.within_line = !rest[..length].ends_with(b"\r\n");
            if done.kept < done.used {
                window.copy_within(done.used..done.used + length, done.kept);
            }
            done.kept += length;
            done.used += length;
            if self.within_line {
                return done;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The rule as the RFC words it, a line at a time: the message, and what follows its end.
    fn by_the_book(mut stream: &[u8]) -> (Vec<u8>, Vec<u8>) {
        let mut message = Vec::new();
        loop {
            let (line, rest) = stream.split_at(stream.windows(2).position(|pair| pair == b"\r\n").unwrap() + 2);
            if line == b".\r\n" {
                return (message, rest.to_vec());
            }
            message.extend(line.strip_prefix(b".").unwrap_or(line));
            stream = rest;
        }
    }

    #[test]
    fn any_stream_cut_anywhere_gives_what_the_rfc_says() {
        let mut random = fastrand::Rng::with_seed(5321);
        for _ in 0..20_000 {
            let mut stream: Vec<u8> = (0..random.usize(..16)).map(|_| b"\r\n.x"[random.usize(..4)]).collect();
            stream.extend(b"\r\n.\r\nQUIT\r\n");
            let (mut unstuffer, mut message, mut window) = (Unstuffer::default(), Vec::new(), Vec::new());
            let mut unsent = stream.iter();
            loop {
                assert!(unsent.len() > 0, "no end found in {}", stream.escape_ascii());
                window.extend(unsent.by_ref().take(random.usize(1..8)));
                let done = unstuffer.unstuff(&mut window);
                message.extend(window.drain(..done.used).take(done.kept));
                if done.is_last {
                    break;
                }
            }
            window.extend(unsent);
            assert_eq!((message, window), by_the_book(&stream), "{}", stream.escape_ascii());
        }
    }
}
