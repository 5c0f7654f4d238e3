//! Counts of failures by the minute, which say whether the last minutes were far above what is usual.
//!
//! They go by each report's own time, so an archive gives the same result in any order. These types are stored.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::config::Alerts;
use crate::model::{DAY, Domain, HOUR, MINUTE, Time};

/// What is usual is the worst window of this period. It holds a quarterly mailing.
pub const BASELINE: Duration = DAY.saturating_mul(100);
/// An outage that comes back within this time must not pass for what is usual.
const LEFT_OUT: Duration = DAY.saturating_mul(3);

/// What is counted.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Counter {
    HardBounces(Domain),
    /// Each domain once.
    UnreachableDomains,
    /// The failures to reach one registered domain.
    Unreachable(Domain),
    UnreachableBigProviders,
}

/// One counter's day.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct DayCounts {
    /// Minutes since 1970, in order, each with its count.
    minutes: Vec<(u32, u32)>,
    /// The threshold when it was last worked out. A lower count needs no look at the other days.
    pub threshold: u64,
    /// The incidents that a failure on this day may belong to.
    pub incidents: Vec<u64>,
}

/// The time within which failures are counted.
pub fn window(settings: &Alerts) -> Duration {
    settings.window.clamp(MINUTE, HOUR)
}

fn minute(time: Time) -> u32 {
    (time.unix() / 60) as u32
}

impl DayCounts {
    pub fn add(&mut self, at: Time) {
        match self.minutes.binary_search_by_key(&minute(at), |&(minute, _)| minute) {
            Ok(index) => self.minutes[index].1 = self.minutes[index].1.saturating_add(1),
            Err(index) => self.minutes.insert(index, (minute(at), 1)),
        }
    }

    pub fn erase(&mut self, period: RangeInclusive<Time>) {
        self.minutes.retain(|(counted, _)| !(minute(*period.start())..=minute(*period.end())).contains(counted));
        self.threshold = 0;
    }
}

/// The most in one window, among the minutes that `is_wanted`. `days` are in order.
fn worst<'a>(days: impl Iterator<Item = &'a DayCounts>, window: Duration, is_wanted: impl Fn(u32) -> bool) -> u64 {
    let minutes: Vec<_> = days.flat_map(|day| &day.minutes).filter(|(minute, _)| is_wanted(*minute)).collect();
    let (length, mut first, mut sum) = ((window.as_secs() / 60) as u32, 0, 0);
    let sums = minutes.iter().map(|&&(last, count)| {
        sum += u64::from(count);
        while last - minutes[first].0 > length {
            sum -= u64::from(minutes[first].1);
            first += 1;
        }
        sum
    });
    sums.max().unwrap_or(0)
}

/// The most in one window that `at` is part of.
pub fn around<'a>(at: Time, days: impl Iterator<Item = &'a DayCounts>, settings: &Alerts) -> u64 {
    let window = window(settings);
    worst(days, window, |counted| (minute(at - window)..=minute(at + window)).contains(&counted))
}

/// The count at `at` that is far above what is usual. `days` are those within [`BASELINE`] of it, before or after.
pub fn far_above_usual<'a>(at: Time, days: impl Iterator<Item = &'a DayCounts>, settings: &Alerts) -> u64 {
    let is_apart = |counted| counted <= minute(at - LEFT_OUT) || counted >= minute(at + LEFT_OUT);
    worst(days, window(settings), is_apart).saturating_mul(settings.surge_factor.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_order_gives_the_worst_window_that_a_time_is_part_of() {
        let (mut random, start) = (fastrand::Rng::with_seed(14), Time::start_of_day(20_000));
        for _ in 0..200 {
            let (minutes, mut day): (Vec<u32>, _) = ((0..40).map(|_| random.u32(..90)).collect(), DayCounts::default());
            minutes.iter().for_each(|&minute| day.add(start + MINUTE * minute));
            let count_up_to = |last: u32| minutes.iter().filter(|&&one| one <= last && one + 10 >= last).count() as u64;
            let expected = (minutes[0]..=minutes[0] + 10).map(count_up_to).max();
            assert_eq!(Some(around(start + MINUTE * minutes[0], [day].iter(), &Alerts::default())), expected);
        }
    }
}
