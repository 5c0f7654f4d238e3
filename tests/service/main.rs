//! The real binary, with its store, over real sockets on loopback.

#[path = "../support/mod.rs"]
mod support;

mod alerts;
mod backup;
mod circle;
mod clock;
mod commands;
mod deploy;
mod dkim;
mod export;
mod faults;
mod floods;
mod forgery;
mod format_1;
mod http_guards;
mod http_operations;
mod import;
mod incidents;
mod limits;
mod milter;
mod outgoing;
mod policy_service;
mod postgres;
mod protocol;
mod proxy;
mod rates;
mod real_peers;
mod reclassify;
mod resend;
mod retention;
mod retries;
mod samples;
mod scopes;
mod scrub;
mod simulation;
mod starttls;
mod stats;
mod suppressions;
mod trust;
mod webhook_formats;
mod webhooks;
mod whose_failure;
