//! Lists of addresses as files: other providers' suppression lists, mailing lists, and our own export.
//!
//! A file is read as it streams past, and only its first rows decide how. A file that could be read in two ways is
//! refused with an [`Error`]. A row that cannot be understood is a [`BadRow`], and the rest go on.

mod columns;
mod dates;
pub mod export;
mod file;
mod layout;
mod mailboxes;
mod rows;
mod status_words;
mod suppressions;
mod text;

pub use self::dates::DateOrder;
pub use self::file::ListFile;
pub use self::rows::Row;
pub use self::status_words::{SUBSCRIBED, UNMARKED};
pub use self::suppressions::{Meaning, SuppressionList};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Unreadable(#[from] std::io::Error),
    #[error("this is not text: unpack it, or save it as CSV in UTF-8")]
    NotText,
    #[error("this JSON is not one object a line: `jq -c '.[]'` converts an array, and `jq -c` indented objects")]
    NotJsonLines,
    #[error("line {0}: this row is longer than 1 MiB, most likely because a quote is not closed")]
    RowTooLong(u64),
    #[error("found no column of addresses in its first rows: choose one with --column NAME or --column NUMBER")]
    NoAddressColumn,
    #[error("the addresses could be those of {}: choose with --column NAME or --column NUMBER", .0.join(" or "))]
    SeveralAddressColumns(Vec<String>),
    #[error("there is no column {wanted:?}, only {}", known.join(", "))]
    NoSuchColumn { wanted: String, known: Vec<String> },
    #[error(
        "this looks like a mailing list: it has the column {0:?}, and none that says who must not be mailed. \
         `bouncebox scrub` cleans a mailing list. To suppress everyone on it, say why with --reason"
    )]
    MailingList(String),
}

#[derive(Debug, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct BadRow {
    pub line: u64,
    pub cause: String,
}

/// Whether `text` is one of `names` once letter case, spaces and punctuation are set aside.
fn is_named(text: &str, names: &[&str]) -> bool {
    names.contains(&bare_name(text).as_str())
}

/// `Email Address`, `email_address` and `EmailAddress` are one name.
fn bare_name(text: &str) -> String {
    text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// A program that took a column for numbers writes 550 as 550.0.
fn whole_number(cell: &str) -> &str {
    cell.strip_suffix(".0").filter(|digits| digits.bytes().all(|byte| byte.is_ascii_digit())).unwrap_or(cell)
}
