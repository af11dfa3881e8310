//! Reads a target back. Values come in the form that the source would give them.

use async_trait::async_trait;
use tokio::sync::mpsc;

use super::Target;
use crate::model::{Checksum, ChecksumRequest, Hashing, Result, Row, RowBatch, Split, Value};

/// Which rows of a share to read. Those that are marked as deleted count as absent, but for their values.
#[derive(Clone, Copy)]
pub enum Selection<'a> {
    /// One row, with any values.
    AnyRow,
    /// One row of any share whose column of this name is not NULL.
    AnyValue(&'a str),
    /// The same, of this share.
    AnyOwnValue(&'a str),
    /// Each key in the layout's order, followed by its handle: the same key in the sink's own form and order. `within`
    /// is the whole table unless `has_checksums` holds for it. `after` is a handle from the page before.
    Keys { within: &'a Split, after: Option<&'a [Value]>, limit: u64 },
    /// The rows whose `columns` equal those of one of `rows`, as the target's columns compare. `rows` have all of the
    /// layout's columns, and no NULL in these. A column that is not `wanted` comes back as NULL.
    Matching { columns: &'a [usize], rows: &'a [Row<'a>], wanted: &'a [bool], limit: usize },
}

/// Keys of a share, in the target's order.
pub struct KeyPage {
    pub keys: RowBatch,
    pub handles: RowBatch,
}

#[async_trait]
pub trait Reads: Send {
    async fn select(&mut self, target: &Target, selection: Selection<'_>) -> Result<RowBatch>;

    /// Sends all rows of the share, in batches of bounded size.
    async fn scan(&mut self, target: &Target, out: mpsc::Sender<RowBatch>) -> Result<()>;

    /// Whether a split on these columns means the same rows here as in the source, and is found by an index, and
    /// whether equal rows give equal checksums.
    fn has_checksums(&self, _target: &Target, _hashing: Hashing, _split_columns: &[String]) -> bool {
        false
    }

    async fn checksum(&mut self, _target: &Target, _request: ChecksumRequest<'_>) -> Result<Option<Checksum>> {
        Ok(None)
    }

    async fn has_rows(&mut self, target: &Target) -> Result<bool> {
        Ok(!self.select(target, Selection::AnyRow).await?.is_empty())
    }

    /// The rows that have the keys of `rows`.
    async fn read_rows(&mut self, target: &Target, rows: &[Row<'_>]) -> Result<RowBatch> {
        let (columns, wanted) = (&target.layout.key_columns(), &vec![true; target.layout.columns.len()]);
        self.select(target, Selection::Matching { columns, rows, wanted, limit: usize::MAX / 2 }).await
    }

    async fn read_keys(
        &mut self,
        target: &Target,
        within: &Split,
        after: Option<&[Value]>,
        limit: u64,
    ) -> Result<KeyPage> {
        let (found, width) =
            (self.select(target, Selection::Keys { within, after, limit }).await?, target.layout.key.len());
        let mut page = KeyPage { keys: RowBatch::new(width), handles: RowBatch::new(width) };
        for (at, value) in found.rows().flat_map(|row| row.values().enumerate()) {
            if at < width { &mut page.keys } else { &mut page.handles }.push(value);
        }
        Ok(page)
    }
}
