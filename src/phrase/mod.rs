//! Finds phrases in text, however it is spelled, punctuated or wrapped. The rules and the cues are written in them.

mod set;
mod words;

pub use self::set::{Found, Phrases, WordLists};
pub use self::words::{Word, words, words_naming};
