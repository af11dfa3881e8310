//! Dates and times as seconds.

use crate::model::calendar::{UNIX_EPOCH_DAY, date_of_day, day_number, days_in_month};

const SECONDS_PER_DAY: i64 = 86_400;

/// A date and time in canonical form, taken apart. MySQL also stores dates that no calendar has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment<'a> {
    year: i64,
    month: i64,
    day: i64,
    second_of_day: i64,
    /// The digits after the point.
    pub fraction: &'a str,
}

impl<'a> Moment<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let fields = whole.split(['-', ' ', ':']).map(|field| field.parse::<u16>().ok().map(i64::from));
        let (year, month, day, second_of_day) = match fields.collect::<Option<Vec<_>>>()?[..] {
            [year, month, day] => (year, month, day, 0),
            [year, month, day, hour, minute, second] => (year, month, day, hour * 3600 + minute * 60 + second),
            _ => return None,
        };
        let moment = Self { year, month, day, second_of_day, fraction };
        (month <= 12 && fraction.bytes().all(|byte| byte.is_ascii_digit())).then_some(moment)
    }

    pub fn has_zero_part(self) -> bool {
        self.year == 0 || self.month == 0 || self.day == 0
    }

    /// Like the 31st of February.
    pub fn overruns_month(self) -> bool {
        self.month > 0 && self.day > days_in_month(self.year, self.month)
    }

    /// Whole seconds since 1970. A date that does not exist counts as one near it.
    pub fn seconds(self) -> i64 {
        (day_number(self.year.max(1), self.month, self.day.max(1)) - UNIX_EPOCH_DAY) * SECONDS_PER_DAY
            + self.second_of_day
    }

    /// Spells whole seconds since 1970 as `2025-03-30 02:30:00`.
    pub fn spell(seconds: i64) -> String {
        let (year, month, day) = date_of_day(seconds.div_euclid(SECONDS_PER_DAY) + UNIX_EPOCH_DAY);
        format!("{year:04}-{month:02}-{day:02} {}", spell_clock(seconds.rem_euclid(SECONDS_PER_DAY)))
    }
}

pub fn spell_clock(seconds: i64) -> String {
    format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn seconds_and_dates_convert_both_ways() {
        for (text, seconds) in [
            ("0001-01-01 00:00:00", -62_135_596_800),
            ("1969-12-31 23:59:59", -1),
            ("2000-02-29 00:00:00", 951_782_400),
            ("2038-01-19 03:14:07", i32::MAX.into()),
            ("9999-12-31 23:59:59", 253_402_300_799),
        ] {
            assert_eq!(Moment::parse(text).unwrap().seconds(), seconds);
            assert_eq!(Moment::spell(seconds), text);
        }
    }
}
