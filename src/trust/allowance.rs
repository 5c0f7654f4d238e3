//! What one address can cause from outside in a day.
//!
//! Every subscriber holds a signed return path or a DKIM signature for their own address, and so can send any number of
//! reports that have evidence.

use crate::model::{Allowance, Class, Doubt, Evidence, Finding, Outside, Time};

const REPORTS_A_DAY: u32 = 50;
/// Beyond this, the address's mail is charged to the strangers' budget.
const BYTES_A_DAY: u64 = 1 << 20;

impl Allowance {
    /// `stored`, unless it is that of another day.
    pub fn today(stored: Option<Self>, now: Time) -> Self {
        stored.filter(|stored| stored.is_of_today(now)).unwrap_or(Self { day: now.day(), ..Self::default() })
    }

    pub fn is_of_today(&self, now: Time) -> bool {
        self.day == now.day()
    }

    /// Marks a report that repeats a class, and takes the evidence from one that does not fit. Says whether it fits.
    pub fn weigh(&self, finding: &mut Finding) -> bool {
        let class = finding.verdict.class;
        if self.has_seen(class) {
            finding.outside = Some(Outside::Repeated);
        }
        if !self.admits(class) {
            (finding.evidence, finding.doubt) = (Evidence::Unverified, Some(Doubt::PastAllowance));
        }
        self.admits(class)
    }

    fn has_seen(&self, class: Class) -> bool {
        self.classes.contains(&class)
    }

    /// The day's first report of a class always counts, so a run of delay warnings cannot hide a hard bounce.
    fn admits(&self, class: Class) -> bool {
        self.reports < REPORTS_A_DAY || !self.has_seen(class)
    }

    pub fn has_room_for(&self, bytes: u64) -> bool {
        self.bytes + bytes <= BYTES_A_DAY
    }

    pub fn count(&mut self, class: Class, bytes: u64) {
        self.reports += 1;
        self.bytes += if self.has_room_for(bytes) { bytes } else { 0 };
        self.classes.extend((!self.has_seen(class)).then_some(class));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::DAY;

    #[test]
    fn a_flood_uses_up_the_day_but_hides_no_other_class() {
        let now = Time::start_of_day(20_000);
        let mut allowance = Allowance::today(None, now);
        while allowance.admits(Class::Delayed) {
            allowance.count(Class::Delayed, 100_000);
        }
        assert_eq!((allowance.reports, allowance.bytes), (50, 1_000_000));
        assert!(allowance.admits(Class::Hard) && allowance.has_room_for(9000) && !allowance.has_room_for(100_000));
        for other_day in [now + DAY, now - DAY] {
            assert!(Allowance::today(Some(allowance.clone()), other_day).admits(Class::Delayed));
        }
    }
}
