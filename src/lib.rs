//! A bounce processor.

pub mod address;
pub mod report;
pub mod time;
