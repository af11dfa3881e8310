//! Compares the rows that a target gives back with those that were written to it.

use std::borrow::Cow;
use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::{Target, comparable, name_row};
use crate::model::{Row, RowBatch};

type Values<'r> = Vec<Option<Cow<'r, [u8]>>>;

fn values<'r>(target: &Target, columns: &[usize], row: Row<'r>) -> Values<'r> {
    columns.iter().map(|at| row.get(*at).map(|value| comparable(&target.layout.columns[*at].kind, value))).collect()
}

/// The layout's columns, but for those that the target computes.
fn written(target: &Target) -> Vec<usize> {
    let is_written = |at: &usize| target.table.column(&target.layout.columns[*at].name).is_none_or(|it| !it.generated);
    (0..target.layout.columns.len()).filter(is_written).collect()
}

/// What became of the first row that is not as expected. It reads like `changed column a of the row with key (1)`.
pub fn difference(target: &Target, expected: &RowBatch, found: &RowBatch) -> Option<String> {
    let (layout, key, columns) = (&target.layout, target.layout.key_columns(), written(target));
    let by_key: HashMap<_, _> = found.rows().map(|row| (values(target, &key, row), row)).collect();
    let changed = expected.rows().find_map(|row| {
        let Some(stored) = by_key.get(&values(target, &key, row)) else {
            return Some(format!("dropped or moved {}", name_row(layout, Some(row))));
        };
        let differs = |at: &&usize| {
            row.get(**at) != stored.get(**at) && values(target, &[**at], row) != values(target, &[**at], *stored)
        };
        let column = &layout.columns[*columns.iter().find(differs)?].name;
        Some(format!("changed column {column} of {}", name_row(layout, Some(row))))
    });
    changed.or_else(|| (found.len() > expected.len()).then(|| "added a row".into()))
}

/// The rows of `before`, with these columns from the patch that has the same key.
pub fn patched(target: &Target, before: &RowBatch, columns: &[usize], patches: &RowBatch) -> RowBatch {
    let (key, mut after) = (target.layout.key_columns(), RowBatch::new(target.layout.columns.len()));
    let by_key: HashMap<_, _> = patches.rows().map(|row| (values(target, &key, row), row)).collect();
    for row in before.rows() {
        let patch = by_key.get(&values(target, &key, row));
        for at in 0..after.width() {
            after.push(patch.filter(|_| columns.contains(&at)).unwrap_or(&row).get(at));
        }
    }
    after
}

pub fn hash(row: Row<'_>) -> u64 {
    let mut hasher = DefaultHasher::new();
    row.values().for_each(|value| value.hash(&mut hasher));
    hasher.finish()
}

/// For rows with no key: how many of each the target still owes.
pub struct Tally<'t> {
    target: &'t Target,
    columns: Vec<usize>,
    owed: HashMap<Vec<Option<Vec<u8>>>, i64>,
}

impl<'t> Tally<'t> {
    pub fn of(target: &'t Target, expected: &RowBatch) -> Self {
        let mut tally = Self { target, columns: written(target), owed: HashMap::new() };
        for row in expected.rows() {
            *tally.owed.entry(tally.entry(row)).or_default() += 1;
        }
        tally
    }

    fn entry(&self, row: Row<'_>) -> Vec<Option<Vec<u8>>> {
        values(self.target, &self.columns, row).into_iter().map(|value| value.map(Cow::into_owned)).collect()
    }

    pub fn found_before(&mut self, row: Row<'_>) {
        self.owed.entry(self.entry(row)).and_modify(|owed| *owed += 1);
    }

    pub fn found_after(&mut self, row: Row<'_>) {
        self.owed.entry(self.entry(row)).and_modify(|owed| *owed -= 1);
    }

    /// Other readers of a copy may have added equal rows meanwhile.
    pub fn is_met(&self) -> bool {
        self.owed.values().all(|owed| *owed <= 0)
    }
}
