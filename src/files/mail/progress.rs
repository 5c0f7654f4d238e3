//! Tells a person how a run over mail files is going: a counter on a terminal, each failure, and a summary.
//!
//! Everything goes to standard error, so that results can be piped.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::io::{self, Write};
use std::time::Duration;

use indicatif::{HumanCount, ProgressBar};

use crate::model::printable;

/// A shorter run is over before a counter could be read.
const QUIET_START: Duration = Duration::from_millis(500);
const MESSAGES_BETWEEN_UPDATES: u64 = 256;

pub struct Progress {
    counter: ProgressBar,
    summary: Summary,
}

/// How many messages were read, how many had each outcome, and how many could not be read.
#[derive(Debug, Default)]
pub struct Summary {
    pub messages: u64,
    pub outcomes: BTreeMap<&'static str, u64>,
    pub failures: u64,
}

impl Default for Progress {
    fn default() -> Self {
        Self { counter: ProgressBar::new_spinner(), summary: Summary::default() }
    }
}

impl Progress {
    /// Counts one message, and each of its outcomes.
    pub fn count(&mut self, outcomes: impl IntoIterator<Item = &'static str>) {
        self.summary.messages += 1;
        for outcome in outcomes {
            *self.summary.outcomes.entry(outcome).or_default() += 1;
        }
        if self.summary.messages.is_multiple_of(MESSAGES_BETWEEN_UPDATES) && self.counter.elapsed() > QUIET_START {
            self.counter.set_message(self.summary.to_string());
        }
    }

    /// Reports a file or message that could not be read.
    pub fn fail(&mut self, cause: impl Display) {
        self.summary.failures += 1;
        let cause = printable(&cause.to_string());
        // With standard error gone, the exit code still tells.
        let _ = self.counter.suspend(|| writeln!(io::stderr(), "error: {cause}"));
    }

    /// Removes the counter.
    pub fn finish(self) -> Summary {
        self.counter.finish_and_clear();
        self.summary
    }
}

impl Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} message{}", HumanCount(self.messages), if self.messages == 1 { "" } else { "s" })?;
        for (index, (outcome, &count)) in self.outcomes.iter().enumerate() {
            write!(f, "{} {} {outcome}", if index == 0 { ":" } else { "," }, HumanCount(count))?;
        }
        if self.failures > 0 {
            write!(f, "; {} could not be read", HumanCount(self.failures))?;
        }
        Ok(())
    }
}
