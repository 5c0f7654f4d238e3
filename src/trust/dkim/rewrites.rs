//! Undoes the ways in which Exchange respells headers in the copy that it returns.
//!
//! These are only guesses at what was signed. The signature decides, so a wrong guess proves nothing. No guess changes
//! an address.

use std::sync::LazyLock;

use regex::bytes::Regex;

type Headers = Vec<(Vec<u8>, Vec<u8>)>;

/// Each guess costs a verification, and a forger chooses the headers.
const LONGEST_GUESSED_AT: usize = 16 << 10;

/// The headers that a respelling is in, how it reads, and what it may have replaced.
const REWRITES: [(&[&str], &str, &str); 5] = [
    (&["To", "Cc"], r#"^(\s*)(?:"[^"\s]*@[^"\s]*"\s+)?<([^<>\s]+)>(\s*)$"#, "$1$2$3"),
    (&["From", "Reply-To", "Sender"], r#"^(\s*)(?:"[^"\s]*@[^"\s]*"\s+)?<([^<>\s]+)>(\s*)$"#, "$1$2$3"),
    (&["To", "Cc"], r#"^(\s*)([\w ]*\w)(\s+<[^<>]+>\s*)$"#, "$1\"$2\"$3"),
    (&["From", "Reply-To", "Sender"], r#"^(\s*)([\w ]*\w)(\s+<[^<>]+>\s*)$"#, "$1\"$2\"$3"),
    (&["Content-Type"], r#"(?i)(charset=)"([\w-]+)""#, "$1$2"),
];

static PATTERNS: LazyLock<[Regex; REWRITES.len()]> = LazyLock::new(|| {
    REWRITES.map(|(_, pattern, _)| Regex::new(&format!("(?-u){pattern}")).expect("the pattern is well formed"))
});

/// The headers as they are, and then with each combination of rewrites undone.
pub fn possible_originals(headers: &Headers) -> impl Iterator<Item = Headers> {
    let is_short = headers.iter().map(|(_, value)| value.len()).sum::<usize>() <= LONGEST_GUESSED_AT;
    let combinations = if is_short { 1_u32 << REWRITES.len() } else { 1 };
    (0..combinations).filter_map(|combination| {
        let mut chosen = (0..REWRITES.len()).filter(|rewrite| combination & (1 << rewrite) != 0);
        chosen.try_fold(headers.clone(), undo)
    })
}

/// `None` if the headers do not show that rewrite.
fn undo(headers: Headers, rewrite: usize) -> Option<Headers> {
    let (names, _, original) = REWRITES[rewrite];
    let mut undone = headers.clone();
    for (_, value) in
        undone.iter_mut().filter(|(name, _)| names.iter().any(|known| name.eq_ignore_ascii_case(known.as_bytes())))
    {
        *value = PATTERNS[rewrite].replace(value, original.as_bytes()).into_owned();
    }
    (undone != headers).then_some(undone)
}
