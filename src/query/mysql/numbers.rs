//! Arithmetic and rounding.

use super::Needs;
use super::decimal::{Decimal, QUOTIENT_DIGITS, Rounding};
use super::types::{Class, Exact, Kind, Outcome, Term, Value};
use crate::model::Result;
use crate::query::{invalid, refused};

const MOST_SCALE: u32 = 30;

pub fn literal(digits: &str) -> Result<Term> {
    let too_long = || invalid(format_args!("has the number {digits}, which is out of range. Shorten it"));
    if digits.contains(['e', 'E']) {
        let number = digits.parse().ok().filter(|number: &f64| number.is_finite()).ok_or_else(too_long)?;
        return Ok(Term::literal(Kind::Double, Value::Double(number)));
    }
    let number = Decimal::parse(digits).filter(|it| it.scale() <= MOST_SCALE && it.has_at_most(65));
    let number = number.ok_or_else(too_long)?;
    let class = match number.to_integer().filter(|_| !digits.contains('.')) {
        Some(whole) if i64::try_from(whole).is_ok() => Class::Signed,
        // Servers take it for a negative number in some places.
        Some(whole) if u64::try_from(whole).is_ok() => {
            return Err(refused(format_args!("the integer {digits}"), "Write it with .0 at its end"));
        }
        _ => Class::Decimal,
    };
    let whole = (1..65).find(|whole| number.has_at_most(whole + number.scale())).unwrap_or(65);
    Ok(Term::literal(Kind::Exact(Exact::new(class, whole, number.scale())), Value::Exact(number)))
}

pub fn call(name: &str, arguments: &[Term], needs: &mut Needs) -> Result<Option<Term>> {
    Ok(Some(match (name, arguments) {
        ("+" | "-" | "*" | "/" | "%" | "MOD" | "DIV", [a, b]) => match (exact(name, a)?, exact(name, b)?) {
            (Some(left), Some(right)) => {
                needs.divides |= name == "/";
                arithmetic(name, [a, b], left, right)?
            }
            _ => floating(name, a, b)?,
        },
        ("NEGATE" | "ABS", [a]) => {
            let negates = name == "NEGATE";
            let Some(mut kind) = exact(name, a)? else {
                let change = move |number: f64| if negates { -number } else { number.abs() };
                return Ok(Some(Term::strict(Kind::Double, [a], move |[a], _| finite(change(a.double()?)))));
            };
            if negates && kind.class == Class::Unsigned {
                kind.class = Class::Signed;
            }
            Term::strict(Kind::Exact(kind), [a], move |[a], _| {
                let a = a.exact()?;
                kind.checked(if negates || a.is_negative() { a.negated() } else { a.clone() })
            })
        }
        ("ROUND", [a]) => round(name, a, 0, Rounding::HalfAway)?,
        ("ROUND", [a, digits]) => round(name, a, digits.whole_literal(name, -18..=30)?, Rounding::HalfAway)?,
        ("TRUNCATE", [a, digits]) => round(name, a, digits.whole_literal(name, -18..=30)?, Rounding::TowardZero)?,
        ("FLOOR", [a]) => round(name, a, 0, Rounding::Floor)?,
        ("CEIL" | "CEILING", [a]) => round(name, a, 0, Rounding::Ceiling)?,
        _ => return Ok(None),
    }))
}

/// `None` for a DOUBLE. The server takes NULL for one.
pub fn exact(function: &str, term: &Term) -> Result<Option<Exact>> {
    match term.kind {
        Kind::Exact(exact) => Ok(Some(exact)),
        Kind::Code { is_year } => Ok(Some(Exact::new(Class::Unsigned, if is_year { 4 } else { 20 }, 0))),
        Kind::Double | Kind::Null => Ok(None),
        _ => Err(term.misfit(function)),
    }
}

/// A quotient becomes a double in ways that differ between servers.
pub fn check_floats(function: &str, terms: &[&Term]) -> Result<()> {
    if terms.iter().any(|term| matches!(term.kind, Kind::Exact(Exact { is_unrounded: true, .. }))) {
        return Err(refused(format_args!("{function} on a quotient and a DOUBLE"), "ROUND the quotient"));
    }
    Ok(())
}

fn finite(number: f64) -> Outcome {
    if number.is_finite() { Ok(Value::Double(number)) } else { Err("a number is out of range") }
}

fn floating(name: &str, a: &Term, b: &Term) -> Result<Term> {
    check_floats(name, &[a, b])?;
    let operate: fn(f64, f64) -> Option<f64> = match name {
        "+" => |a, b| Some(a + b),
        "-" => |a, b| Some(a - b),
        "*" => |a, b| Some(a * b),
        "/" => |a, b| (b != 0.0).then(|| a / b),
        _ => return Err(refused(format_args!("{name} on a FLOAT, DOUBLE or NULL"), "Use it on integers or DECIMAL")),
    };
    Ok(Term::strict(Kind::Double, [a, b], move |[a, b], _| {
        operate(a.double()?, b.double()?).map_or(Ok(Value::Null), finite)
    }))
}

fn arithmetic(name: &str, terms: [&Term; 2], a: Exact, b: Exact) -> Result<Term> {
    type Operate = fn(&Decimal, &Decimal) -> Option<Decimal>;
    let either = |class| (a.class == class || b.class == class).then_some(class);
    let whole_class = either(Class::Unsigned).unwrap_or(Class::Signed);
    let class = either(Class::Decimal).unwrap_or(whole_class);
    let (widest, finest) = (a.whole.max(b.whole), a.scale.max(b.scale));
    let (mut kind, operate): (_, Operate) = match name {
        "+" => (Exact::new(class, widest + 1, finest), |a, b| Some(a.plus(b))),
        "-" => (Exact::new(class, widest + 1, finest), |a, b| Some(a.plus(&b.negated()))),
        "*" => (Exact::new(class, a.whole + b.whole, a.scale + b.scale), |a, b| Some(a.times(b))),
        "/" => (Exact::new(Class::Decimal, a.whole + b.scale, a.scale + QUOTIENT_DIGITS), Decimal::over),
        "DIV" => (Exact::new(whole_class, a.whole + b.scale, 0), |a, b| Some(a.divide(b)?.0)),
        _ => (Exact::new(either(Class::Decimal).unwrap_or(a.class), widest, finest), |a, b| Some(a.divide(b)?.1)),
    };
    if kind.scale > MOST_SCALE {
        return Err(refused(format_args!("{name} with more than {MOST_SCALE} decimals"), "ROUND its operands"));
    }
    kind.is_uneven = name != "DIV" && (a.is_uneven || b.is_uneven);
    if name == "/" && kind.is_uneven {
        return Err(refused("/ on a choice between numbers with different decimals", "CAST the choice AS DECIMAL"));
    }
    if b.is_unrounded && matches!(name, "/" | "DIV") {
        kind = Exact::new(kind.class, 65, kind.scale);
    }
    kind.is_unrounded = name == "/" || name != "DIV" && (a.is_unrounded || b.is_unrounded);
    Ok(Term::strict(Kind::Exact(kind), terms, move |[a, b], _| {
        operate(a.exact()?, b.exact()?).map_or(Ok(Value::Null), |number| kind.checked(number))
    }))
}

fn round(name: &str, term: &Term, digits: i64, rounding: Rounding) -> Result<Term> {
    let Kind::Exact(from) = term.kind else { return Err(term.misfit(name)) };
    if from.class == Class::Decimal && digits > from.scale.into() {
        return Err(refused(format_args!("{name} to more decimals than the number has"), "Use CAST AS DECIMAL"));
    }
    let digits = digits.min(from.scale.into());
    let kind = Exact::new(from.class, from.whole + 1, u32::try_from(digits).unwrap_or(0));
    // The server may make a BIGINT of these, and cut off what does not fit.
    let is_whole = matches!(rounding, Rounding::Floor | Rounding::Ceiling);
    let limit = if is_whole { Exact { class: Class::Signed, ..kind } } else { kind };
    Ok(Term::strict(Kind::Exact(kind), [term], move |[number], _| {
        limit.checked(number.exact()?.rounded(digits, rounding))
    }))
}
