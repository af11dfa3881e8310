//! Reads splits inside a snapshot.

use std::ops::ControlFlow::Break;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::mpsc;

use super::Session;
use super::lineage::COLUMNS;
use crate::model::{Key, Reason, Result, RowBatch, Split, TableDefinition};
use crate::postgres::dialect::{POSTGRES, rows_of};
use crate::postgres::{sql, values};
use crate::source::page::{self, Page, PageReads};
use crate::source::{SplitRead, Views};
use crate::split::{Paging, Probe, Select};

#[async_trait]
impl Views for Session {
    /// The snapshot is taken once the table is locked. One from before a rewrite would find the table empty.
    async fn open_view(&mut self, timeout: Duration) -> Result<()> {
        (self.in_transaction, self.view_timeout) = (true, timeout);
        Ok(())
    }

    /// One timeout is for a reader that asks nothing, and the other for one that stops reading an answer.
    async fn pin_table(&mut self, table: &TableDefinition) -> Result<()> {
        let timeout = self.view_timeout.as_millis();
        let query = format!(
            "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL idle_in_transaction_session_timeout = {timeout}; \
             SET LOCAL tcp_user_timeout = {timeout}; LOCK TABLE {} IN ACCESS SHARE MODE; \
             SELECT a.attrelid, a.attnum, a.attname, a.atttypid, a.atttypmod FROM pg_class c, {COLUMNS} \
             AND c.oid = {}::regclass ORDER BY a.attnum",
            rows_of(table),
            sql::text(&sql::table(&table.name))
        );
        let found = self.connection.query(query).await?;
        let found = found.rows().map(|row| (row.parse(0), row.parse(1), row.text(2), row.parse(3), row.parse(4)));
        let known = table.lineage.iter().flat_map(|lineage| {
            let attributes = lineage.attributes.iter();
            attributes
                .map(|it| (Some(lineage.id), Some(it.number), it.name.clone(), Some(it.type_id), Some(it.modifier)))
        });
        if found.eq(known) {
            Ok(())
        } else {
            Err(Reason::SchemaChanged.because("the table was altered or replaced during its copy"))
        }
    }

    async fn read_split(&mut self, read: SplitRead<'_>, out: mpsc::Sender<RowBatch>) -> Result<Vec<Split>> {
        let paths = self.access_paths(read.subject.table).await?;
        page::read_split(self, POSTGRES, &read, &paths, out).await
    }

    async fn close_view(&mut self) -> Result<()> {
        self.end_transaction().await
    }

    fn predicate(&self, table: &TableDefinition, split: &Split) -> Result<String> {
        Ok(Select::all(POSTGRES, table).split(split)?.condition())
    }
}

#[async_trait]
impl PageReads for Session {
    async fn send_page(&mut self, select: Select<'_>, _: &Paging<'_>, mut page: Page<'_>) -> Result<Option<Key>> {
        let (columns, select) = (&select.table.columns, if page.limit.is_some() { select } else { select.unordered() });
        let convert = |at: usize, text: &[u8], out: &mut Vec<u8>| values::canonical(&columns[at].kind, text, out);
        let mut stream = self.connection.stream(page.query(&select));
        loop {
            let batch = stream.next_batch(page.next_rows(), page.next_bytes(), convert).await?;
            if let Break(end) = page.take(&select, batch).await? {
                return Ok(end);
            }
        }
    }

    async fn last_key(&mut self, select: Select<'_>) -> Result<Option<Key>> {
        let columns = select.columns(&select.order)?;
        Ok(self.keys(select.backwards().keys_sql(&columns, 0, 1), &columns).await?.pop())
    }
}
