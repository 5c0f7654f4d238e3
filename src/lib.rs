//! bouncebox reads delivery reports, and decides what they mean for an address.
//!
//! As a library it parses and classifies, with no I/O and no store:
//!
//! ```
//! use bouncebox::classify::Reader;
//! use bouncebox::report::{Class, Reason};
//!
//! // Make one reader and share it: it holds the rules.
//! let reader = Reader::default();
//! let report = reader.read(&std::fs::read("samples/hard-no-such-user.eml")?);
//!
//! let recipient = &report.recipients[0];
//! assert_eq!(recipient.address.as_str(), "gone@example.com");
//! assert_eq!((recipient.verdict.class, recipient.verdict.reason), (Class::Hard, Reason::NoSuchUser));
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! A [`report::Report`] is what a message says, and anyone can forge one. Weighing the evidence, and all else in this
//! crate, belongs to the `bouncebox` program.

// The modules are listed by layer. Each imports only from its own layer and those above it.

// Values
pub mod address;
mod alert;
mod arrival;
mod clock_jump;
mod config;
mod doubt;
mod entry;
mod event;
mod history;
pub mod report;
mod status;
mod tally;
pub mod time;

// Reading
pub mod classify;
mod parse;

// Deciding
mod policy;
mod return_path;
mod trust;

// State
mod data_folder;
mod store;

// Work
mod admin;
mod alerter;
mod background;
mod dkim;
mod duty;
mod ingest;
mod metrics;
mod retention;
mod scheduler;
mod service;
mod settings;
mod webhook;

// Edges
mod control;
mod http;
mod listener;
mod lists;
mod mail_files;
mod postfix_policy;
mod smtp;

// Entry
#[doc(hidden)]
pub mod cli;
mod serve;
