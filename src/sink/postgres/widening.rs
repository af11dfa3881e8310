//! The type that holds the values of two others.

use super::chosen::UserTypes;
use super::ddl;
use super::types::{Clock, Fit, Type, fit};
use crate::model::{Column, ColumnType, Problem, Reason, TargetLayout};
use crate::sink::{Design, TypeRules};

#[derive(Default)]
pub struct Rules {
    /// The sink's clients would see other amounts in `money` than are written.
    pub rescales_money: bool,
    pub user_types: UserTypes,
}

/// For the first such column, where the sink's currency has other decimals.
pub fn refuse_money(columns: &[Column]) -> Option<Problem> {
    let is_money =
        |it: &&Column| matches!(&it.kind, ColumnType::Native { declared, .. } if declared.starts_with("money"));
    let column = &columns.iter().find(is_money)?.name;
    Some(Reason::TargetIncompatible.because(format!(
        "the sink's lc_monetary does not have two decimals, so its readers would see other amounts in the money column \
         {column}. Give the sink's database the source's lc_monetary, or make that column text in a target of your own"
    )))
}

impl TypeRules for Rules {
    fn design(&self, layout: &TargetLayout) -> Design {
        let mut design = ddl::design(layout);
        self.user_types.apply(&mut design);
        design.problems.extend(refuse_money(&layout.columns).filter(|_| self.rescales_money));
        design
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
