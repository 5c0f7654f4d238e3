//! A bounce processor.

pub mod address;
pub mod classify;
pub mod cli;
pub mod mail_files;
pub mod parse;
pub mod report;
pub mod status;
pub mod time;
