//! Decides whose report this is, and what vouches for it. It needs only the report, its envelope, the settings and
//! the time.
//!
//! Trust needs proof: what cannot be read counts as coming from outside.

mod allowance;
mod attribution;
pub mod budget;
pub mod dkim;
mod evidence;
mod network;
mod received;
mod return_path;
mod verp;

pub use self::attribution::attribute;
pub use self::evidence::{Weighing, evidence_on_arrival, is_believed, is_believed_again};
pub use self::received::anonymous_clients;
pub use self::return_path::{SigningKey, is_plain_sender};
