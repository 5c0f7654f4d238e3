//! bouncebox reads delivery reports, and decides what they mean for an address.
//!
//! As a library it parses and classifies: see [`classify::Reader`]. The rest of the crate is the `bouncebox` program.

// The modules are listed by layer. Each imports only from its own layer and those above it.

// Values
pub mod address;
mod alert;
mod arrival;
mod config;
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
