//! Decides what is worth an alert, and when. A function of the log, the settings and the time.
//!
//! A new problem is reported as soon as `alerts.interval` has passed since the last digest. While it lasts, reminders
//! follow at growing intervals, up to `alerts.reminder`.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::config::Alerts;
use crate::model::{
    Alert, Class, DAY, Domain, Effect, Entry, Finding, MailCounts, Outside, Reason, Time, Topic, Why, provider_of,
};

const LONGEST_DIGEST: usize = 10;
const MOST_PROVIDERS: usize = 500;
/// Blocks that are scattered over many providers raise an alert at this many times the count for one.
const SCATTERED: u64 = 2;
/// A rate on less than these may be chance.
const FEWEST_SENT: i64 = 100;
const FEWEST_HARD_BOUNCES: i64 = 10;
const FEWEST_COMPLAINTS: i64 = 3;
/// The weight of the last window in what is usual.
const LEARNING_RATE: f64 = 1.0 / 36.0;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct AlertState {
    /// The id of the last event that was looked at.
    pub after: u64,
    pub last_digest_at: Option<Time>,
    open_alerts: Vec<OpenAlert>,
    scattered_blocks: Window,
    /// By topic and provider.
    windows: BTreeMap<String, Window>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct OpenAlert {
    unsent: Alert,
    since: Time,
    sent_at: Option<Time>,
}

impl OpenAlert {
    /// The time from one reminder to the next: half as long as the problem has lasted.
    fn pause(&self, settings: &Alerts) -> Duration {
        let age = self.sent_at.unwrap_or_default().since(self.since);
        if self.unsent.topic.is_a_rate() {
            DAY
        } else if self.unsent.topic.is_a_state() {
            settings.reminder
        } else {
            (age / 2).max(settings.interval).min(settings.reminder)
        }
    }

    fn is_due(&self, settings: &Alerts, now: Time) -> bool {
        self.unsent.count > 0 && self.sent_at.is_none_or(|sent_at| has_passed(self.pause(settings), sent_at, now))
    }

    fn is_over(&self, settings: &Alerts, now: Time) -> bool {
        let quiet = self.pause(settings).saturating_mul(2);
        self.unsent.count == 0 && self.sent_at.is_none_or(|sent_at| has_passed(quiet, sent_at, now))
    }
}

/// The clock may have moved either way, so that a clock which was once far ahead does not silence alerts until that time.
fn has_passed(span: Duration, then: Time, now: Time) -> bool {
    now.distance(then) >= span
}

/// The reports of one kind in the window that the first of them opened.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Window {
    since: Time,
    count: u64,
    /// A moving average of the earlier windows.
    usual: f64,
    unsent: Option<Alert>,
}

impl Window {
    fn move_to(&mut self, at: Time, window: Duration) {
        if has_passed(window, self.since, at) {
            let windows = at.since(self.since).div_duration_f64(window).max(1.0);
            let usual = self.usual + (self.count as f64 - self.usual) * LEARNING_RATE;
            *self = Self { since: at, usual: usual * (1.0 - LEARNING_RATE).powf(windows - 1.0), ..Self::default() };
        }
    }

    /// Adds one report. Once the window has `least`, returns those that were not returned before.
    fn add(&mut self, one: Alert, least: u64) -> Option<Alert> {
        self.count += 1;
        self.unsent.get_or_insert_with(|| one.emptied()).add(one);
        self.unsent.take_if(|_| self.count >= least)
    }
}

impl AlertState {
    pub fn starting_after(after: u64) -> Self {
        Self { after, ..Self::default() }
    }

    /// To be called with each entry of the log, in order.
    pub fn see(&mut self, entry: &Entry, settings: &Alerts) {
        self.after = entry.id;
        for (id, effect) in entry.numbered_effects() {
            let alert = match effect {
                Effect::IncidentStarted(incident) | Effect::IncidentEnded(incident) => {
                    let (provider, count) = (incident.provider.clone(), incident.count.max(1));
                    let alert =
                        Alert { provider, count, incident: Some(incident.clone()), ..Alert::new(Topic::Incidents) };
                    Some(alert).filter(|_| !incident.replayed)
                }
                _ => self.see_report(entry, id, effect, settings),
            };
            if let Some(alert) = alert {
                self.open_alert(&alert, entry.logged_at, settings).unsent.add(alert);
            }
        }
    }

    fn see_report(&mut self, entry: &Entry, id: u64, effect: &Effect, settings: &Alerts) -> Option<Alert> {
        let is_news = |finding: &&Finding| {
            !finding.replayed
                && finding.outside != Some(Outside::Repeated)
                && !entry.effects.contains(&Effect::Reclassified)
        };
        let (finding, at) = (entry.finding.as_ref().filter(is_news)?, entry.logged_at);
        let one = |topic, provider| {
            let reasons = [(finding.verdict.reason, 1)].into();
            Alert { provider, reasons, examples: vec![id], ..Alert::new(topic) }
        };
        let provider = || provider_of(entry.address.as_ref()?, finding);
        match effect {
            // A stranger wrote it, so nothing of it is passed on.
            Effect::Held => Some(Alert::new(Topic::HeldReports)),
            // Every sender has these.
            Effect::DeadLetter { why: Why::NotRetryable | Why::AddressSuppressed, .. } => None,
            Effect::DeadLetter { .. } => Some(one(Topic::DeadLetters, None)),
            Effect::Reported if finding.verdict.class == Class::Block && finding.verdict.is_against_sender() => {
                self.see_block(one(Topic::Blocks, provider()), at, settings)
            }
            Effect::Reported if is_deferral(finding) => {
                let one = one(Topic::Deferrals, Some(provider()?));
                let window = self.window_of(&one, at, settings.window);
                window.add(one, settings.deferrals.get().max((window.usual * f64::from(settings.surge_factor)) as u64))
            }
            _ => None,
        }
    }

    /// A listing on a blocklist can show as one block at each of many providers.
    fn see_block(&mut self, one: Alert, at: Time, settings: &Alerts) -> Option<Alert> {
        let window = self.window_of(&one, at, settings.window);
        let is_first = window.count == 0;
        window.add(one.clone(), settings.blocks.get()).or_else(|| {
            self.scattered_blocks.move_to(at, settings.window);
            let least = settings.blocks.get().saturating_mul(SCATTERED);
            is_first.then(|| self.scattered_blocks.add(Alert { provider: None, ..one }, least))?
        })
    }

    /// `troubles` are all that hold now, of the topics that are about how things stand.
    pub fn see_states(&mut self, troubles: impl IntoIterator<Item = Alert>, now: Time, settings: &Alerts) {
        for open_alert in self.open_alerts.iter_mut().filter(|open_alert| open_alert.unsent.topic.is_a_state()) {
            open_alert.unsent.count = 0;
        }
        for trouble in troubles {
            let open_alert = self.open_alert(&trouble, now, settings);
            open_alert.unsent = trouble;
            // Between its reminders it is left out of other digests.
            open_alert.unsent.count *= u64::from(open_alert.is_due(settings, now));
        }
    }

    pub fn is_due(&self, settings: &Alerts, now: Time) -> bool {
        self.last_digest_at.is_none_or(|last| has_passed(settings.interval, last, now))
            && self.open_alerts.iter().any(|open_alert| open_alert.is_due(settings, now))
    }

    /// All that is unsent, the most urgent first. What does not fit waits for the next digest.
    pub fn take_digest(&mut self, settings: &Alerts, now: Time) -> Vec<Alert> {
        self.last_digest_at = Some(now);
        self.open_alerts.sort_by_key(|open_alert| (!open_alert.is_due(settings, now), open_alert.unsent.topic));
        let unsent = self.open_alerts.iter_mut().filter(|open_alert| open_alert.unsent.count > 0);
        let send = |OpenAlert { unsent, sent_at, .. }: &mut OpenAlert| {
            *sent_at = Some(now);
            std::mem::replace(unsent, unsent.emptied())
        };
        unsent.take(LONGEST_DIGEST).map(send).collect()
    }

    fn open_alert(&mut self, like: &Alert, at: Time, settings: &Alerts) -> &mut OpenAlert {
        self.open_alerts.retain(|open_alert| !open_alert.is_over(settings, at));
        let index =
            self.open_alerts.iter().position(|known| known.unsent.is_about_the_same(like)).unwrap_or_else(|| {
                self.open_alerts.push(OpenAlert { unsent: like.emptied(), since: at, sent_at: None });
                self.open_alerts.len() - 1
            });
        &mut self.open_alerts[index]
    }

    fn window_of(&mut self, Alert { topic, provider, .. }: &Alert, at: Time, length: Duration) -> &mut Window {
        if self.windows.len() >= MOST_PROVIDERS {
            let mut windows: Vec<_> = std::mem::take(&mut self.windows).into_iter().collect();
            windows.iter_mut().for_each(|(_, window)| window.move_to(at, length));
            windows.sort_by(|(_, a), (_, b)| (b.count as f64 + b.usual).total_cmp(&(a.count as f64 + a.usual)));
            self.windows = windows.into_iter().take(MOST_PROVIDERS / 2).collect();
        }
        let key = format!("{topic} {}", provider.as_ref().map_or("", Domain::as_str));
        let window = self.windows.entry(key).or_default();
        window.move_to(at, length);
        window
    }
}

/// `day` and `week` are the mail of the last day and the last seven. Complaints come days after a mailing.
pub fn high_rates(day: MailCounts, week: MailCounts, settings: &Alerts) -> impl Iterator<Item = Alert> {
    let rates = [
        (Topic::BounceRate, day.hard, day.sent, FEWEST_HARD_BOUNCES, settings.hard_bounce_percent),
        (Topic::ComplaintRate, week.complaint, week.sent, FEWEST_COMPLAINTS, settings.complaint_percent),
    ];
    rates.into_iter().filter_map(|(topic, count, sent, fewest, percent)| {
        let is_high = sent >= FEWEST_SENT && count >= fewest && count as f64 * 100.0 > percent * sent as f64;
        is_high.then(|| Alert { count: count.unsigned_abs(), sent: Some(sent.unsigned_abs()), ..Alert::new(topic) })
    })
}

/// Whether a provider put the sender off. Greylisting and full mailboxes are routine.
fn is_deferral(Finding { verdict, .. }: &Finding) -> bool {
    let was_put_off = verdict.reason == Reason::TemporaryFailure && verdict.remote_server.is_some();
    matches!(verdict.class, Class::Soft | Class::Delayed) && (verdict.is_against_sender() || was_put_off)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{HOUR, MINUTE, Reason};
    use crate::policy::tests::finding;

    /// A sender's time, second by second, under the default settings.
    #[derive(Default)]
    struct Timeline {
        state: AlertState,
        second: i64,
        disk: Option<Topic>,
        told: Vec<(i64, Alert)>,
    }

    impl Timeline {
        fn report(&mut self, reason: Reason, domain: &str, effect: Effect) {
            let (address, finding) = (format!("a@{domain}").parse().ok(), Some(finding(reason)));
            let entry = Entry { address, finding, effects: vec![effect], ..Entry::new(Time::from_unix(self.second)) };
            self.state.see(&entry, &Alerts::default());
        }

        fn dead_letter(&mut self) {
            self.report(Reason::Expired, "example.org", Effect::DeadLetter { attempt: 3, why: Why::AttemptsUsedUp });
        }

        fn pass(&mut self, span: Duration, mut each_second: impl FnMut(&mut Self)) {
            for _ in 0..span.as_secs() {
                each_second(self);
                let (settings, now) = (&Alerts::default(), Time::from_unix(self.second));
                self.state.see_states(self.disk.map(Alert::new), now, settings);
                if self.state.is_due(settings, now) {
                    self.told.extend(self.state.take_digest(settings, now).into_iter().map(|one| (self.second, one)));
                }
                self.second += 1;
            }
        }

        fn times(&self, topic: Topic) -> Vec<i64> {
            self.told.iter().filter(|(_, alert)| alert.topic == topic).map(|(second, _)| *second).collect()
        }
    }

    #[test]
    fn reminders_thin_out_and_count_everything_and_news_does_not_wait_for_them() {
        let mut time = Timeline::default();
        time.pass(HOUR * 6, Timeline::dead_letter);
        assert_eq!(time.times(Topic::DeadLetters)[..6], [0, 45, 90, 135, 203, 305]);
        assert_eq!(time.told.len(), 17);
        time.report(Reason::Spam, "example.org", Effect::Held);
        time.pass(HOUR * 3, |_| {});
        assert_eq!(time.times(Topic::HeldReports), [6 * 3600]);
        assert_eq!(time.told.iter().map(|(_, alert)| alert.count).sum::<u64>(), 6 * 3600 + 1);
        time.dead_letter();
        time.pass(MINUTE, Timeline::dead_letter);
        assert!(time.times(Topic::DeadLetters).ends_with(&[9 * 3600, 9 * 3600 + 45]));
    }

    #[test]
    fn scattered_blocks_are_no_run() {
        let mut time = Timeline::default();
        for pause in [MINUTE * 3; 20].into_iter().chain([MINUTE; 5]) {
            time.report(Reason::Spam, "example.org", Effect::Reported);
            time.pass(pause, |_| {});
        }
        assert_eq!(time.times(Topic::Blocks), [64 * 60]);
    }

    #[test]
    fn a_providers_usual_deferrals_are_no_surge_even_among_thousands_of_others() {
        let mut time = Timeline::default();
        let usual = |time: &mut Timeline| {
            let domain = if time.second % 6 == 0 { "big.example".into() } else { format!("d{}.example", time.second) };
            time.report(Reason::RateLimited, &domain, Effect::Reported);
        };
        time.pass(HOUR * 4, usual);
        time.told.clear();
        time.pass(HOUR * 2, usual);
        assert_eq!(time.told, []);
        time.pass(MINUTE * 5, |time| time.report(Reason::RateLimited, "big.example", Effect::Reported));
        assert_eq!(time.told[0].1.provider, "big.example".parse().ok());
        assert!(time.state.windows.len() <= MOST_PROVIDERS);
    }

    #[test]
    fn a_low_disk_is_told_hourly_and_a_full_one_at_once() {
        let mut time = Timeline { disk: Some(Topic::DiskLow), ..Timeline::default() };
        time.pass(MINUTE * 90, Timeline::dead_letter);
        time.disk = Some(Topic::DiskFull);
        time.pass(MINUTE, |_| {});
        time.disk = None;
        time.pass(HOUR * 2, |_| {});
        assert_eq!([time.times(Topic::DiskLow), time.times(Topic::DiskFull)], [vec![0, 3600], vec![5400]]);
    }
}
