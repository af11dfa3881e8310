//! The proleptic Gregorian calendar. Days are numbered as MySQL's `TO_DAYS` does, whose year 0 has no leap day.

/// The number of 1970-01-01.
pub const UNIX_EPOCH_DAY: i64 = 719_528;

pub fn days_in_month(year: i64, month: i64) -> i64 {
    match month {
        2 => 28 + i64::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0) && year != 0),
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}

pub fn is_real_date(year: i64, month: i64, day: i64) -> bool {
    year > 0 && (1..=12).contains(&month) && (1..=days_in_month(year, month)).contains(&day)
}

/// The number of the last day before this year.
pub fn days_before(year: i64) -> i64 {
    year * 365 + (year - 1) / 4 - (year - 1) / 100 + (year - 1) / 400
}

pub fn day_number(year: i64, month: i64, day: i64) -> i64 {
    days_before(year) + (1..month).map(|month| days_in_month(year, month)).sum::<i64>() + day
}

/// The year, month and day of a number in year 1 or later.
pub fn date_of_day(number: i64) -> (i64, i64, i64) {
    // Years are counted from March here, so that a leap day comes last.
    let quarter_days = 4 * (number - 60) + 3;
    let (centuries, day_of_century) = (quarter_days / 146_097, quarter_days % 146_097 / 4);
    let (years, day_of_year) = ((4 * day_of_century + 3) / 1461, (4 * day_of_century + 3) % 1461 / 4);
    let months = (5 * day_of_year + 2) / 153;
    (100 * centuries + years + i64::from(months >= 10), (months + 2) % 12 + 1, day_of_year - (153 * months + 2) / 5 + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_day_has_a_real_date_that_leads_back_to_it() {
        assert_eq!(date_of_day(UNIX_EPOCH_DAY), (1970, 1, 1));
        for number in (days_before(1) + 1..=days_before(10_000)).step_by(3) {
            let (year, month, day) = date_of_day(number);
            assert!(is_real_date(year, month, day) && day_number(year, month, day) == number, "{number}");
        }
    }
}
