//! Dates and times, with the zero and impossible dates that MySQL can store.

use std::fmt::Write;

use crate::model::calendar::{date_of_day, day_number, is_real_date};

pub const SECOND: i64 = 1_000_000;
pub const DAY: i64 = 86_400 * SECOND;
pub const ODD_DATE: &str = "a date is not in the calendar";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment {
    pub year: i64,
    pub month: i64,
    pub day: i64,
    /// Microseconds since midnight.
    pub time: i64,
}

impl Moment {
    /// Reads `2025-03-30`, with an optional `02:30:00` and fraction, and no other form.
    pub fn parse(text: &[u8]) -> Option<Self> {
        const FORM: &[u8] = b"0000-00-00 00:00:00.000000";
        let fits = |(byte, form): (&u8, &u8)| if *form == b'0' { byte.is_ascii_digit() } else { byte == form };
        if !matches!(text.len(), 10 | 19 | 21..=26) || !text.iter().zip(FORM).all(fits) {
            return None;
        }
        let field = |places: std::ops::Range<usize>| {
            places.fold(0, |sum, place| sum * 10 + text.get(place).map_or(0, |digit| i64::from(digit - b'0')))
        };
        let (hour, minute, second) = (field(11..13), field(14..16), field(17..19));
        let time = ((hour * 60 + minute) * 60 + second) * SECOND + field(20..26);
        let moment = Self { year: field(0..4), month: field(5..7), day: field(8..10), time };
        (hour < 24 && minute < 60 && second < 60).then_some(moment)
    }

    pub fn is_real(self) -> bool {
        is_real_date(self.year, self.month, self.day)
    }

    /// `None` for the zero date, of which the server's calendar functions give NULL.
    pub fn day_number(self) -> Result<Option<i64>, &'static str> {
        if self.is_real() {
            Ok(Some(day_number(self.year, self.month, self.day)))
        } else if (self.year, self.month, self.day, self.time) == (0, 0, 0, 0) {
            Ok(None)
        } else {
            Err(ODD_DATE)
        }
    }

    /// For a day in year 1 or later.
    pub fn on_day(number: i64, time: i64) -> Self {
        let (year, month, day) = date_of_day(number);
        Self { year, month, day, time }
    }

    pub fn hour(self) -> i64 {
        self.time / (3600 * SECOND)
    }

    pub fn minute(self) -> i64 {
        self.time / (60 * SECOND) % 60
    }

    pub fn second(self) -> i64 {
        self.time / SECOND % 60
    }

    /// With no digits, the date alone.
    pub fn print(self, digits: Option<u8>) -> String {
        let mut text = format!("{:04}-{:02}-{:02}", self.year, self.month, self.day);
        if let Some(digits) = digits {
            write!(text, " {:02}:{:02}:{:02}.{:06}", self.hour(), self.minute(), self.second(), self.time % SECOND)
                .ok();
            text.truncate(if digits == 0 { 19 } else { 20 + usize::from(digits) });
        }
        text
    }
}
