//! Dates as providers and spreadsheets write them. One without a time zone is in UTC.
//!
//! 01/02/2026 is read only where the order of day and month is known.

use chrono::{DateTime, Datelike, FixedOffset, NaiveDate, NaiveTime, Utc};

use super::whole_number;
use crate::model::{HOUR, Time, clip};

/// No time zone is further ahead of UTC.
const FURTHEST_AHEAD: std::time::Duration = HOUR.saturating_mul(14);

const PLAIN: &[&str] = &[
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d.%m.%Y",
    "%a, %d %B %Y",
    "%d %B %Y",
    "%B %d, %Y",
    "%B %d %Y",
    "%d-%b-%Y",
    "%d-%b-%y",
    "%d.%m.%y",
];
const DAY_FIRST: &[&str] = &["%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y"];
const MONTH_FIRST: &[&str] = &["%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y"];
const TIMES: &[&str] = &["%I:%M:%S %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Date {
    pub time: Time,
    /// The earliest that it can mean, in whichever time zone it was written.
    pub earliest: Time,
}

impl DateOrder {
    /// The order that some of these dates prove, as 25/01/2026 does, and none contradicts.
    pub(super) fn shown_by(dates: &[String]) -> Option<Self> {
        let shows =
            |one, other| dates.iter().any(|date| written(date, one).is_some() && written(date, other).is_none());
        match (shows(DAY_FIRST, MONTH_FIRST), shows(MONTH_FIRST, DAY_FIRST)) {
            (true, false) => Some(Self::DayFirst),
            (false, true) => Some(Self::MonthFirst),
            _ => None,
        }
    }
}

/// The error says what to do about it.
pub fn read(text: &str, order: Option<DateOrder>) -> Result<Date, String> {
    let date = exact(text).map(|time| Date { time, earliest: time }).or_else(|| written(text, PLAIN));
    let date = match (date, order) {
        (Some(date), _) => Some(date),
        (None, Some(DateOrder::DayFirst)) => written(text, DAY_FIRST),
        (None, Some(DateOrder::MonthFirst)) => written(text, MONTH_FIRST),
        (None, None) => match (written(text, DAY_FIRST), written(text, MONTH_FIRST)) {
            (Some(one), Some(other)) if one != other => {
                return Err(format!("{text:?} could be two dates: add --dates day-first or --dates month-first"));
            }
            (one, other) => one.or(other),
        },
    };
    date.ok_or_else(|| format!("{:?} is not a date: write it as 2026-01-15T08:00:00Z", clip(text, 100)))
}

/// RFC 3339, or Unix time in seconds or milliseconds.
fn exact(text: &str) -> Option<Time> {
    match whole_number(text).parse::<u64>() {
        Ok(seconds @ 100_000_000..10_000_000_000) => Some(Time::from_millis(seconds * 1000)),
        Ok(millis @ 1_000_000_000_000..10_000_000_000_000) => Some(Time::from_millis(millis)),
        _ => DateTime::parse_from_rfc3339(text).ok().map(|time| time.to_utc().into()),
    }
}

fn written(text: &str, forms: &[&str]) -> Option<Date> {
    let in_form = |form| NaiveDate::parse_and_remainder(text, form).ok().filter(|(day, _)| day.year() >= 1970);
    let (day, rest) = forms.iter().copied().find_map(in_form)?;
    let rest = rest.trim_start_matches([' ', ',', 'T', 't']);
    let time = TIMES.iter().find_map(|form| NaiveTime::parse_and_remainder(rest, form).ok());
    let (time, zone) = time.unwrap_or((NaiveTime::MIN, rest));
    let (local, zone) = (day.and_time(time), zone.trim().to_ascii_uppercase());
    if zone.is_empty() {
        let time = Time::from(local.and_utc());
        return Some(Date { time, earliest: time - FURTHEST_AHEAD });
    }
    let offset = match ["UTC", "GMT", "Z"].into_iter().find_map(|utc| zone.strip_prefix(utc)).unwrap_or(&zone) {
        "" => FixedOffset::east_opt(0)?,
        hours if hours.len() == 3 => format!("{hours}:00").parse().ok()?,
        offset => offset.parse().ok()?,
    };
    let time = local.and_local_timezone(offset).single()?.with_timezone(&Utc).into();
    Some(Date { time, earliest: time })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn time(text: &str, order: Option<DateOrder>) -> String {
        read(text, order).map_or_else(|cause| cause, |date| date.time.to_string())
    }

    #[test]
    fn one_moment_in_many_spellings() {
        for text in [
            "1768507200",
            "1768507200000",
            "2026-01-15T15:00:00-05:00",
            "2026-01-15 20:00:00",
            "2026-01-15 21:00:00.000123 +0100 CET",
            "2026-01-15 22:00:00+02",
            "Thu, 15 Jan 2026 20:00:00 UTC",
            "January 15, 2026 8:00 PM",
            "15.01.2026 20:00",
            "15/01/2026 20:00",
            "1/15/26 8:00:00 pm",
        ] {
            assert_eq!(time(text, None), "2026-01-15T20:00:00Z", "{text}");
        }
    }

    #[test]
    fn the_order_of_day_and_month_is_never_guessed() {
        assert!(time("01/02/2026", None).contains("--dates day-first"));
        assert_eq!(time("01/02/2026", Some(DateOrder::DayFirst)), "2026-02-01T00:00:00Z");
        assert_eq!(time("01/02/2026", Some(DateOrder::MonthFirst)), "2026-01-02T00:00:00Z");
        let shown_by = |dates: [&str; 2]| DateOrder::shown_by(&dates.map(String::from));
        assert_eq!(shown_by(["01/02/2026", "25/02/2026"]), Some(DateOrder::DayFirst));
        assert_eq!(shown_by(["02/25/2026", "25/02/2026"]), None);
    }

    #[test]
    fn other_text_is_no_date() {
        for text in ["46037", "20260115", "1.77E+09", "2026-02-30", "2026-01-15 20:00 CST", "2026-01-15 25:00", "soon"]
        {
            assert!(time(text, None).contains("is not a date"), "{text}");
        }
    }
}
