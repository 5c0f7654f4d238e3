//! Shares out `store.stranger_budget`, the disk for mail that nothing vouches for.
//!
//! The first half goes to whoever comes. The rest is rationed by the day and by sender, so junk cannot fill it and
//! shut everyone else out until retention makes room. Nothing that was accepted is ever dropped to make room.
//! These types are stored, and change only as `model` describes.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::model::{TextHash, Time};

/// A day's ration is this part of what is left.
const PARTS_OF_WHAT_IS_LEFT: u64 = 16;
/// One sender's share is this part of a day's ration.
const PARTS_OF_A_DAY: u64 = 4;
/// Fits an ordinary report, however small the shares have become.
const ORDINARY_MESSAGE: u64 = 64 << 10;

/// What was taken of one day's ration.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Ration {
    day: u32,
    /// By one byte of a digest of the sender, which keeps the record small however many there are.
    taken: BTreeMap<u8, u64>,
}

/// The addresses that count as one stranger. One IPv6 host commonly owns a whole /64.
pub fn stranger_at(host: IpAddr) -> IpNet {
    IpNet::new_assert(host, if host.is_ipv4() { 32 } else { 64 }).trunc()
}

/// Whether `cost` more, on top of `used`, reaches into the rationed half.
pub fn is_rationed(cost: u64, used: u64, budget: u64) -> bool {
    used + cost > budget / 2
}

impl Ration {
    /// False if there is no room for `sender` today. `left` is what is free of the whole budget.
    pub fn take(&mut self, cost: u64, sender: IpAddr, left: u64, now: Time) -> bool {
        if self.day != now.day() {
            *self = Self { day: now.day(), ..Self::default() };
        }
        let by_all: u64 = self.taken.values().sum();
        let ration = (left + by_all) / PARTS_OF_WHAT_IS_LEFT;
        let share = ration / PARTS_OF_A_DAY;
        let by_sender = self.taken.entry(TextHash::of(&stranger_at(sender).to_string()).0 as u8).or_default();
        let fits = by_all < ration && *by_sender < share && cost <= share.max(ORDINARY_MESSAGE).min(left);
        *by_sender += if fits { cost } else { 0 };
        fits
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn daily_junk_never_shuts_out_another_sender() {
        let (junk, honest) = ("2001:db8::1".parse().unwrap(), "192.0.2.7".parse().unwrap());
        let (mut ration, mut left) = (Ration::default(), 512_u64 << 20);
        for now in (0..90).map(Time::start_of_day) {
            assert!(!ration.take(50 << 20, junk, left, now));
            while ration.take(60_000, junk, left, now) {
                left -= 60_000;
            }
            assert!(!ration.take(9000, "2001:db8::2".parse().unwrap(), left, now));
            for _ in 0..50 {
                assert!(ration.take(9000, honest, left, now));
                left -= 9000;
            }
        }
    }

    #[test]
    fn many_senders_take_no_more_than_a_days_ration() {
        let (mut ration, mut left) = (Ration::default(), 16_000_000);
        for sender in (0..5000_u32).map(|n| IpAddr::from(n.to_be_bytes())) {
            left -= if ration.take(10_000, sender, left, Time::default()) { 10_000 } else { 0 };
        }
        assert_eq!(left, 15_000_000);
    }
}
