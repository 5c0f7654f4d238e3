//! Notices when the clock jumps, so that a wrong clock deletes nothing.
//!
//! A jump looks the same as a long downtime. So the new time is used at once for what can be undone, and for deleting
//! only after the clock has kept to it for some days. This type is stored, and changes only as `model` describes.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{DAY, Time};

/// The furthest that the clock can move without being doubted. A site that replays its mail weekly stays within it.
pub const LONGEST_STEP: Duration = DAY.saturating_mul(8);
/// How long the clock must keep to a new time before that is believed.
const PROBATION: Duration = DAY.saturating_mul(3);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClockRecord {
    /// The last time that was not in doubt.
    pub believed: Time,
    /// Where the clock went from there, while that is in doubt.
    pub jumped_to: Option<Time>,
}

impl ClockRecord {
    pub fn new(now: Time) -> Self {
        Self { believed: now, jumped_to: None }
    }

    /// The record after the clock has shown `now`.
    pub fn at(self, now: Time) -> Self {
        match self.jumped_to {
            _ if now.distance(self.believed) <= LONGEST_STEP => Self::new(now),
            Some(jump) if now.since(jump) >= PROBATION => Self::new(jump).at(now),
            Some(jump) if now >= jump => self,
            _ => Self { jumped_to: Some(now), ..self },
        }
    }

    /// The time from which to count the age of what is stored now. A clock that is behind must not shorten its life.
    pub fn kept_from(self, now: Time) -> Time {
        self.at(now).believed.max(now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The day that is believed after the clock has shown each of `days`.
    fn believed(days: &[u32]) -> u32 {
        let times = days.iter().copied().map(Time::start_of_day);
        times.fold(ClockRecord::new(Time::start_of_day(1000)), ClockRecord::at).believed.day()
    }

    #[test]
    fn a_jump_is_believed_only_once_the_clock_has_kept_to_it() {
        assert_eq!(believed(&[1007, 1014, 1013]), 1013);
        assert_eq!(believed(&[1365, 1366, 1367]), 1000);
        assert_eq!(believed(&[1365, 1366, 1368]), 1368);
        assert_eq!(believed(&[1365, 1001, 1369]), 1001, "the right time in between starts the wait again");
        assert_eq!(believed(&[1030, 1060, 1090]), 1060, "rare runs lag by one");
        assert_eq!(believed(&[0, 1]), 1000);
    }
}
