//! Functions that give one of their arguments.

use std::cmp::Ordering;

use super::comparisons::{Order, condition};
use super::types::{Class, Exact, Kind, Outcome, Scope, Term, Value};
use super::{Needs, numbers, strings};
use crate::model::Result;
use crate::query::refused;

pub fn call(name: &str, arguments: &[Term], needs: &mut Needs) -> Result<Option<Term>> {
    Ok(Some(match (name, arguments) {
        ("COALESCE", [_, ..]) | ("IFNULL", [_, _]) => choose(name, arguments, needs, |branches, scope| {
            let mut values = branches.iter().map(|branch| branch.value(scope));
            values.find(|value| !matches!(value, Ok(Value::Null))).unwrap_or(Ok(Value::Null))
        })?,
        ("IF", [_, _, _]) | ("CASE", [_, _, _, ..]) => {
            let (tests, results) = unzip(arguments);
            let tests = tests.into_iter().map(condition).collect::<Result<Vec<_>>>()?;
            choose(name, &results, needs, move |branches, scope| {
                first(branches, scope, tests.iter().map(|test| Ok(test.value(scope)?.truth() == Some(true))))
            })?
        }
        ("CASE OF", [subject, rest @ ..]) => {
            let (mut tests, results) = unzip(rest);
            tests.insert(0, subject.clone());
            // Before 8.0, the server compares dates as text here.
            if tests.iter().any(|test| matches!(test.kind, Kind::Date | Kind::DateTime { .. })) {
                return Err(refused("CASE on a date", "Write CASE WHEN date = ..."));
            }
            let (order, tests) = Order::of("CASE", &tests, needs)?;
            choose("CASE", &results, needs, move |branches, scope| {
                let subject = tests[0].value(scope)?;
                let order = |test: &Term| order.compare(&subject, &test.value(scope)?, scope.facts);
                first(branches, scope, tests[1..].iter().map(|test| Ok(order(test)? == Some(Ordering::Equal))))
            })?
        }
        ("NULLIF", [kept, dropped]) => {
            // MySQL 5.7 takes the result for NULL at times where the second argument is.
            if dropped.constant.is_none() {
                return Err(refused("NULLIF with a computed second argument", "Write IF(a = b, NULL, a)"));
            }
            let (order, terms) = Order::of(name, arguments, needs)?;
            if terms[0].kind != kept.kind {
                return Err(kept.misfit(name));
            }
            let mut term = choose(name, &arguments[..1], needs, move |branches, scope| {
                // Computed once, or the work would double with each NULLIF around it.
                let kept = branches[0].value(scope)?;
                let order = order.compare(&kept, &terms[1].value(scope)?, scope.facts)?;
                Ok(if order == Some(Ordering::Equal) { Value::Null } else { kept })
            })?;
            // Some servers give the result the collation of the comparison.
            if let Kind::Text(_) = term.kind {
                term.kind = Kind::Text(strings::led_by_first(name, arguments, needs)?.1);
            }
            term
        }
        ("GREATEST" | "LEAST", [_, _, ..]) => {
            // Servers differ on which of two equal texts they give, and on zero dates.
            if let Some(other) = arguments.iter().find(|term| !matches!(term.kind, Kind::Exact(_) | Kind::Double)) {
                return Err(other.misfit(name));
            }
            let order =
                if arguments.iter().all(|term| term.kind != Kind::Double) { Order::Wrapping } else { Order::Floating };
            let wins = if name == "LEAST" { Ordering::Less } else { Ordering::Greater };
            choose(name, arguments, needs, move |branches, scope| {
                branches[1..].iter().try_fold(branches[0].value(scope)?, |best, branch| {
                    let value = branch.value(scope)?;
                    let order = order.compare(&value, &best, scope.facts)?;
                    Ok(order.map_or(Value::Null, |order| if order == wins { value } else { best }))
                })
            })?
        }
        _ => return Ok(None),
    }))
}

/// From `test, result, ..., otherwise` to the tests and the results.
fn unzip(arguments: &[Term]) -> (Vec<Term>, Vec<Term>) {
    let (pairs, otherwise) = arguments.as_chunks::<2>();
    let (tests, mut results): (Vec<_>, Vec<_>) = pairs.iter().cloned().map(|[test, result]| (test, result)).unzip();
    results.extend_from_slice(otherwise);
    (tests, results)
}

fn first(branches: &[Term], scope: &Scope<'_>, tests: impl Iterator<Item = Outcome<bool>>) -> Outcome {
    for (branch, holds) in branches.iter().zip(tests.chain([Ok(true)])) {
        if holds? {
            return branch.value(scope);
        }
    }
    Ok(Value::Null)
}

/// Brings the branches to one type.
fn choose(
    name: &str,
    branches: &[Term],
    needs: &mut Needs,
    pick: impl Fn(&[Term], &Scope<'_>) -> Outcome + Send + Sync + 'static,
) -> Result<Term> {
    let typed: Vec<_> = branches.iter().filter(|branch| branch.kind != Kind::Null).collect();
    if typed.iter().any(|branch| branch.is_single) {
        return Err(refused(format_args!("{name} on a FLOAT"), "Add 0e0 to make it a DOUBLE"));
    }
    let mixes_signs = matches!(Order::of_exact(branches), Order::Wrapping);
    let coalesces = matches!(name, "COALESCE" | "IFNULL");
    let (kind, branches) = if typed.iter().any(|branch| matches!(branch.kind, Kind::Text(_))) {
        let (branches, text) = strings::merged(name, branches, needs)?;
        (Kind::Text(text), branches)
    } else {
        let kind = typed.iter().try_fold(Kind::Null, |kind, branch| widen(name, &kind, branch))?;
        if kind == Kind::Double {
            numbers::check_floats(name, &typed)?;
        }
        (kind, branches.to_vec())
    };
    let (shows, is_double) = (branches.iter().flat_map(|branch| branch.shows.clone()).collect(), kind == Kind::Double);
    let may_be_label = typed.iter().any(|branch| branch.may_be_label);
    let mut term = Term::new(kind, move |scope| match pick(&branches, scope)? {
        value @ Value::Exact(_) if is_double => value.double().map(Value::Double),
        Value::Exact(number) if mixes_signs && number.to_integer() > Some(i64::MAX.into()) => {
            Err("an unsigned number beyond BIGINT is chosen from among signed ones")
        }
        // In some places the server takes a zero date for NULL here.
        Value::Moment(moment) if coalesces && !moment.is_real() => {
            Err("COALESCE or IFNULL would give a date that is not in the calendar")
        }
        value => Ok(value),
    });
    (term.shows, term.may_be_label) = (shows, may_be_label);
    Ok(term)
}

fn widen(name: &str, kind: &Kind, branch: &Term) -> Result<Kind> {
    Ok(match (kind, &branch.kind) {
        (_, Kind::Code { .. } | Kind::Opaque(_)) => return Err(branch.misfit(name)),
        (Kind::Null, other) => other.clone(),
        (Kind::Exact(a), Kind::Exact(b)) => {
            let (whole, scale) = (a.whole.max(b.whole), a.scale.max(b.scale));
            if [a, b].iter().any(|it| it.is_unrounded && it.scale < scale) {
                return Err(refused(format_args!("{name} on a quotient and a finer number"), "ROUND the quotient"));
            }
            let class = match (a.class, b.class) {
                (a, b) if a == b => a,
                (Class::Signed, Class::Unsigned) if b.whole < 19 => Class::Signed,
                (Class::Unsigned, Class::Signed) if a.whole < 19 => Class::Signed,
                _ => Class::Decimal,
            };
            Kind::Exact(Exact {
                is_unrounded: a.is_unrounded || b.is_unrounded,
                is_uneven: a.is_uneven || b.is_uneven || a.scale != b.scale,
                ..Exact::new(class, whole, scale)
            })
        }
        (Kind::Exact(_) | Kind::Double, Kind::Exact(_) | Kind::Double) => Kind::Double,
        (Kind::Bytes { length: a }, Kind::Bytes { length: b }) => Kind::Bytes { length: *a.max(b) },
        (a, b) if a == b => a.clone(),
        (a, b) => return Err(refused(format_args!("{name} on {a} and {b}"), "CAST them to one type")),
    })
}
