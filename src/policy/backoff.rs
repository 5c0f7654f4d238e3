//! How long to wait after a failed attempt.

use std::time::Duration;

use crate::config::Backoff;

/// `min(cap, base * factor^(attempt-1))`, plus `chance` (0 to 1) of the jitter.
pub fn delay(backoff: Backoff, failed_attempt: u32, chance: f64) -> Duration {
    let grown = backoff.base.as_secs_f64() * backoff.factor.powf(f64::from(failed_attempt.saturating_sub(1)));
    let seconds = grown.min(backoff.cap.as_secs_f64()) * (1.0 + backoff.jitter * chance);
    Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{HOUR, MINUTE};

    #[test]
    fn the_delay_grows_to_the_cap_and_jitter_comes_on_top() {
        let backoff = Backoff { base: MINUTE, factor: 3.0, cap: HOUR, jitter: 0.2, max_attempts: 5 };
        let seconds = |attempt, chance| delay(backoff, attempt, chance).as_secs();
        assert_eq!([1, 2, 3, 4, 5, u32::MAX].map(|attempt| seconds(attempt, 0.0)), [60, 180, 540, 1620, 3600, 3600]);
        assert_eq!([seconds(1, 0.5), seconds(1, 1.0), seconds(9, 1.0)], [66, 72, 4320]);
    }
}
