//! The real binary, with its store, over real sockets on loopback.

// Fixtures
mod conversation;
mod database;
mod disk;
mod dsn;
mod exim;
mod load;
mod postfix;
mod resolver;
mod site;

// Tests
mod backup;
mod commands;
mod deploy;
mod dkim;
mod export;
mod faults;
mod import;
mod limits;
mod policy_service;
mod postgres;
mod protocol;
mod proxy;
mod real_peers;
mod reclassify;
mod retention;
mod retries;
mod samples;
mod scrub;
mod starttls;
mod stats;
mod suppressions;
mod trust;
