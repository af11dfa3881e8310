//! The type that holds the values of two others.

use super::ddl;
use super::types::{Clock, Fit, Type, fit};
use crate::model::{ColumnType, Layout};
use crate::sink::{Design, TypeRules};

pub struct Rules;

impl TypeRules for Rules {
    fn design(&self, layout: &Layout) -> Design {
        ddl::design(layout)
    }

    fn is_akin(&self, source: &ColumnType, target: &ColumnType) -> bool {
        match (Type::of(source), Type::of(target)) {
            (Type::Integer(_) | Type::Numeric(_), Type::Integer(_) | Type::Numeric(_))
            | (Type::Real | Type::Double, Type::Real | Type::Double)
            | (Type::Char(_) | Type::Text(_), Type::Char(_) | Type::Text(_))
            | (Type::Bit(_), Type::Bit(_)) => true,
            (Type::Clock(own, _), Type::Clock(clock, _)) => own == clock,
            (own, target) => own == target,
        }
    }

    fn own(&self, source: &ColumnType) -> ColumnType {
        Type::of(source).for_values_of(source)
    }

    fn spell(&self, source: &ColumnType) -> String {
        Type::of(source).to_string()
    }

    /// No type merges values, so a key needs no care.
    fn union(&self, source: &ColumnType, target: &ColumnType, _: bool) -> Option<ColumnType> {
        if fit(source, target) == Fit::Whole {
            return Some(target.clone());
        }
        let (ours, theirs) = (Type::of(source), Type::of(target));
        let between = between(&ours, &theirs);
        let mut candidates = [ours, between].into_iter().map(|wider| wider.for_values_of(source));
        candidates.find(|wider| fit(source, wider) == Fit::Whole && fit(target, wider) == Fit::Whole)
    }
}

/// The likeliest type to hold both.
fn between(a: &Type, b: &Type) -> Type {
    if let (Some(a), Some(b)) = (a.digits(), b.digits()) {
        let (whole, scale) = (a.0.max(b.0), a.1.max(b.1));
        return Type::Numeric(Some((whole + scale, scale)).filter(|size| size.0 <= 1000));
    }
    match (a, b) {
        (Type::Clock(a, first), Type::Clock(b, second)) => {
            let wider = if matches!(a, Clock::Time | Clock::Interval) { Clock::Interval } else { Clock::Timestamp };
            Type::Clock(if a == b { *a } else { wider }, *first.max(second))
        }
        _ => Type::Text(a.length().zip(b.length()).map(|(a, b)| a.max(b))),
    }
}
