//! Text as a row of words, so that a phrase matches however a server spelled, punctuated or wrapped it.
//!
//! Case, accents, apostrophes and punctuation go. So do reply and status codes, which long replies repeat in the
//! middle of a sentence. Addresses, hosts and links become placeholders, so that `spam@example.com` says nothing about
//! spam. Each Chinese, Japanese or Korean character is a word. A [`Word::STOP`] stands around every sentence.

use crate::model::reply_code;

/// The first 16 bytes of a folded word. The top bits of the last five are free, and say where it stands.
#[derive(Debug, Clone, Copy)]
pub struct Word(pub(super) u128);

const OPENS_CLAUSE: u128 = 1 << 127;
const OPENS_LINE: u128 = 1 << 119;
const IS_OWN: u128 = 1 << 111;
const IN_TAG: u128 = 1 << 103;
const AFTER_COLON: u128 = 1 << 95;
/// The bits of a word that spell it.
pub(super) const LETTERS: u128 = !(OPENS_CLAUSE | OPENS_LINE | IS_OWN | IN_TAG | AFTER_COLON);

impl PartialEq for Word {
    fn eq(&self, other: &Self) -> bool {
        (self.0 ^ other.0) & LETTERS == 0
    }
}

impl Word {
    pub const STOP: Self = Self::spelled(".");
    /// Stands for the address whose introduction is being read.
    pub const HERE: Self = Self::spelled("<here>");
    pub const ADDRESS: Self = Self::spelled("<address>");
    pub const HOST: Self = Self::spelled("<host>");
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

    /// The first `count` of `bytes`, which are ASCII letters or digits. One wide load is faster than a loop.
    fn of_letters(bytes: &[u8], count: usize) -> Self {
        const LOWER_CASE: u128 = u128::from_le_bytes([0x20; 16]);
        let count = count.min(16);
        let packed = bytes.first_chunk().copied().unwrap_or_else(|| {
            let mut packed = [0; 16];
            packed[..count].copy_from_slice(&bytes[..count]);
            packed
        });
        Self((u128::from_le_bytes(packed) | LOWER_CASE) & !u128::MAX.unbounded_shl(8 * count as u32))
    }

    /// Whether a comma, a colon, a bracket, a dash, a code or a new line with a capital sets it off from the last word.
    pub fn opens_clause(self) -> bool {
        self.0 & OPENS_CLAUSE != 0
    }

    /// Whether it has a capital and begins a line, or follows the code that began one before the reply was unfolded.
    pub fn opens_line(self) -> bool {
        self.0 & OPENS_LINE != 0
    }

    pub fn is_after_colon(self) -> bool {
        self.0 & AFTER_COLON != 0
    }

    /// Whether it is a piece of a tag for programs, such as `LIB_520` or `id=7f`.
    pub fn is_in_tag(self) -> bool {
        self.0 & IN_TAG != 0
    }

    /// Whether it stands for one of the names given to [`words_naming`].
    pub fn is_own(self) -> bool {
        self.0 & IS_OWN != 0
    }

    /// Whether it is a placeholder, or has a digit as ids and error numbers do.
    pub fn is_name_or_id(self) -> bool {
        self.0 as u8 == b'<' || (self.0 & LETTERS).to_le_bytes().iter().any(u8::is_ascii_digit)
    }

    /// Whether it is a Chinese, Japanese or Korean character.
    pub fn is_character(self) -> bool {
        !(self.0 as u8).is_ascii()
    }

    /// The one word that a phrase writes as `name`: small letters, a stop or a placeholder.
    pub(super) fn written_as(name: &str) -> Option<Self> {
        if !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_lowercase()) {
            return Some(Self::of_letters(name.as_bytes(), name.len()));
        }
        let all = [Self::STOP, Self::HERE, Self::ADDRESS, Self::HOST, Self::IP, Self::LINK, Self::NUMBER, Self::SENT];
        name.starts_with(['.', '<']).then(|| Self::spelled(name)).filter(|word| all.contains(word))
    }
}

/// The words of `text`, beginning and ending with a stop.
pub fn words(text: &str) -> Vec<Word> {
    words_naming(text, &|_| false)
}

/// Like [`words`], and marks the addresses and hosts that `is_own` accepts.
pub fn words_naming(text: &str, is_own: &dyn Fn(&str) -> bool) -> Vec<Word> {
    let mut row = Sentences { words: Vec::with_capacity(text.len() / 5 + 4), is_own, marks: 0, opens_line: true };
    row.stop();
    let (bytes, mut at, mut is_blank_line) = (text.as_bytes(), 0, true);
    while let Some(&byte) = bytes.get(at) {
        if byte == b'\n' {
            if std::mem::replace(&mut is_blank_line, true) {
                row.stop();
            }
            row.opens_line = true;
        }
        if byte.is_ascii_whitespace() {
            at += 1;
            continue;
        }
        row.note_capital(&text[at..]);
        is_blank_line = false;
        at += row.push_chunk(&text[at..]);
    }
    row.stop();
    row.words
}

struct Sentences<'a> {
    words: Vec<Word>,
    is_own: &'a dyn Fn(&str) -> bool,
    /// What the next word opens.
    marks: u128,
    /// The line has had no word yet. A long reply repeats its codes there, in the middle of a clause.
    opens_line: bool,
}

impl Sentences<'_> {
    fn push(&mut self, word: Word) {
        self.words.push(Word(word.0 | std::mem::take(&mut self.marks)));
        self.opens_line = false;
    }

    fn push_name(&mut self, placeholder: Word, name: &str) {
        self.push(Word(placeholder.0 | if (self.is_own)(name) { IS_OWN } else { 0 }));
    }

    fn end_clause(&mut self) {
        self.marks |= OPENS_CLAUSE;
    }

    fn note_capital(&mut self, next: &str) {
        if self.opens_line && next.starts_with(char::is_uppercase) {
            self.marks = OPENS_CLAUSE | OPENS_LINE;
        }
    }

    fn pass_code(&mut self) {
        if !std::mem::replace(&mut self.opens_line, true) {
            self.end_clause();
        }
    }

    fn stop(&mut self) {
        if self.words.last() != Some(&Word::STOP) {
            self.words.push(Word::STOP);
        }
    }

    /// Takes the chunk that `text` begins with, and returns its length. A chunk is what stands between two spaces.
    fn push_chunk(&mut self, text: &str) -> usize {
        let bytes = text.as_bytes();
        let letters = bytes.iter().take_while(|byte| byte.is_ascii_alphabetic()).count();
        let length = letters + bytes[letters..].iter().take_while(|byte| !byte.is_ascii_whitespace()).count();
        // Nearly all are a plain word, at most with one mark after it.
        match (letters, &bytes[letters..length]) {
            (1.., mark @ ([] | [b',' | b':' | b';' | b')' | b'.'])) => {
                self.push(Word::of_letters(bytes, letters));
                match mark {
                    [] => {}
                    b"." => self.stop(),
                    b":" => self.marks |= OPENS_CLAUSE | AFTER_COLON,
                    _ => self.end_clause(),
                }
            }
            (0, b">>>") => self.push(Word::SENT),
            (0, b"/") => self.end_clause(),
            // A local name, as in `<ann>: user unknown`.
            (0, [b'<', first, name @ .., b'>', b':'])
                if first.is_ascii_alphabetic() && !name.contains(&b'@') && !name.contains(&b'.') =>
            {
                self.push_name(Word::ADDRESS, &text[1..length - 2]);
                self.end_clause();
            }
            _ => self.push_mixed(&text[..length]),
        }
        length
    }

    fn push_mixed(&mut self, chunk: &str) {
        let mut start = 0;
        for (index, c) in chunk.char_indices().filter(|&(_, c)| !is_part_of_name(c)) {
            if c == ':' && chunk[index..].starts_with("://") {
                self.push(Word::LINK);
                return if chunk.ends_with('.') { self.stop() } else { self.end_clause() };
            }
            self.push_run(&chunk[start..index]);
            start = index + c.len_utf8();
            match c {
                '!' | '?' | '。' | '！' => self.stop(),
                ',' | ':' | ';' | '(' | ')' | '[' | ']' | '{' | '}' | '|' | '#' | '–' | '—' | '、' | '，' | '：' =>
                {
                    self.end_clause();
                }
                // Gateways quote a reply's line ends as `\n`.
                '\\' if chunk[start..].starts_with(['n', 'r']) => start += 1,
                _ if is_word_by_itself(c) => self.push(Word::spelled(&chunk[index..start])),
                _ => {}
            }
        }
        self.push_run(&chunk[start..]);
    }

    /// A run is an address, a host, a code, or words joined by hyphens and the like.
    fn push_run(&mut self, run: &str) {
        if run.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            return self.push_word(run, 0);
        }
        let name = run.trim_matches(['.', '\'', '-']);
        if name.bytes().any(|byte| byte == b'@') {
            let (address, glued) = Some(name)
                .filter(|name| name.contains("..."))
                .and_then(|name| name.split_once("..."))
                .filter(|(head, _)| head.contains('@'))
                .unwrap_or((name, ""));
            self.push_name(Word::ADDRESS, address);
            if !glued.is_empty() {
                self.end_clause();
                self.push_words(glued);
            }
        } else if let Some((_, last_label)) = name.rsplit_once('.').filter(|(head, _)| !head.ends_with('.')) {
            if !name.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.' || byte == b'-') {
                if is_top_level_domain(last_label) { self.push_name(Word::HOST, name) } else { self.push_words(name) }
            } else if name.matches('.').count() == 3 {
                self.push(Word::IP);
            } else {
                self.pass_code();
            }
        } else {
            if run.starts_with("..") {
                self.end_clause();
            }
            self.push_words(name);
        }
        if run.ends_with("..") || (name.is_empty() && run.starts_with('-')) {
            self.end_clause();
        } else if run.ends_with('.') {
            self.stop();
        }
    }

    fn push_words(&mut self, run: &str) {
        let tag = if run.bytes().any(|byte| matches!(byte, b'=' | b'0'..=b'9')) { IN_TAG } else { 0 };
        run.split(['.', '_', '-', '+', '=', '%']).for_each(|word| self.push_word(word, tag));
    }

    fn push_word(&mut self, word: &str, tag: u128) {
        if !word.bytes().all(|byte| byte.is_ascii_digit()) {
            self.note_capital(word);
            fold(word).into_iter().for_each(|word| self.push(Word(word.0 | tag)));
        } else if matches!(reply_code(word), Some(400..600)) {
            self.pass_code();
        } else if !word.is_empty() {
            self.push(Word::NUMBER);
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
    label.len() > 1
        && label != "local"
        && (label.bytes().all(|b| b.is_ascii_lowercase()) || label.bytes().all(|b| b.is_ascii_uppercase()))
}

fn fold(word: &str) -> Option<Word> {
    if word.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        return Some(Word::of_letters(word.as_bytes(), word.len()));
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

    #[test]
    fn punctuation_opens_a_clause_and_a_fold_does_not() {
        let openers = |text| words(text).into_iter().filter(|word| word.opens_clause()).collect::<Vec<_>>();
        assert_eq!(openers("a: b c (d) e - f... g 550 h\nI"), words("b d e f g h i")[1..8]);
        assert_eq!(openers("550-5.1.1 a\n550 5.1.1 b-c 'd' <e@example.com>\n  f"), []);
    }
}
