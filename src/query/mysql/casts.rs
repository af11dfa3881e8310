//! CAST. Where the server would wrap a number, cut it off or guess at a text, the value fails.

use super::decimal::{Decimal, Rounding};
use super::moment::Moment;
use super::types::{Charset, Class, Exact, Kind, Outcome, Rules, Term, Text, Value};
use super::{Needs, strings};
use crate::model::Result;
use crate::query::refused;

pub fn call(name: &str, arguments: &[Term], needs: &mut Needs) -> Result<Option<Term>> {
    Ok(Some(match (name, arguments) {
        ("CAST AS CHAR", [term]) => {
            let (term, text) = strings::as_text(name, term, needs)?;
            let (charset, rules) = (Charset::Utf8mb4, Rules::Session);
            let text = Text { charset, repertoire: charset, rules, is_firm: true, ..text };
            Term::strict(Kind::Text(text), [&term], |[value], _| Ok(value))
        }
        ("CAST AS SIGNED", [term]) => to_number(name, term, Exact::new(Class::Signed, 19, 0))?,
        ("CAST AS UNSIGNED", [term]) => to_number(name, term, Exact::new(Class::Unsigned, 20, 0))?,
        ("CAST AS DECIMAL", [term, precision, scale]) => {
            let precision = precision.whole_literal(name, 1..=65)?;
            let scale = scale.whole_literal(name, 0..=precision.min(30))?;
            let [whole, scale] = [precision - scale, scale].map(|digits| u32::try_from(digits).unwrap_or(0));
            to_number(name, term, Exact::new(Class::Decimal, whole, scale))?
        }
        ("CAST AS DATE" | "DATE", [term]) => to_moment(name, term, None)?,
        ("CAST AS DATETIME", [term, digits]) => {
            let digits = u8::try_from(digits.whole_literal(name, 0..=6)?).unwrap_or(0);
            if matches!(term.kind, Kind::DateTime { digits: had } if had > digits) {
                return Err(refused("CAST AS DATETIME to fewer digits", "Keep the digits, or use DATE_FORMAT"));
            }
            to_moment(name, term, Some(digits))?
        }
        _ => return Ok(None),
    }))
}

fn to_number(name: &str, term: &Term, kind: Exact) -> Result<Term> {
    // The server casts an ENUM's position, not its label.
    if term.may_be_label || !matches!(term.kind, Kind::Exact(_) | Kind::Code { .. } | Kind::Text(_) | Kind::Null) {
        return Err(term.misfit(name));
    }
    Ok(Term::strict(Kind::Exact(kind), [term], move |[value], _| {
        let number = match &value {
            Value::Text(text) => {
                let number = Decimal::parse(text).ok_or("a text that is cast to a number is not one")?;
                if kind.class == Class::Decimal { number } else { number.rounded(0, Rounding::TowardZero) }
            }
            _ => value.exact()?.clone(),
        };
        let shown = Some(number.shown(kind.scale)).filter(|shown| shown.has_at_most(kind.whole + kind.scale));
        kind.checked(shown.ok_or("a number is out of range")?)
    }))
}

fn to_moment(name: &str, term: &Term, digits: Option<u8>) -> Result<Term> {
    if !matches!(term.kind, Kind::Date | Kind::DateTime { .. } | Kind::Text(_) | Kind::Null) {
        return Err(term.misfit(name));
    }
    let convert = move |value: &Value| -> Outcome {
        let moment = match value {
            Value::Text(text) => Moment::parse(text.as_bytes())
                .filter(|it| it.is_real() && it.time % 10_i64.pow(6 - u32::from(digits.unwrap_or(6))) == 0)
                .ok_or("a text that is cast to a date is not one")?,
            _ => value.moment()?,
        };
        Ok(Value::Moment(Moment { time: digits.map_or(0, |_| moment.time), ..moment }))
    };
    if let Some(Err(_)) = term.constant.as_ref().map(convert) {
        return Err(refused(format_args!("{name} of such a string"), "Write it like '2025-03-30 02:30:00'"));
    }
    let kind = digits.map_or(Kind::Date, |digits| Kind::DateTime { digits });
    Ok(Term::strict(kind, [term], move |[value], _| convert(&value)))
}
