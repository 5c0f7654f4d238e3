//! Counts of failures by the minute, which say whether the last minutes were far above what is usual.
//!
//! They go by each report's own time, so a surge is found in an archive that is in any order. These types are stored.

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
    /// Those at a big provider's own domains.
    OwnHardBounces(Domain),
    /// The recipients that mail went out to.
    Sent(Domain),
    /// Each domain once.
    UnreachableDomains,
    /// The failures to reach one registered domain, or one big provider.
    Unreachable(Domain),
    /// Each provider once.
    UnreachableBigProviders,
}

impl Counter {
    /// The counter of the mail that its failures are a share of.
    pub fn of_mail_sent(&self) -> Option<Self> {
        let (Self::HardBounces(provider) | Self::OwnHardBounces(provider)) = self else { return None };
        Some(Self::Sent(provider.clone()))
    }
}

/// One counter's day.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct DayCounts {
    /// Minutes since 1970, in order, each with its count.
    minutes: Vec<(u32, u32)>,
    /// As it was last worked out, so that a low count needs no look at the other days.
    pub usual: Option<Usual>,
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
        self.usual = None;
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

/// The most in one window of the hour up to `at`. Mail can wait that long in the queue before it bounces.
pub fn lately<'a>(at: Time, days: impl Iterator<Item = &'a DayCounts>, settings: &Alerts) -> u64 {
    worst(days, window(settings), |counted| (minute(at - HOUR)..=minute(at)).contains(&counted))
}

/// The most in one window on other days. `days` are those within [`BASELINE`] of `at`, before or after.
pub fn on_other_days<'a>(at: Time, days: impl Iterator<Item = &'a DayCounts>, settings: &Alerts) -> u64 {
    worst(days, window(settings), |counted| counted <= minute(at - LEFT_OUT) || counted >= minute(at + LEFT_OUT))
}

/// The most failures, and the most mail sent, in one window on other days.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Usual {
    pub failures: u64,
    pub sent: u64,
}

impl Usual {
    /// The count that starts an incident. Where it is known how much was `sent` lately, it goes by the share.
    pub fn threshold(self, least: u64, sent: Option<u64>, settings: &Alerts) -> u64 {
        let far_above = self.failures.saturating_mul(settings.surge_factor.into());
        let Some(sent) = sent else { return least.max(far_above) };
        let scaled = far_above.saturating_mul(sent).checked_div(self.sent);
        let share = scaled.unwrap_or(far_above.max((sent as f64 * settings.hard_bounce_percent / 100.0) as u64));
        // Half of all mail is an outage, whatever is usual.
        least.max(share).min(sent.div_ceil(2).max(fewest(least)))
    }
}

/// No threshold is lower than this.
pub fn fewest(least: u64) -> u64 {
    least.saturating_mul(2).div_ceil(5)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_threshold_goes_by_the_share_of_mail_sent_where_that_is_known() {
        for (failures, usually_sent, sent, expected) in [
            (0, 0, None, 50),
            (300, 0, None, 900),
            (0, 0, Some(100_000), 5000),
            (100, 100_000, Some(100_000), 300),
            (100, 100_000, Some(400_000), 1200),
            (120, 120, Some(120), 60),
            (0, 0, Some(30), 20),
        ] {
            assert_eq!(Usual { failures, sent: usually_sent }.threshold(50, sent, &Alerts::default()), expected);
        }
    }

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
