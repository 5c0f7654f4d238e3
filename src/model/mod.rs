//! The values that the rest of the program works on: addresses, reports, an address's history and the log.
//!
//! Many of them are stored, as MessagePack with fields by position and variants by name. So a field or a type can be
//! renamed, but not a variant. Any other change needs a new format version. A field that is added at the end, with
//! `#[serde(default)]`, needs no migration besides.

pub mod address;
mod alert;
mod doubt;
mod entry;
mod envelope;
mod event;
mod history;
mod incident;
mod provider;
mod rates;
pub mod report;
mod scope;
mod status;
mod tally;
pub mod text;
pub mod time;

pub use self::address::*;
pub use self::alert::*;
pub use self::doubt::*;
pub use self::entry::*;
pub use self::envelope::*;
pub use self::event::*;
pub use self::history::*;
pub use self::incident::*;
pub use self::provider::*;
pub use self::rates::*;
pub use self::report::*;
pub use self::scope::*;
pub use self::status::*;
pub use self::tally::*;
pub use self::text::*;
pub use self::time::*;
