//! Dates and times, as seconds since 1970.

use std::f64::consts::TAU;

use serde::{Deserialize, Serialize};

use crate::Scaling;

const DAY: f64 = 86_400.0;
/// A year and a week, and for dates with times, a day.
const CYCLES: [f64; 3] = [365.2425 * DAY, 7.0 * DAY, DAY];
const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];

/// How a column of dates becomes inputs: the scaled time, and a sine and a cosine for each cycle.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(super) struct Dates {
    /// The order of dates that end in their year. Without it, those in digits alone are refused.
    pub(super) day_first: Option<bool>,
    scaling: Scaling,
    has_times: bool,
    pub(super) has_gaps: bool,
}

impl Dates {
    pub(super) fn new(day_first: Option<bool>) -> Self {
        Self { day_first, scaling: Scaling::dividing_by(1.0), has_times: false, has_gaps: false }
    }

    pub(super) fn fit(&mut self, seconds: &[f64], rows: usize) {
        self.scaling = Scaling::fit(seconds.iter().map(|&time| [time])).pop().unwrap_or(self.scaling);
        self.has_times = seconds.iter().any(|time| time % DAY != 0.0);
        self.has_gaps = seconds.len() < rows;
    }

    fn cycles(&self) -> &[f64] {
        &CYCLES[..2 + usize::from(self.has_times)]
    }

    pub(super) fn width(&self) -> usize {
        1 + 2 * self.cycles().len() + usize::from(self.has_gaps)
    }

    pub(super) fn encode(&self, seconds: Option<f64>, values: &mut Vec<f64>) {
        values.push(seconds.map_or(0.0, |time| self.scaling.apply(time).into()));
        for cycle in self.cycles() {
            let angle = seconds.map(|time| time.rem_euclid(*cycle) / cycle * TAU);
            values.extend(angle.map_or([0.0; 2], |angle| [angle.sin(), angle.cos()]));
        }
        values.extend(self.has_gaps.then_some(f64::from(seconds.is_none())));
    }

    pub(super) fn describe(&self) -> String {
        let order = match self.day_first {
            Some(true) => " with the day first",
            Some(false) => " with the month first",
            None => "",
        };
        let cycles = if self.has_times { "year, week and day" } else { "year and week" };
        format!("dates{order}, as a time and a place in the {cycles}")
    }
}

/// Whether it is a date in any order.
pub(super) fn is_date(cell: &str) -> bool {
    [true, false].into_iter().any(|day_first| parse(cell, Some(day_first)).is_some())
}

/// Reads `2024-03-01`, `1 Mar 2024`, `March 1, 2024` or, in a known order, `1/3/2024`. Each may have a time behind it.
pub(super) fn parse(cell: &str, day_first: Option<bool>) -> Option<f64> {
    let before_time = cell.find(':').map(|colon| cell[..colon].trim_end_matches(|c: char| c.is_ascii_digit()));
    let date = before_time.map_or(Some(cell), |date| date.strip_suffix([' ', 'T']))?;
    let time = before_time.map_or(Some(0.0), |date| seconds_of_day(&cell[date.len()..]))?;
    let days = in_digits(date, day_first).or_else(|| with_month_name(date))?;
    Some(days as f64 * DAY + time)
}

fn with_month_name(date: &str) -> Option<i64> {
    let parts: Vec<_> = date.split([' ', '-', ',']).filter(|part| !part.is_empty()).take(4).collect();
    let [first, second, year] = parts[..] else { return None };
    let month = |name: &str| {
        let is_named = |month: &&str| month.eq_ignore_ascii_case(name) || month[..3].eq_ignore_ascii_case(name);
        MONTHS.iter().position(is_named).map(|index| index as i64 + 1)
    };
    let (month, day) = month(first).zip(digits(second, 2)).or_else(|| month(second).zip(digits(first, 2)))?;
    days_since_1970(full_year(year)?, month, day)
}

fn in_digits(date: &str, day_first: Option<bool>) -> Option<i64> {
    let mark = date.chars().find(|c| ['-', '/', '.'].contains(c))?;
    let mut parts = date.split(mark);
    let [first, second, third] = [parts.next()?, parts.next()?, parts.next()?];
    let [year, month, day] = match (first.len(), day_first) {
        _ if parts.next().is_some() => return None,
        (4, _) => [first, second, third],
        (_, Some(true)) => [third, second, first],
        (_, Some(false)) => [third, first, second],
        (_, None) => return None,
    };
    // With other marks, three short numbers are more often a version or a code.
    let year = full_year(year).filter(|_| year.len() == 4 || mark == '/')?;
    days_since_1970(year, digits(month, 2)?, digits(day, 2)?)
}

/// Two digits are read as `strptime` reads them.
fn full_year(text: &str) -> Option<i64> {
    match (text.len(), digits(text, 4)?) {
        (4, year) => Some(year),
        (2, year) => Some(year + if year < 69 { 2000 } else { 1900 }),
        _ => None,
    }
}

fn digits(text: &str, most: usize) -> Option<i64> {
    text.parse().ok().filter(|_| text.len() <= most && text.bytes().all(|byte| byte.is_ascii_digit()))
}

fn days_since_1970(year: i64, month: i64, day: i64) -> Option<i64> {
    let leap_days = |year: i64| year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
    let february = 28 + leap_days(year) - leap_days(year - 1);
    let lengths = [31, february, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
    let (length, earlier) = lengths.get(..month as usize)?.split_last()?;
    let before_year = 365 * (year - 1970) + leap_days(year - 1) - leap_days(1969);
    (1..=*length).contains(&day).then(|| before_year + earlier.iter().sum::<i64>() + day - 1)
}

/// `14:30`, `14:30:05.25`, `2:30 PM`, or one of them in a zone such as `Z` or `+01:00`.
fn seconds_of_day(time: &str) -> Option<f64> {
    let end = time.find(|c: char| !c.is_ascii_digit() && c != ':' && c != '.').unwrap_or(time.len());
    let mut parts = time[..end].splitn(3, ':');
    let hour = digits(parts.next()?, 2).filter(|&hour| hour <= 24)?;
    let minute = digits(parts.next()?, 2).filter(|&minute| minute < 60)?;
    let second = parts.next().map_or(Ok(0.0), str::parse::<f64>).ok().filter(|&second| second < 61.0)?;
    let minutes = match time[end..].trim_start() {
        "" | "Z" | "UTC" => 60 * hour,
        "AM" | "am" if hour <= 12 => 60 * (hour % 12),
        "PM" | "pm" if hour <= 12 => 60 * (hour % 12 + 12),
        zone => 60 * hour - offset_minutes(zone)?,
    };
    Some(60.0 * (minutes + minute) as f64 + second)
}

fn offset_minutes(zone: &str) -> Option<i64> {
    let size = zone.strip_prefix(['+', '-'])?.replace(':', "");
    let minutes = match (size.len(), digits(&size, 4)?) {
        (2, hours) => 60 * hours,
        (4, both) => 60 * (both / 100) + both % 100,
        _ => return None,
    };
    Some(if zone.starts_with('-') { -minutes } else { minutes })
}
