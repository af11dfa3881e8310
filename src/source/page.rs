//! Reads a split from a SQL server, up to a limit, and says what is left of it.

use std::ops::ControlFlow::{self, Break, Continue};

use async_trait::async_trait;
use tokio::sync::mpsc;

use super::SplitRead;
use crate::model::{Cursor, Key, Reason, Result, RowBatch, Split};
use crate::split::{AccessPath, Paging, Select, SqlDialect};

const BATCH_BYTES: usize = 1 << 20;

#[async_trait]
pub trait PageReads: Send {
    /// Gives the key that the page ends on, if more rows may follow.
    async fn send_page(&mut self, select: Select<'_>, paging: &Paging<'_>, page: Page<'_>) -> Result<Option<Key>>;

    /// The last key in the select's order, if it can be known.
    async fn last_key(&mut self, select: Select<'_>) -> Result<Option<Key>>;
}

/// See [`super::Views::read_split`].
pub async fn read_split(
    session: &mut impl PageReads,
    dialect: &dyn SqlDialect,
    read: &SplitRead<'_>,
    paths: &[AccessPath],
    out: mpsc::Sender<RowBatch>,
) -> Result<Vec<Split>> {
    let paging = Paging::of(read.subject, read.split, paths);
    let select = Select::all(dialect, read.subject.table).split(read.split)?.along(paging.path, paging.order.clone());
    let limit = read.limit.filter(|_| !paging.order.is_empty()).map(|limit| limit.max(1));
    let page = Page { read, out, limit, sent: 0, last: None };
    let Some(after) = session.send_page(select.clone(), &paging, page).await? else { return Ok(Vec::new()) };
    // Later rows reach the sink through the log, so the copy need not chase them.
    let through = match &read.split.cursor {
        Some(cursor) => cursor.through.clone(),
        None => session.last_key(if paging.ranged { select } else { select.unconditional() }).await?,
    };
    Ok(vec![Split { cursor: Some(Cursor { order: paging.order, after, through }), ..read.split.clone() }])
}

/// Takes the batches of one query, and passes them on up to the limit.
pub struct Page<'a> {
    read: &'a SplitRead<'a>,
    out: mpsc::Sender<RowBatch>,
    pub limit: Option<u64>,
    sent: u64,
    /// The key of the row that reached the limit.
    last: Option<Key>,
}

impl Page<'_> {
    pub fn query(&self, select: &Select<'_>) -> String {
        select.page_sql(self.read.wanted, self.limit)
    }

    /// At the limit, asking for two reads past the one row that can be left, to the end of the result.
    pub fn next_rows(&self) -> usize {
        let left = self.limit.map_or(u64::MAX, |limit| limit - self.sent);
        let rows = if left == 0 { 2 } else { left.min(self.read.subject.settings.fetch_size.max(1).into()) };
        rows.try_into().unwrap_or(usize::MAX)
    }

    pub fn next_bytes(&self) -> usize {
        if self.last.is_some() { usize::MAX } else { BATCH_BYTES }
    }

    /// Ends with the key of the last row sent, if the limit kept back another.
    pub async fn take(&mut self, select: &Select<'_>, batch: RowBatch) -> Result<ControlFlow<Option<Key>>> {
        let Some(row) = batch.rows().next_back() else { return Ok(Break(None)) };
        if self.last.is_some() {
            return Ok(Break(self.last.take()));
        }
        self.sent += batch.len() as u64;
        self.last = (self.limit == Some(self.sent)).then(|| row.key(select.sorted_positions()));
        self.out.send(batch).await.map_err(|_| Reason::Contention.because("the split's writer has stopped"))?;
        Ok(Continue(()))
    }
}
