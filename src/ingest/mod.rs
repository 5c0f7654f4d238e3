//! From a raw message to one durable commit.
//!
//! [`examine`] does what needs no store, on the caller's thread. [`commit`] applies a batch of examined messages: the
//! raw bytes, histories, retries, events and duplicate markers all together, or none of them.

mod commit;
mod examine;
mod intake;
mod reach_back;
mod receipt;
mod watch;

pub use self::commit::{check_room, commit, hold_or_apply};
pub use self::examine::{Claim, Examined, MOST_HELD_SINGLY, Origin, examine, examine_kept};
pub use self::intake::Intake;
pub use self::reach_back::finish_reaching_back;
pub use self::receipt::{Outcome, Receipt, Refusal, Settled};
pub use self::watch::{count_sent, erase_counts};
