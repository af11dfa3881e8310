//! Functions of dates. A TIMESTAMP counts as a DATETIME in UTC.

use super::Needs;
use super::moment::{DAY, Moment, ODD_DATE, SECOND};
use super::types::{Charset, Class, Exact, Kind, Outcome, Term, Text, Value};
use crate::model::Result;
use crate::model::calendar::{days_before, days_in_month};
use crate::query::refused;

const UNIX_EPOCH: i64 = 719_528;
const LAST_YEAR: i64 = 9999;

pub fn call(name: &str, arguments: &[Term], _: &mut Needs) -> Result<Option<Term>> {
    let part = |term, whole, read: fn(Moment) -> i64| {
        let read = move |[date]: [Value; 1], _: &_| Ok(Value::integer(read(date.moment()?)));
        date(name, term).map(|term| Term::strict(Kind::integer(whole), [term], read))
    };
    let calendar = |term, kind, read: fn(Moment, i64) -> Outcome| {
        let read = move |[date]: [Value; 1], _: &_| {
            let moment = date.moment()?;
            moment.day_number()?.map_or(Ok(Value::Null), |number| read(moment, number))
        };
        date(name, term).map(|term| Term::strict(kind, [term], read))
    };
    let term = match (name, arguments) {
        ("YEAR" | "EXTRACT YEAR", [a]) => part(a, 4, |it| it.year),
        ("QUARTER" | "EXTRACT QUARTER", [a]) => part(a, 1, |it| (it.month + 2) / 3),
        ("MONTH" | "EXTRACT MONTH", [a]) => part(a, 2, |it| it.month),
        ("DAY" | "DAYOFMONTH" | "EXTRACT DAY", [a]) => part(a, 2, |it| it.day),
        ("HOUR" | "EXTRACT HOUR", [a]) => part(a, 2, Moment::hour),
        ("MINUTE" | "EXTRACT MINUTE", [a]) => part(a, 2, Moment::minute),
        ("SECOND" | "EXTRACT SECOND", [a]) => part(a, 2, Moment::second),
        ("MICROSECOND" | "EXTRACT MICROSECOND", [a]) => part(a, 6, |it| it.time % SECOND),
        ("TO_DAYS", [a]) => calendar(a, Kind::integer(7), |_, day| Ok(Value::integer(day))),
        ("WEEKDAY", [a]) => calendar(a, Kind::integer(1), |_, day| Ok(Value::integer((day + 5) % 7))),
        ("DAYOFWEEK", [a]) => calendar(a, Kind::integer(1), |_, day| Ok(Value::integer((day + 6) % 7 + 1))),
        ("DAYOFYEAR", [a]) => calendar(a, Kind::integer(3), |it, day| Ok(Value::integer(day - days_before(it.year)))),
        ("LAST_DAY", [a]) => calendar(a, Kind::Date, |it, _| {
            Ok(Value::Moment(Moment { day: days_in_month(it.year, it.month), time: 0, ..it }))
        }),
        ("DATEDIFF", [a, b]) => Ok(Term::strict(Kind::integer(7), [date(name, a)?, date(name, b)?], |[a, b], _| {
            let days = a.moment()?.day_number()?.zip(b.moment()?.day_number()?);
            Ok(days.map_or(Value::Null, |(a, b)| Value::integer(a - b)))
        })),
        ("UNIX_TIMESTAMP", [a]) => Ok(unix_timestamp(date(name, a)?)),
        ("DATE_ADD" | "DATE_SUB", [a, count, unit]) => shift(name, date(name, a)?, count, unit.text_literal(name)?),
        ("DATE_FORMAT", [a, format]) => date_format(date(name, a)?, format.text_literal(name)?),
        _ => return Ok(None),
    };
    term.map(Some)
}

fn date<'a>(function: &str, term: &'a Term) -> Result<&'a Term> {
    if matches!(term.kind, Kind::Date | Kind::DateTime { .. }) { Ok(term) } else { Err(term.misfit(function)) }
}

fn unix_timestamp(term: &Term) -> Term {
    let scale = if let Kind::DateTime { digits } = term.kind { digits.into() } else { 0 };
    let kind = Exact::new(if scale == 0 { Class::Signed } else { Class::Decimal }, 10, scale);
    Term::strict(Kind::Exact(kind), [term], move |[date], _| {
        let moment = date.moment()?;
        let since = (moment.day_number()?.ok_or(ODD_DATE)? - UNIX_EPOCH) * DAY + moment.time;
        if !(1..=i32::MAX.into()).contains(&(since / SECOND)) {
            return Err("UNIX_TIMESTAMP met a date outside 1970 to 2038, on which servers differ");
        }
        let seconds = Value::integer(since).exact()?.over(Value::integer(SECOND).exact()?);
        Ok(seconds.map_or(Value::Null, |seconds| Value::Exact(seconds.shown(scale))))
    })
}

fn shift(name: &str, term: &Term, count: &Term, unit: &str) -> Result<Term> {
    let (months, micros) = match unit {
        "YEAR" => (12, 0),
        "QUARTER" => (3, 0),
        "MONTH" => (1, 0),
        "WEEK" => (0, 7 * DAY),
        "DAY" => (0, DAY),
        "HOUR" => (0, 3600 * SECOND),
        "MINUTE" => (0, 60 * SECOND),
        "SECOND" => (0, SECOND),
        _ => return Err(refused(format_args!("an INTERVAL in {unit}"), "Choose a unit from SECOND to YEAR")),
    };
    let kind =
        if term.kind == Kind::Date && micros % DAY != 0 { Kind::DateTime { digits: 0 } } else { term.kind.clone() };
    let sign = if name == "DATE_SUB" { -1 } else { 1 };
    Ok(Term::strict(kind, [term, count.integer("INTERVAL")?], move |[date, count], _| {
        let (from, count) = (date.moment()?, sign * count.whole()?);
        let Some(day) = from.day_number()? else { return Ok(Value::Null) };
        let to = if months == 0 {
            let instant = count.saturating_mul(micros).saturating_add(day * DAY + from.time);
            let known = days_before(1) + 1..=days_before(LAST_YEAR + 1);
            known.contains(&(instant / DAY)).then(|| Moment::on_day(instant / DAY, instant % DAY))
        } else {
            let period = from.year * 12 + from.month - 1 + count * months;
            let (year, month) = (period / 12, period % 12 + 1);
            let day = from.day.min(days_in_month(year, month));
            (1..=LAST_YEAR).contains(&year).then_some(Moment { year, month, day, ..from })
        };
        to.map(Value::Moment).ok_or("a date would be outside the years 1 to 9999")
    }))
}

fn date_format(term: &Term, format: &str) -> Result<Term> {
    type Read = fn(Moment) -> i64;
    type Piece = Box<dyn Fn(Moment) -> String + Send + Sync>;
    const CLOCK: Read = |it| (it.hour() + 11) % 12 + 1;
    if format.is_empty() {
        return Err(refused("DATE_FORMAT with an empty string", "Write a format"));
    }
    let (mut pieces, mut length): (Vec<Piece>, _) = (Vec::new(), 0);
    let mut characters = format.chars();
    while let Some(character) = characters.next() {
        let code = if character == '%' { characters.next() } else { None };
        let mut number = |width: usize, read: Read| {
            length += width.max(2);
            pieces.push(Box::new(move |moment| format!("{:0width$}", read(moment))));
        };
        match code {
            Some('Y') => number(4, |it| it.year),
            Some('y') => number(2, |it| it.year % 100),
            Some('m') => number(2, |it| it.month),
            Some('c') => number(1, |it| it.month),
            Some('d') => number(2, |it| it.day),
            Some('e') => number(1, |it| it.day),
            Some('H') => number(2, Moment::hour),
            Some('k') => number(1, Moment::hour),
            Some('h' | 'I') => number(2, CLOCK),
            Some('l') => number(1, CLOCK),
            Some('i') => number(2, Moment::minute),
            Some('s' | 'S') => number(2, Moment::second),
            Some('f') => number(6, |it| it.time % SECOND),
            Some('p') => {
                length += 2;
                pieces.push(Box::new(|it| if it.hour() < 12 { "AM" } else { "PM" }.into()));
            }
            Some('T') => {
                length += 8;
                pieces.push(Box::new(|it| it.print(Some(0)).split_off(11)));
            }
            Some('%') | None => {
                length += 1;
                pieces.push(Box::new(move |_| character.into()));
            }
            Some(code) => return Err(refused(format_args!("%{code} in DATE_FORMAT"), "Use the numeric codes")),
        }
    }
    let kind = Kind::Text(Text::loose(length as u64, Charset::smallest_for(format)));
    Ok(Term::strict(kind, [term], move |[date], _| {
        let moment = date.moment()?;
        Ok(Value::Text(pieces.iter().map(|piece| piece(moment)).collect()))
    }))
}
