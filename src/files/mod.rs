//! The files that users bring: mail, and lists of addresses.

pub mod lists;
pub mod mail;
