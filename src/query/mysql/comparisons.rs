//! Comparisons, LIKE and the logic of three values.

use std::cmp::Ordering;

use super::moment::Moment;
use super::types::{Class, Kind, Outcome, Term, Value, WRONG_TYPE};
use super::{Facts, Needs, numbers, strings};
use crate::model::Result;
use crate::query::refused;

pub fn call(name: &str, arguments: &[Term], needs: &mut Needs) -> Result<Option<Term>> {
    let truth = Kind::integer(1);
    Ok(Some(match (name, arguments) {
        ("=" | "<>" | "<" | "<=" | ">" | ">=" | "<=>", [_, _]) => compare(name, arguments, needs)?,
        ("BETWEEN", [subject, bounds @ ..]) => {
            // MySQL 5.7 goes wrong where such a bound is NULL.
            let is_date = |term: &Term| matches!(term.kind, Kind::Date | Kind::DateTime { .. });
            if (is_date(subject) || bounds.iter().any(is_date)) && bounds.iter().any(|it| it.constant.is_none()) {
                return Err(refused("BETWEEN on dates with a computed bound", "Write two comparisons"));
            }
            let (order, terms) = Order::of(name, arguments, needs)?;
            Term::new(truth, move |scope| {
                let value = terms[0].value(scope)?;
                let side = |bound: &Term| order.compare(&value, &bound.value(scope)?, scope.facts);
                let sides = [side(&terms[1])?.map(Ordering::is_ge), side(&terms[2])?.map(Ordering::is_le)];
                settle(false, sides.into_iter().map(Ok))
            })
        }
        ("IN", [_, _, ..]) => {
            let (order, terms) = Order::of(name, arguments, needs)?;
            Term::new(truth, move |scope| {
                let value = terms[0].value(scope)?;
                let is =
                    |term: &Term| Ok(order.compare(&value, &term.value(scope)?, scope.facts)?.map(Ordering::is_eq));
                settle(true, terms[1..].iter().map(is))
            })
        }
        ("AND" | "OR", [a, b]) => {
            let (terms, decisive) = ([condition(a.clone())?, condition(b.clone())?], name == "OR");
            Term::new(truth, move |scope| settle(decisive, terms.iter().map(|term| Ok(term.value(scope)?.truth()))))
        }
        ("NOT", [a]) => {
            Term::strict(truth, [&condition(a.clone())?], |[a], _| Ok(Value::of_truth(a.truth().map(|it| !it))))
        }
        ("IS TRUE" | "IS FALSE", [a]) => {
            let (term, wanted) = (condition(a.clone())?, name == "IS TRUE");
            Term::new(truth, move |scope| Ok(Value::integer(term.value(scope)?.truth() == Some(wanted))))
        }
        ("ISNULL", [a]) => {
            let term = a.clone();
            Term::new(truth, move |scope| match term.value(scope)? {
                Value::Moment(moment) if term.is_required_date && moment.day_number() == Ok(None) => {
                    Err("IS NULL met a zero date in a NOT NULL column, which the server takes for NULL at times")
                }
                value => Ok(Value::integer(value.is_null())),
            })
        }
        ("LIKE", [subject, pattern, escape]) => like(subject, pattern, escape, needs)?,
        _ => return Ok(None),
    }))
}

pub fn condition(term: Term) -> Result<Term> {
    match term.kind {
        Kind::Exact(_) | Kind::Double | Kind::Code { .. } | Kind::Null => Ok(term),
        _ => Err(refused(format_args!("{} as a condition", term.kind), "Compare it with something")),
    }
}

/// OR if `decisive` is true, and AND if it is false. What follows a decisive value is not computed.
fn settle(decisive: bool, truths: impl Iterator<Item = Outcome<Option<bool>>>) -> Outcome {
    let mut result = Some(!decisive);
    for truth in truths {
        match truth? {
            Some(truth) if truth == decisive => return Ok(Value::integer(decisive)),
            Some(_) => {}
            None => result = None,
        }
    }
    Ok(Value::of_truth(result))
}

fn compare(name: &str, arguments: &[Term], needs: &mut Needs) -> Result<Term> {
    let (order, terms) = Order::of(name, arguments, needs)?;
    let holds = match name {
        "<>" => Ordering::is_ne,
        "<" => Ordering::is_lt,
        "<=" => Ordering::is_le,
        ">" => Ordering::is_gt,
        ">=" => Ordering::is_ge,
        _ => Ordering::is_eq,
    };
    let is_null_safe = name == "<=>";
    Ok(Term::new(Kind::integer(1), move |scope| {
        let (a, b) = (terms[0].value(scope)?, terms[1].value(scope)?);
        let truth = order.compare(&a, &b, scope.facts)?.map(holds);
        Ok(Value::of_truth(truth.or(is_null_safe.then(|| a.is_null() && b.is_null()))))
    }))
}

fn may_be_negative(term: &Term) -> bool {
    !matches!(&term.constant, Some(Value::Exact(number)) if !number.is_negative())
        && !matches!(term.kind, Kind::Exact(exact) if exact.class == Class::Unsigned)
}

/// How values are compared.
#[derive(Clone, Copy)]
pub enum Order {
    Plain,
    /// Signed and unsigned integers, of which the server may take the largest for negative ones.
    Wrapping,
    Floating,
    Collated(usize),
}

impl Order {
    /// Also gives the terms, with their literals in the type of the others.
    pub fn of(name: &str, terms: &[Term], needs: &mut Needs) -> Result<(Self, Vec<Term>)> {
        let typed: Vec<_> = terms.iter().filter(|term| term.kind != Kind::Null).collect();
        let lead = typed.iter().find(|term| term.constant.is_none()).or(typed.first());
        let Some(lead) = lead else { return Ok((Self::Plain, terms.into())) };
        let has_year = typed.iter().any(|term| term.kind == Kind::Code { is_year: true });
        let adapt = |term: &Term| match (&lead.kind, &term.kind, &term.constant) {
            (Kind::Opaque(_), ..) => Err(lead.misfit(name)),
            // The server reads a constant below 100 as a year of two digits.
            (_, Kind::Exact(_) | Kind::Double, _) if has_year => {
                term.whole_literal("a YEAR", 100..=9999).map(|_| term.clone())
            }
            (_, Kind::Null, _)
            | (
                Kind::Exact(_) | Kind::Double | Kind::Code { .. },
                Kind::Exact(_) | Kind::Double | Kind::Code { .. },
                _,
            )
            | (Kind::Date | Kind::DateTime { .. }, Kind::Date | Kind::DateTime { .. }, _)
            | (Kind::Text(_), Kind::Text(_), _)
            | (Kind::Bytes { .. }, Kind::Bytes { .. }, _) => Ok(term.clone()),
            (Kind::Bytes { .. }, _, Some(Value::Text(text))) => {
                Ok(Term::literal(lead.kind.clone(), Value::Bytes(text.clone().into())))
            }
            (Kind::Date | Kind::DateTime { .. }, _, Some(Value::Text(text))) => {
                let moment = Moment::parse(text.as_bytes()).filter(|moment| moment.day_number().is_ok());
                let form = "Write it like '2025-03-30' or '2025-03-30 02:30:00'";
                let moment = moment.ok_or_else(|| refused(format_args!("'{text}' as a date"), form))?;
                Ok(Term::literal(Kind::DateTime { digits: 6 }, Value::Moment(moment)))
            }
            _ => Err(refused(format_args!("{name} on {} and {}", lead.kind, term.kind), "Give both sides one type")),
        };
        let adapted = terms.iter().map(adapt).collect::<Result<Vec<_>>>()?;
        let order = if matches!(lead.kind, Kind::Text(_)) {
            let (_, text) = strings::merged(name, terms, needs)?;
            Self::Collated(needs.collation(&text)?)
        } else if typed.iter().any(|term| term.kind == Kind::Double) {
            numbers::check_floats(name, &typed)?;
            if terms.len() > 2 && terms[0].kind != Kind::Double {
                return Err(refused(format_args!("{name} on exact and floating numbers"), "Give them one type"));
            }
            Self::Floating
        } else if matches!(name, "IN" | "BETWEEN" | "CASE") && typed.iter().any(|term| may_be_negative(term)) {
            Self::of_exact(terms)
        } else {
            Self::Plain
        };
        Ok((order, adapted))
    }

    pub fn of_exact(terms: &[Term]) -> Self {
        let has = |class| terms.iter().any(|term| matches!(term.kind, Kind::Exact(exact) if exact.class == class));
        if has(Class::Unsigned) && has(Class::Signed) { Self::Wrapping } else { Self::Plain }
    }

    /// `None` if either is NULL.
    pub fn compare(self, a: &Value, b: &Value, facts: &Facts) -> Outcome<Option<Ordering>> {
        Ok(match (self, a, b) {
            (_, Value::Null, _) | (_, _, Value::Null) => None,
            (Self::Floating, ..) => a.double()?.partial_cmp(&b.double()?),
            (Self::Collated(number), ..) => Some(facts.collations[number].compare(a.text()?, b.text()?)?),
            (Self::Wrapping, Value::Exact(a), Value::Exact(b))
                if [a, b].iter().any(|number| number.to_integer() > Some(i64::MAX.into())) =>
            {
                return Err("an unsigned number beyond BIGINT is compared in a way that servers get wrong");
            }
            (_, Value::Exact(a), Value::Exact(b)) => Some(a.compare(b)),
            (_, Value::Bytes(a), Value::Bytes(b)) => Some(a.cmp(b)),
            (_, Value::Moment(a), Value::Moment(b)) => Some(a.cmp(b)),
            _ => return Err(WRONG_TYPE),
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Piece {
    Run,
    One,
    Like(char),
}

fn like(subject: &Term, pattern: &Term, escape: &Term, needs: &mut Needs) -> Result<Term> {
    if !matches!(subject.kind, Kind::Text(_)) {
        return Err(subject.misfit("LIKE"));
    }
    let (_, text) = strings::merged("LIKE", &[subject.clone(), pattern.clone()], needs)?;
    let collation = needs.collation(&text)?;
    let escape = match escape.text_literal("ESCAPE")?.as_bytes() {
        [byte] if !b"%_".contains(byte) => char::from(*byte),
        _ => return Err(refused("such an ESCAPE", "Choose one ASCII character other than % and _")),
    };
    let (mut characters, mut pieces) = (pattern.text_literal("LIKE")?.chars(), Vec::new());
    while let Some(character) = characters.next() {
        pieces.push(match character {
            '%' => Piece::Run,
            '_' => Piece::One,
            _ => {
                let meant = if character == escape { characters.next().unwrap_or(escape) } else { character };
                needs.pattern_characters.insert((collation, meant));
                Piece::Like(meant)
            }
        });
    }
    Ok(Term::strict(Kind::integer(1), [subject], move |[subject], facts| {
        let is_like = |meant, found| {
            facts.alike.get(&(collation, meant)).is_some_and(|alike: &Vec<_>| alike.binary_search(&found).is_ok())
        };
        Ok(Value::integer(fits(subject.text()?, &pieces, is_like)))
    }))
}

/// After a mismatch only the last `%` takes one more character, so the time is at most quadratic.
fn fits(text: &str, pieces: &[Piece], is_like: impl Fn(char, char) -> bool) -> bool {
    let (mut rest, mut next, mut retry) = (text.chars(), 0, None);
    loop {
        if pieces.get(next) == Some(&Piece::Run) {
            next += 1;
            retry = Some((rest.clone(), next));
            continue;
        }
        match (pieces.get(next), rest.next(), &mut retry) {
            (None, None, _) => return true,
            (Some(Piece::One), Some(_), _) => next += 1,
            (Some(Piece::Like(meant)), Some(found), _) if is_like(*meant, found) => next += 1,
            (_, Some(_), Some((from, piece))) => {
                from.next();
                (rest, next) = (from.clone(), *piece);
            }
            _ => return false,
        }
    }
}
