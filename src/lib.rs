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

// A module imports only from those above it. docs/architecture.md says what each one holds.
mod model;

mod config;

mod phrase;

mod parse;

pub mod classify;

mod trust;

mod policy;

mod store;

mod app;

mod ingest;

mod outgoing;

mod admin;

mod jobs;

mod server;

mod files;

#[doc(hidden)]
pub mod cli;

pub use crate::model::{address, report, time};
