//! The real binary, with its store, over real sockets on loopback.

// Fixtures
mod conversation;
mod dsn;
mod site;

// Tests
mod commands;
