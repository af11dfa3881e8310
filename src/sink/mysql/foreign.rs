//! The values of other kinds of server that MySQL has no spelling for.

use std::borrow::Cow;
use std::sync::LazyLock;

use crate::model::{ColumnType, Encoding, Length, Result, Row, RowBatch, TargetLayout};
use crate::sink::Policy;

/// Whether a column of this type can have such a value.
pub fn may_be_in(kind: &ColumnType) -> bool {
    use ColumnType as T;
    matches!(kind.plain(), T::Decimal { .. } | T::Float | T::Double | T::Date | T::DateTime { .. })
}

/// The type that stands for a source's here. `jsonb` is text, since MySQL's JSON changes the last digits of numbers.
pub fn local(kind: &ColumnType) -> &ColumnType {
    static TEXT: LazyLock<ColumnType> = LazyLock::new(|| ColumnType::Text {
        length: Length::Large(u32::MAX),
        encoding: Encoding { charset: "utf8mb4".into(), collation: "utf8mb4_bin".into() },
    });
    if kind != kind.plain() && *kind.plain() == ColumnType::Json { &TEXT } else { kind.plain() }
}

/// What the value is, unless MySQL can store it.
pub fn fault(kind: &ColumnType, value: &[u8]) -> Option<&'static str> {
    let ends_in_digit = value.last().is_some_and(u8::is_ascii_digit);
    match kind.plain() {
        ColumnType::Decimal { .. } | ColumnType::Float | ColumnType::Double if !ends_in_digit => {
            Some("NaN or infinity")
        }
        ColumnType::Date | ColumnType::DateTime { .. } if !ends_in_digit || value.get(4) != Some(&b'-') => {
            Some("a date outside the years 1 to 9999")
        }
        _ => None,
    }
}

pub fn read_back<'v>(kind: &ColumnType, value: &'v [u8]) -> Option<Cow<'v, [u8]>> {
    fault(kind, value).is_none().then_some(Cow::Borrowed(value))
}

/// The rows with NULL in place of such values, where the policy allows that. `None` if they have none.
pub fn replace(policy: &Policy, layout: &TargetLayout, rows: &[Row<'_>]) -> Result<Option<RowBatch>> {
    let fault_of = |row: Row<'_>, column: usize| fault(&layout.columns[column].kind, row.get(column)?);
    let columns: Vec<_> = (0..layout.columns.len()).filter(|at| may_be_in(&layout.columns[*at].kind)).collect();
    if rows.iter().all(|row| columns.iter().all(|column| fault_of(*row, *column).is_none())) {
        return Ok(None);
    }
    let mut replaced = RowBatch::new(layout.columns.len());
    for (row, column) in rows.iter().flat_map(|row| (0..layout.columns.len()).map(move |column| (*row, column))) {
        let fault = fault_of(row, column);
        if let Some(what) = fault {
            policy.allow_null(layout, column, Some(row), what)?;
            policy.count(1);
        }
        replaced.push(row.get(column).filter(|_| fault.is_none()));
    }
    Ok(Some(replaced))
}

/// The server would read such a key as zero, and find another row.
pub fn has_storable_key(layout: &TargetLayout, row: Row<'_>) -> bool {
    layout
        .key
        .iter()
        .all(|part| row.get(part.column).is_none_or(|it| fault(&layout.columns[part.column].kind, it).is_none()))
}
