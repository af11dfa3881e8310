//! Sets some columns of many rows in one statement, and leaves the others as they are.

use super::columns::keep_clocks;
use super::encode::{Encoder, NOW, and_equals, is_live, literal};
use super::slots::Slot;
use crate::model::{ColumnType, Result, Row};
use crate::mysql::sql;
use crate::sink::keys::{is_written, patched_columns};

/// The server tries a row against each key of the statement in turn.
const MOST_ROWS: usize = 100;
/// A row whose values are longer goes alone, so that no statement outgrows `max_allowed_packet`.
const SHORT_ROW: usize = 4096;

/// The statement for the first of the rows, and their number. `None` if there is nothing to set.
pub fn statement<'r>(
    encoder: &Encoder<'_>,
    columns: &[usize],
    rows: impl Iterator<Item = Row<'r>> + Clone,
) -> Result<Option<(Vec<u8>, usize)>> {
    let target = encoder.target;
    let slots: Vec<_> = patched_columns(target, columns).into_iter().map(|column| &encoder.slots[column]).collect();
    if slots.is_empty() {
        return Ok(None);
    }
    let count = rows.clone().take(MOST_ROWS).take_while(|row| may_share(encoder, &slots, *row)).count().max(1);
    let rows: Vec<_> = rows.take(count).collect();
    let mut text = format!("UPDATE {} SET ", encoder.table).into_bytes();
    let mut values = Vec::new();
    for slot in &slots {
        let mut value = Vec::new();
        if rows.iter().all(|row| row.get(slot.index) == rows[0].get(slot.index)) {
            literal(&mut value, slot, rows[0])?;
        } else {
            choose_by_key(&mut value, encoder, slot, &rows)?;
        }
        values.push(value);
    }
    if let Some(name) = target.synced_at().map(|column| sql::name(&column.name)) {
        // First, so that it sees the old values.
        text.extend(format!("{name} = IF(TRUE").as_bytes());
        for (slot, value) in slots.iter().zip(&values) {
            and_equals(&mut text, slot, value);
        }
        text.extend(format!(", {name}, {NOW}),").as_bytes());
    }
    for (slot, value) in slots.iter().zip(values) {
        text.extend([format!("{} = ", slot.name()).as_bytes(), &value, b","].concat());
    }
    text.pop();
    // The target's own clocks go on, as they do in an upsert.
    let own = target.table.columns.iter().filter(|column| !is_written(&target.layout, &column.name));
    let changed: Vec<_> = slots.iter().map(|slot| slot.column).chain(own).map(|it| it.name.as_str()).collect();
    text.extend(format!("{} WHERE {} AND ", keep_clocks(target, &changed), is_live(target)).as_bytes());
    encoder.has_key(&mut text, &rows)?;
    Ok(Some((text, count)))
}

/// A CASE gives all of its values one type. That would turn a document which is built by functions into text, and the
/// members of a SET into a decimal, which the column reads as a label.
fn may_share(encoder: &Encoder<'_>, slots: &[&Slot<'_>], row: Row<'_>) -> bool {
    let length = |column: usize| row.get(column).map_or(0, <[u8]>::len) + 16;
    let key: usize = encoder.target.layout.key.iter().map(|part| length(part.column)).sum();
    let keeps_its_type = |slot: &&Slot<'_>| {
        !matches!(slot.column.kind, ColumnType::Set { .. } | ColumnType::Bit { .. }) || row.get(slot.index).is_none()
    };
    slots.iter().map(|slot| key + length(slot.index)).sum::<usize>() <= SHORT_ROW
        && encoder.may_load(row)
        && slots.iter().all(keeps_its_type)
}

fn choose_by_key(out: &mut Vec<u8>, encoder: &Encoder<'_>, slot: &Slot<'_>, rows: &[Row<'_>]) -> Result<()> {
    // The short form is quicker, but would compare a date with its literal as text.
    let number = match encoder.key()[..] {
        [only] if matches!(only.column.kind, ColumnType::Integer { .. }) => Some(only),
        _ => None,
    };
    out.extend(format!("CASE {}", number.map(Slot::name).unwrap_or_default()).as_bytes());
    for row in rows {
        out.extend(b" WHEN ");
        match number {
            Some(number) => literal(out, number, *row)?,
            None => encoder.has_key(out, &[*row])?,
        }
        out.extend(b" THEN ");
        literal(out, slot, *row)?;
    }
    out.extend(b" END");
    Ok(())
}
