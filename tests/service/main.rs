//! The real binary, with its store, over real sockets on loopback.

// Fixtures
mod conversation;
mod disk;
mod dsn;
mod load;
mod site;

// Tests
mod backup;
mod commands;
mod faults;
mod policy_service;
mod retention;
mod retries;
mod samples;
mod stats;
mod suppressions;
mod trust;
