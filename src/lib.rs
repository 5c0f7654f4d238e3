//! A bounce processor.

pub mod address;
pub mod arrival;
pub mod config;
pub mod dkim;
pub mod report;
pub mod smtp;
pub mod time;
