//! Whether a source and a target are enough alike to be compared by checksums of splits.

use super::Target;
use super::keys::is_source_column;
use crate::model::{ColumnType, Hashing, same_name};

/// About a source's type, and that of its column in the target.
type Rule = fn(&ColumnType, &ColumnType) -> bool;

pub struct Likeness {
    /// Equal values hash alike, as a rule.
    pub prints: Rule,
    /// A range means the same values.
    pub orders: Rule,
}

const COMMON: Likeness = Likeness { prints: print_alike_anywhere, orders: are_whole_numbers };

pub fn are_whole_numbers(source: &ColumnType, target: &ColumnType) -> bool {
    use ColumnType as T;
    match (source, target, target.plain()) {
        // PostgreSQL refuses a bound that its column could not hold.
        (T::Integer { bytes: from, unsigned }, T::Native { declared, .. }, T::Integer { bytes, .. }) => {
            declared != "boolean" && from + u8::from(*unsigned) <= *bytes
        }
        (T::Integer { .. }, _, T::Integer { .. } | T::Decimal { scale: 0, .. }) => true,
        _ => false,
    }
}

fn print_alike_anywhere(source: &ColumnType, target: &ColumnType) -> bool {
    use ColumnType as T;
    match (source.plain(), target.plain()) {
        (T::Decimal { scale: from, .. }, T::Decimal { scale, .. }) => from == scale,
        (T::Integer { .. } | T::Year, T::Integer { .. } | T::Year | T::Decimal { scale: 0, .. })
        | (T::Float | T::Double, T::Float | T::Double)
        | (T::Date, T::Date)
        | (T::DateTime { .. } | T::Timestamp { .. }, T::DateTime { .. } | T::Timestamp { .. })
        | (T::Binary { .. }, T::Binary { .. }) => true,
        _ => Hashing::is_text(source) && Hashing::is_text(target),
    }
}

impl Likeness {
    /// It stands for the sink's own kind of server. The target must also find a split by an index.
    pub fn holds(&self, Target { layout, table }: &Target, hashing: Hashing, split_columns: &[String]) -> bool {
        let Self { prints, orders } = if hashing == Hashing::Own { self } else { &COMMON };
        let pair =
            |name: &str| layout.columns.iter().find(|column| same_name(&column.name, name)).zip(table.column(name));
        let meets = |rule: Rule, name: &str| pair(name).is_some_and(|(source, own)| rule(&source.kind, &own.kind));
        // A row with a NULL there would be in no split.
        let is_covered = |name: &String| pair(name).is_some_and(|(source, own)| source.nullable || !own.nullable);
        let is_indexed = |name: &String| {
            let parts = table.indexes.iter().map(|index| index.parts.iter());
            let mut firsts = parts.filter_map(|mut parts| parts.find(|part| !is_source_column(layout, &part.column)));
            firsts.any(|part| same_name(&part.column, name) && part.prefix.is_none())
        };
        layout.columns.iter().all(|column| meets(*prints, &column.name))
            && split_columns.iter().all(|name| meets(*orders, name))
            && split_columns.first().is_none_or(|first| is_indexed(first) && is_covered(first))
    }
}
