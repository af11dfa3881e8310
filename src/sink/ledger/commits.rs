//! Commits the work done under a claim, if the claim still stands.

use super::{Claim, Ledger, Task, from_json, integer};
use crate::model::{Position, Reason, Result, Split};

impl Ledger {
    /// Locks the claim and then its table, and gives the table's count of planned splits with `view` added to what it
    /// has seen. Fails if the claim has lost any of its splits.
    async fn prove(&mut self, claim: &Claim, view: Option<&Position>) -> Result<(u64, String)> {
        let own = self.this_claim(claim);
        let query = format!(
            "SELECT 1 FROM _tablesync_splits WHERE {own} FOR UPDATE; \
             SELECT splits_planned, seen FROM _tablesync_tables WHERE {} AND generation = {} \
             AND (SELECT COUNT(*) FROM _tablesync_splits WHERE {own}) = {} FOR UPDATE",
            self.this_table(claim.table_id),
            claim.generation,
            claim.splits
        );
        let found = self.query(&query).await?;
        let row = found.rows().next().ok_or_else(|| Reason::Contention.because("the claim on a split was revoked"))?;
        let mut seen: Option<Position> = from_json(row, 1)?;
        if let Some(view) = view {
            seen.get_or_insert_with(|| view.clone()).merge(view);
        }
        Ok((integer(row, 0)?, self.json(&seen)))
    }

    /// Commits the rows of a copy task. `rest` returns to the queue; `counts` says that a split's worth was done.
    pub async fn finish_copy(
        &mut self,
        claim: &Claim,
        view: Option<&Position>,
        rows: u64,
        rest: Vec<Split>,
        counts: bool,
    ) -> Result<()> {
        let (planned, seen) = self.prove(claim, view).await?;
        let rest: Vec<_> = rest.into_iter().map(Task::Copy).collect();
        let done = u64::from(counts || rest.is_empty()) + u64::from(claim.splits) - 1;
        let statements = format!(
            "{}; {}; UPDATE _tablesync_tables SET seen = {seen}, splits_planned = {}, splits_done = splits_done + {done}, \
             rows_copied = rows_copied + {rows} WHERE {}",
            self.replace_task(claim, rest.first()),
            self.queue(claim.table_id, planned + 1, rest.get(1..).unwrap_or_default()),
            planned + rest.len() as u64 + done - u64::from(claim.splits),
            self.this_table(claim.table_id)
        );
        self.commit_with(&statements).await
    }

    /// Commits a page of a sweep. After the last, the copy is planned.
    pub async fn finish_sweep(&mut self, claim: &Claim, view: Option<&Position>, next: Option<Task>) -> Result<()> {
        let (_, seen) = self.prove(claim, view).await?;
        let stage = if next.is_some() { "Sweeping" } else { "Planning" };
        let statements = format!(
            "{}; UPDATE _tablesync_tables SET seen = {seen}, stage = '{stage}' WHERE {}",
            self.replace_task(claim, next.as_ref()),
            self.this_table(claim.table_id)
        );
        self.commit_with(&statements).await
    }

    /// Commits splits of a table with no row identity. With `end`, the copy is complete as of that position.
    pub async fn finish_part(
        &mut self,
        claim: &Claim,
        splits: u64,
        rows: u64,
        end: Option<Option<&Position>>,
    ) -> Result<()> {
        self.prove(claim, None).await?;
        let this = self.this_table(claim.table_id);
        let mut statements = format!(
            "UPDATE _tablesync_tables SET splits_done = splits_done + {splits}, rows_copied = rows_copied + {rows} WHERE {this}"
        );
        if let Some(position) = end {
            let (position, done) = (self.json(&position), self.replace_task(claim, None));
            statements = format!(
                "{statements}; {done}; UPDATE _tablesync_tables SET stage = 'Planned', since = {position}, seen = {position}, \
                 splits_planned = splits_done WHERE {this}"
            );
        }
        self.commit_with(&statements).await
    }

    pub async fn finish_repair(&mut self, claim: &Claim, view: Option<&Position>) -> Result<()> {
        let (_, seen) = self.prove(claim, view).await?;
        let (done, this) = (self.replace_task(claim, None), self.this_table(claim.table_id));
        self.commit_with(&format!("{done}; UPDATE _tablesync_tables SET seen = {seen} WHERE {this}")).await
    }

    fn replace_task(&self, claim: &Claim, task: Option<&Task>) -> String {
        let own = self.this_claim(claim);
        match task {
            None => format!("DELETE FROM _tablesync_splits WHERE {own}"),
            Some(task) => format!(
                "DELETE FROM _tablesync_splits WHERE {own} AND number > {}; \
                 UPDATE _tablesync_splits SET task = {}, claim = NULL, holder = NULL, watermark = NULL, expires_at = NULL WHERE {own}",
                claim.number,
                self.json(task)
            ),
        }
    }
}
