//! Whose report this is, and what vouches for it. Functions of the report, its envelope, the settings and the time.
//!
//! Trust needs proof: what cannot be read counts as coming from outside.

pub mod allowance;
mod attribution;
pub mod budget;
mod network;
mod received;

pub use self::attribution::attribute;
pub use self::network::Route;
