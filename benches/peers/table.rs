//! The results as Markdown, a row as soon as it is measured. A ratio above 1 is always in our favour.

use std::fmt;
use std::time::Duration;

use bytesize::ByteSize;

#[derive(Clone, Copy)]
pub enum Figure {
    /// With its unit. More is better.
    Rate(f64, &'static str),
    Time(Duration),
    Memory(u64),
}

impl Figure {
    pub fn per_second(count: usize, time: Duration) -> Self {
        Self::Rate(count as f64 / time.as_secs_f64(), "/s")
    }

    /// More is better, whatever the kind.
    fn merit(self) -> f64 {
        match self {
            Self::Rate(rate, _) => rate,
            Self::Time(time) => time.as_secs_f64().recip(),
            Self::Memory(bytes) => (bytes as f64).recip(),
        }
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Rate(rate @ ..100.0, unit) => write!(f, "{rate:.1}{unit}"),
            Self::Rate(rate, unit) => write!(f, "{}{unit}", grouped(rate.round() as u64)),
            Self::Time(time) if time.as_secs() == 0 => write!(f, "{:.1} ms", time.as_secs_f64() * 1e3),
            Self::Time(time) => write!(f, "{:.2} s", time.as_secs_f64()),
            Self::Memory(bytes) => write!(f, "{}", ByteSize(bytes).display().si()),
        }
    }
}

/// As in 1,000,000.
pub fn grouped(number: u64) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", grouped(number / 1000), number % 1000) }
}

/// What a figure is compared with, or why it could not be measured.
#[derive(Clone)]
pub struct Rival {
    pub name: &'static str,
    pub figure: Result<Figure, String>,
}

impl Rival {
    /// Another figure of our own.
    pub fn ours(name: &'static str, figure: Figure) -> Self {
        Self { name, figure: Ok(figure) }
    }
}

pub enum Target {
    /// The least ratio to the rival.
    Times(f64),
    /// A figure to reach, whatever the rival does.
    Reach(Figure),
}

#[must_use]
pub struct Row {
    path: String,
    ours: Figure,
    rival: Option<Rival>,
    target: Option<Target>,
    note: String,
}

pub fn print_heading() {
    println!("| Path | bouncebox | Peer | Ratio | Target | Result | Notes |");
    println!("| --- | ---: | --- | ---: | --- | --- | --- |");
}

pub fn print_gap(path: &str, why: &str) {
    println!("| {path} |  |  |  |  |  | {why} |");
}

impl Row {
    pub fn new(path: impl Into<String>, ours: Figure) -> Self {
        Self { path: path.into(), ours, rival: None, target: None, note: String::new() }
    }

    pub fn against(self, rival: Rival) -> Self {
        Self { rival: Some(rival), ..self }
    }

    pub fn target(self, target: Target) -> Self {
        Self { target: Some(target), ..self }
    }

    pub fn note(self, note: impl Into<String>) -> Self {
        Self { note: note.into(), ..self }
    }

    pub fn print(self) {
        let Self { path, ours, rival, target, note } = self;
        let ratio = rival.as_ref().and_then(|rival| Some(ours.merit() / rival.figure.as_ref().ok()?.merit()));
        let rival = rival.map_or_else(String::new, |Rival { name, figure }| {
            format!("{name} {}", figure.map_or_else(|obstacle| obstacle, |figure| figure.to_string()))
        });
        let (target, is_met) = match target {
            Some(Target::Times(least)) => (format!("{least}×"), ratio.map(|ratio| ratio >= least)),
            Some(Target::Reach(bound)) => {
                let side = if matches!(bound, Figure::Rate(..)) { "at least" } else { "under" };
                (format!("{side} {bound}"), Some(ours.merit() >= bound.merit()))
            }
            None => (String::new(), None),
        };
        let result = is_met.map_or("", |is_met| if is_met { "met" } else { "**missed**" });
        let ratio = ratio.map_or_else(String::new, |ratio| format!("{ratio:.2}×"));
        println!("| {path} | {ours} | {rival} | {ratio} | {target} | {result} | {note} |");
    }
}
