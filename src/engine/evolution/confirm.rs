//! Compares the definitions that the stream goes by with the source's catalog.
//!
//! That finds a change that was kept out of the log, and one that the stream has misread. A difference counts only
//! once the stream has passed the position at which it was seen, with no statement about the table on the way.

use std::sync::Arc;

use crate::engine::admission::{Live, Tables};
use crate::model::{Position, Result, TableDefinition, same_name};
use crate::source::SourceSession;

#[derive(Default)]
pub struct Doubts {
    unchecked: Vec<Arc<Live>>,
    differing: Vec<(Arc<Live>, Position)>,
}

/// Tables per round, so that thousands do not hold up the stream.
const AT_ONCE: usize = 100;

impl Doubts {
    pub fn add(&mut self, table: Arc<Live>) {
        self.unchecked.push(table);
    }

    pub fn is_empty(&self) -> bool {
        self.unchecked.is_empty() && self.differing.is_empty()
    }

    /// Gives the tables that are not what the stream takes them for. `at` is where it stands.
    pub async fn settle(
        &mut self,
        source: &mut dyn SourceSession,
        tables: &Tables,
        at: &Position,
    ) -> Result<Vec<Arc<Live>>> {
        let is_current = |table: &Arc<Live>| tables.live.get(table.name()).is_some_and(|live| Arc::ptr_eq(live, table));
        self.unchecked.retain(is_current);
        self.differing.retain(|(table, _)| is_current(table));
        let tables = self.unchecked.split_off(self.unchecked.len().saturating_sub(AT_ONCE));
        let found = source.describe(&tables.iter().map(|table| table.name().clone()).collect::<Vec<_>>()).await?;
        for table in tables {
            if found.iter().any(|it| it.name == *table.name() && !agree(it, &table.binding.setup.definition)) {
                self.differing.push((table, source.covering_position(at).await?));
            }
        }
        Ok(self.differing.extract_if(.., |(_, seen_at)| at.covers(seen_at)).map(|(table, _)| table).collect())
    }
}

fn agree(found: &TableDefinition, stored: &TableDefinition) -> bool {
    let mut pairs = found.columns.iter().zip(&stored.columns);
    found.columns.len() == stored.columns.len()
        && pairs.all(|(a, b)| same_name(&a.name, &b.name) && a.kind.is_as_stored(&b.kind))
}
