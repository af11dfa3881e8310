//! Which of a source table's indexes have been dealt with, so that one which the user drops from a target stays dropped.
//!
//! The table that creates a target gets an entry at once. So a target whose tables have none is the user's own.

use std::collections::{BTreeMap, HashMap};

use super::{Ledger, Txn, from_json, integer};
use crate::model::{Result, Row, TargetName};

/// Each index by what it is. One that must go when the source's does has its name in the target.
pub type KnownIndexes = BTreeMap<String, Option<String>>;

const ENTRIES: &str = "_tablesync_indexes k JOIN _tablesync_tables o ON o.source_id = k.source_id AND o.id = k.id";

impl Ledger {
    /// Of those of the tables whose targets a sync has created.
    pub async fn known_indexes(&mut self, ids: &[i64]) -> Result<HashMap<i64, KnownIndexes>> {
        let query = format!(
            "SELECT id, (SELECT known FROM _tablesync_indexes i WHERE i.source_id = t.source_id AND i.id = t.id) \
             FROM _tablesync_tables t WHERE {} AND target IN (SELECT o.target FROM {ENTRIES})",
            self.these_tables(ids)
        );
        let entry = |row: Row<'_>| Ok((integer(row, 0)?, from_json::<Option<_>>(row, 1)?.unwrap_or_default()));
        self.query(&query).await?.rows().map(entry).collect()
    }

    /// The names of the target's indexes that its other tables, of any sync, still want.
    pub async fn indexes_of_others(&mut self, target: &TargetName, except: i64) -> Result<Vec<String>> {
        let target = self.text(&self.target_key(target));
        let query = format!("SELECT k.known FROM {ENTRIES} WHERE o.target = {target} AND o.id <> {except}");
        let all =
            self.query(&query).await?.rows().map(|row| from_json(row, 0)).collect::<Result<Vec<KnownIndexes>>>()?;
        Ok(all.into_iter().flat_map(BTreeMap::into_values).flatten().collect())
    }
}

impl Txn<'_> {
    /// `None` is for a table that joins a target which it has not created.
    pub fn keep_indexes(&mut self, id: i64, known: Option<&KnownIndexes>) {
        self.enter(|ledger| format!("DELETE FROM _tablesync_indexes WHERE {}", ledger.this_table(id)));
        if let Some(known) = known {
            self.enter(|it| format!("INSERT INTO _tablesync_indexes VALUES ({}, {id}, {})", it.id, it.json(known)));
        }
    }

    /// For a target that was made anew.
    pub fn forget_indexes(&mut self, target: &TargetName) {
        self.enter(|ledger| {
            format!(
                "UPDATE _tablesync_indexes SET known = '{{}}' WHERE (source_id, id) IN \
                 (SELECT source_id, id FROM _tablesync_tables WHERE target = {})",
                ledger.text(&ledger.target_key(target))
            )
        });
    }
}
