//! A bounce processor.

pub mod address;
pub mod arrival;
pub mod config;
pub mod report;
pub mod time;
