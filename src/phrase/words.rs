//! Text as a row of words, so that a phrase matches however a server spelled, punctuated or wrapped it.
//!
//! Case, accents, apostrophes and punctuation go. So do reply and status codes, which long replies repeat in the
//! middle of a sentence. Addresses, hosts and links become placeholders, so that `spam@example.com` says nothing about
//! spam. Each Chinese, Japanese or Korean character is a word. A [`Word::STOP`] stands around every sentence.

use crate::model::reply_code;

/// The first 16 bytes of a folded word.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Word(pub(super) u128);

impl Word {
    pub const STOP: Self = Self::spelled(".");
    /// Stands for the address whose introduction is being read.
    pub const HERE: Self = Self::spelled("<here>");
    const ADDRESS: Self = Self::spelled("<address>");
    const HOST: Self = Self::spelled("<host>");
    const IP: Self = Self::spelled("<ip>");
    pub const LINK: Self = Self::spelled("<link>");
    const NUMBER: Self = Self::spelled("<number>");
    /// The `>>>` before a command in a transcript.
    const SENT: Self = Self::spelled("<sent>");

    const fn spelled(text: &str) -> Self {
        let (bytes, mut packed, mut index) = (text.as_bytes(), [0; 16], 0);
        while index < bytes.len() && index < packed.len() {
            packed[index] = bytes[index].to_ascii_lowercase();
            index += 1;
        }
        Self(u128::from_le_bytes(packed))
    }

    /// The stop or placeholder that a phrase writes as `name`.
    pub(super) fn placeholder(name: &str) -> Option<Self> {
        let all = [Self::STOP, Self::HERE, Self::ADDRESS, Self::HOST, Self::IP, Self::LINK, Self::NUMBER, Self::SENT];
        Some(Self::spelled(name)).filter(|word| all.contains(word))
    }
}

/// The words of `text`, beginning and ending with a stop.
pub fn words(text: &str) -> Vec<Word> {
    let mut row = Sentences(Vec::with_capacity(text.len() / 5 + 4));
    row.stop();
    for line in text.split('\n') {
        let mut chunks = line.split_ascii_whitespace().peekable();
        if chunks.peek().is_none() {
            row.stop();
        }
        chunks.for_each(|chunk| row.push_chunk(chunk));
    }
    row.stop();
    row.0
}

struct Sentences(Vec<Word>);

impl Sentences {
    fn stop(&mut self) {
        if self.0.last() != Some(&Word::STOP) {
            self.0.push(Word::STOP);
        }
    }

    /// A chunk is what stands between two spaces.
    fn push_chunk(&mut self, chunk: &str) {
        // Nearly all are a plain word, at most with one mark after it.
        let (word, mark) = chunk.split_at(chunk.bytes().take_while(u8::is_ascii_alphabetic).count());
        if !word.is_empty() && matches!(mark, "" | "," | ":" | ";" | ")" | ".") {
            self.0.push(Word::spelled(word));
            return if mark == "." {
                self.stop()
            };
        }
        if chunk == ">>>" {
            return self.0.push(Word::SENT);
        }
        let mut start = 0;
        for (index, c) in chunk.char_indices().filter(|&(_, c)| !is_part_of_name(c)) {
            if c == ':' && chunk[index..].starts_with("://") {
                self.0.push(Word::LINK);
                return if chunk.ends_with('.') {
                    self.stop()
                };
            }
            self.push_run(&chunk[start..index]);
            start = index + c.len_utf8();
            match c {
                '!' | '?' | '。' | '！' => self.stop(),
                _ if is_word_by_itself(c) => self.0.push(Word::spelled(&chunk[index..start])),
                _ => {}
            }
        }
        self.push_run(&chunk[start..]);
    }

    /// A run is an address, a host, a code, or words joined by hyphens and the like.
    fn push_run(&mut self, run: &str) {
        if run.is_empty() {
            return;
        }
        let name = run.trim_matches(['.', '\'', '-']);
        if name.bytes().any(|byte| byte == b'@') {
            self.0.push(Word::ADDRESS);
            if let Some((_, glued)) = name.rsplit_once('.').filter(|(address, _)| address.ends_with("..")) {
                self.push_words(glued);
            }
        } else if let Some((_, last_label)) = name.rsplit_once('.').filter(|(head, _)| !head.ends_with('.')) {
            if name.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.' || byte == b'-') {
                self.0.extend((name.matches('.').count() == 3).then_some(Word::IP));
            } else if is_top_level_domain(last_label) {
                self.0.push(Word::HOST);
            } else {
                self.push_words(name);
            }
        } else {
            self.push_words(name);
        }
        if run.ends_with('.') && !run.ends_with("..") {
            self.stop();
        }
    }

    fn push_words(&mut self, run: &str) {
        for word in run.split(['.', '_', '-', '+', '=', '%']).filter(|word| !word.is_empty()) {
            if !word.bytes().all(|byte| byte.is_ascii_digit()) {
                self.0.extend(fold(word));
            } else if !matches!(reply_code(word), Some(400..600)) {
                self.0.push(Word::NUMBER);
            }
        }
    }
}

/// Beyond ASCII this goes by block, up to where punctuation and symbols begin: the exact tables are slow.
fn is_part_of_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-' | '+' | '=' | '%' | '@' | '\'' | '’' | 'À'..'\u{2000}')
}

/// Kana, ideographs and Hangul.
fn is_word_by_itself(c: char) -> bool {
    ('ぁ'..='힣').contains(&c) && c != '・'
}

/// Mixed case marks a sentence that lacks its space, or a name such as `RESOLVER.ADR.RecipNotFound`.
fn is_top_level_domain(label: &str) -> bool {
    label.len() > 1 && (label.bytes().all(|b| b.is_ascii_lowercase()) || label.bytes().all(|b| b.is_ascii_uppercase()))
}

fn fold(word: &str) -> Option<Word> {
    if word.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        return Some(Word::spelled(word));
    }
    let mut packed = [0; 16];
    let letters = word.chars().filter_map(deunicode::deunicode_char).flat_map(str::bytes);
    for (byte, letter) in packed.iter_mut().zip(letters.filter(u8::is_ascii_alphanumeric)) {
        *byte = letter.to_ascii_lowercase();
    }
    (packed[0] != 0).then(|| Word(u128::from_le_bytes(packed)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spelling_wrapping_and_codes_make_no_difference() {
        assert_eq!(words("550-5.1.1 Boîte DOESN’T\n550 5.1.1 exist!"), words("boite doesnt exist"));
        assert_eq!(words("<spam@example.com>... at mx.example.org"), words("a@example.net at example.com"));
        assert_ne!(words("no. User"), words("no user"));
    }
}
