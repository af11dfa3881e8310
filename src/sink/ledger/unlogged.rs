//! What the ledger keeps of changes that the log does not show: each table's ancestry, its request to be mended, and
//! the draft of a target that it has yet to start on.
//!
//! A request is a random number for each kind of damage. Asking again replaces the number, so a mend that began
//! before does not end the new request.

use std::collections::{BTreeMap, HashMap};

use super::{Ledger, Stage, TableSetup, Txn, from_json, integer, random_id, tables};
use crate::model::{Ancestry, Damage, Position, Result, Row};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MendRequest {
    wrong_rows: i64,
    extra_rows: i64,
    /// Reads like `foreign key fk_user cascaded`.
    pub cause: String,
}

impl MendRequest {
    pub fn damage(&self) -> Damage {
        Damage { wrong_rows: self.wrong_rows != 0, extra_rows: self.extra_rows != 0 }
    }

    pub(super) const COLUMNS: &str = "u.wrong_rows, u.extra_rows, u.cause";

    /// From [`Self::COLUMNS`], of which the first is at `at`.
    pub(super) fn read(row: Row<'_>, at: usize) -> Result<Option<Self>> {
        let request =
            Self { wrong_rows: integer(row, at)?, extra_rows: integer(row, at + 1)?, cause: row.text(at + 2) };
        Ok((request.damage() != Damage::default()).then_some(request))
    }
}

/// How far a share can be taken for the source's table at the stream's position.
pub struct Standing {
    pub is_copied: bool,
    pub since: Option<Position>,
    pub seen: Option<Position>,
    /// What has been asked to be mended.
    pub damage: Damage,
}

pub(super) const JOIN: &str = "LEFT JOIN _tablesync_unlogged u ON u.source_id = t.source_id AND u.id = t.id";
const ROWS_PER_STATEMENT: usize = 500;

impl Ledger {
    /// A table that has just started has no entry. One from format 1, which missed cascades, has `None`.
    pub async fn ancestries(&mut self, ids: &[i64]) -> Result<HashMap<i64, Option<Ancestry>>> {
        let mut found = HashMap::new();
        if !self.has_unlogged() {
            return Ok(found);
        }
        for ids in ids.chunks(ROWS_PER_STATEMENT) {
            let query = format!("SELECT id, ancestry FROM _tablesync_unlogged WHERE {}", self.these_tables(ids));
            for row in self.query(&query).await?.rows() {
                found.insert(integer(row, 0)?, from_json(row, 1)?);
            }
        }
        Ok(found)
    }

    /// Ends the parts of the request that have not been made again since it was read.
    pub async fn finish_mend(&mut self, id: i64, request: &MendRequest) -> Result<()> {
        let MendRequest { wrong_rows, extra_rows, .. } = request;
        let update = format!(
            "UPDATE _tablesync_unlogged SET wrong_rows = CASE wrong_rows WHEN {wrong_rows} THEN 0 ELSE wrong_rows END, \
             extra_rows = CASE extra_rows WHEN {extra_rows} THEN 0 ELSE extra_rows END WHERE {}",
            self.this_table(id)
        );
        self.execute(&update).await
    }

    pub async fn draft(&mut self, id: i64) -> Result<Option<TableSetup>> {
        let found = self.query(&format!("SELECT draft FROM _tablesync_unlogged WHERE {}", self.this_table(id))).await?;
        found.rows().next().map_or(Ok(None), |row| from_json(row, 0))
    }

    pub async fn standing(&mut self, id: i64) -> Result<Option<Standing>> {
        let query = format!(
            "SELECT t.stage, t.splits_planned - t.splits_done, t.since, t.seen, {} \
             FROM _tablesync_tables t {JOIN} WHERE t.source_id = {} AND t.id = {id}",
            MendRequest::COLUMNS,
            self.id
        );
        let standing = |row: Row<'_>| {
            Ok(Standing {
                is_copied: matches!(tables::stage(row, 0)?, Stage::Planned | Stage::Uncopied)
                    && integer::<i64>(row, 1)? == 0,
                since: from_json(row, 2)?,
                seen: from_json(row, 3)?,
                damage: MendRequest::read(row, 4)?.map(|request| request.damage()).unwrap_or_default(),
            })
        };
        self.query(&query).await?.rows().next().map(standing).transpose()
    }

    pub(super) fn has_unlogged(&self) -> bool {
        self.format >= 2
    }

    pub(super) fn drop_unlogged(&self, id: i64) -> String {
        format!("DELETE FROM _tablesync_unlogged WHERE {}", self.this_table(id))
    }

    pub(super) fn these_tables(&self, ids: &[i64]) -> String {
        format!("source_id = {} AND id IN ({})", self.id, ids.iter().map(i64::to_string).collect::<Vec<_>>().join(", "))
    }

    /// Gives the tables their rows where they have none.
    fn set_unlogged(&self, ids: &[i64], assignments: &str) -> String {
        let these = self.these_tables(ids);
        format!(
            "INSERT INTO _tablesync_unlogged (source_id, id) SELECT source_id, id FROM _tablesync_tables WHERE {these} \
             AND id NOT IN (SELECT id FROM _tablesync_unlogged WHERE {these}); \
             UPDATE _tablesync_unlogged SET {assignments} WHERE {these}"
        )
    }
}

impl<Fence> Txn<'_, Fence> {
    pub fn keep_ancestries(&mut self, ancestries: &[(i64, Ancestry)]) {
        // Most tables have no keys, and so the same document.
        let mut by_document = BTreeMap::<_, Vec<_>>::new();
        for (id, ancestry) in ancestries {
            by_document.entry(self.ledger.json(ancestry)).or_default().push(*id);
        }
        for (document, ids) in by_document {
            for ids in ids.chunks(ROWS_PER_STATEMENT) {
                self.enter(|ledger| ledger.set_unlogged(ids, &format!("ancestry = {document}")));
            }
        }
    }

    /// Has the table's share compared with the source, and put right.
    pub fn request_mend(&mut self, id: i64, damage: Damage, cause: &str) {
        let token = |name: &str, is_asked| if is_asked { format!("{name} = {}, ", random_id()) } else { String::new() };
        let (wrong, extra) = (token("wrong_rows", damage.wrong_rows), token("extra_rows", damage.extra_rows));
        self.enter(|ledger| ledger.set_unlogged(&[id], &format!("{wrong}{extra}cause = {}", ledger.text(cause))));
    }

    /// Notes what a target is about to be created for, until the table starts.
    pub fn keep_draft(&mut self, id: i64, setup: &TableSetup) {
        self.enter(|it| it.set_unlogged(&[id], &format!("draft = {}", it.json(&setup.without_private_values()))));
    }
}
