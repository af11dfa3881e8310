//! Reads splits inside a consistent view.

use std::ops::Bound::{Excluded, Included, Unbounded};
use std::ops::ControlFlow::Break;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::mpsc;

use super::{Session, indexes};
use crate::model::{ColumnType, Key, Reason, Result, RowBatch, Split, TableDefinition, same_name};
use crate::mysql::dialect::{MYSQL, PORTABLE_MYSQL};
use crate::mysql::{catalog, sql, value_too_large};
use crate::source::page::{self, Page, PageReads};
use crate::source::{SplitRead, Views};
use crate::split::{Paging, Probe, Select, Subject};

/// A share-mode count over the split: it waits for the commits in flight that changed the split's rows.
pub(super) fn locking_count(subject: Subject<'_>, split: &Split) -> Vec<u8> {
    let table = subject.table;
    // A read that one secondary index answers locks only that index, and would pass a change to another column.
    let mut counts = vec!["COUNT(*)".to_owned()];
    for index in &table.indexes {
        let covered = || index.parts.iter().chain(table.identity().into_iter().flat_map(|key| &key.parts));
        let mut stored = table.columns.iter().filter(|column| !column.generated);
        let outside = stored.find(|column| !covered().any(|part| same_name(&part.column, &column.name)));
        let count = outside.map(|column| format!("COUNT(LENGTH({}))", sql::name(&column.name)));
        counts.extend(count.filter(|count| !counts.contains(count)));
    }
    // If the split no longer fits the table, the whole table covers it.
    let select = Select::all(MYSQL, table).split(split).unwrap_or_else(|_| Select::all(MYSQL, table));
    format!("{} LOCK IN SHARE MODE", select.sql(&counts.join(", "))).into()
}

#[async_trait]
impl Views for Session {
    async fn open_view(&mut self, timeout: Duration) -> Result<()> {
        let seconds = timeout.as_secs();
        let script = format!(
            "SET @waits = @@wait_timeout, @writes = @@net_write_timeout, wait_timeout = {seconds}, \
             net_write_timeout = {seconds}; START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY"
        );
        self.connection.execute(script).await.map(drop)
    }

    async fn pin_table(&mut self, table: &TableDefinition) -> Result<()> {
        // Any read takes the metadata lock, and the transaction keeps it.
        let (pin, flavor) = (format!("SELECT 1 FROM {} LIMIT 0", sql::table(&table.name)), self.connection.flavor());
        let queries = [&pin, &indexes::show_indexes(table), &catalog::columns_query(&table.name, flavor)];
        let [_, shown, columns] = self.connection.query_all(queries.map(String::as_str)).await?;
        let paths = indexes::access_paths(&shown, flavor);
        let columns: Vec<_> = columns.rows().map(catalog::column).collect();
        let mut pairs = columns.iter().zip(&table.columns);
        if columns.len() != table.columns.len() || !pairs.all(|(a, b)| same_name(&a.name, &b.name) && a.kind == b.kind)
        {
            return Err(Reason::SchemaChanged.because("the table's columns changed during its copy"));
        }
        self.pinned = Some((table.name.clone(), paths));
        Ok(())
    }

    async fn read_split(&mut self, read: SplitRead<'_>, out: mpsc::Sender<RowBatch>) -> Result<Vec<Split>> {
        let table = read.subject.table;
        let paths = match &self.pinned {
            Some((name, paths)) if *name == table.name => paths.clone(),
            _ => self.access_paths(table).await?,
        };
        page::read_split(self, MYSQL, &read, &paths, out).await
    }

    async fn close_view(&mut self) -> Result<()> {
        self.pinned = None;
        let script = "COMMIT AND NO CHAIN NO RELEASE; SET wait_timeout = @waits, net_write_timeout = @writes";
        self.connection.execute(script).await.map(drop)
    }

    fn predicate(&self, table: &TableDefinition, split: &Split) -> Result<String> {
        Ok(Select::all(PORTABLE_MYSQL, table).split(split)?.condition())
    }
}

#[async_trait]
impl PageReads for Session {
    async fn send_page(
        &mut self,
        mut select: Select<'_>,
        paging: &Paging<'_>,
        mut page: Page<'_>,
    ) -> Result<Option<Key>> {
        if paging.exact {
            return self.send(&select, page).await;
        }
        // A sort looks only at the start of long values, so it may propose a page's end but must not define the page.
        let (order, mut end) = (&paging.order, None);
        if let Some(limit) = page.limit.take() {
            let mut search = select.clone();
            search.order.truncate(paging.sorted);
            if search.order.is_empty() {
                search.conditions.push(format!("{} >= ''", sql::name(&order[0].column)));
            }
            let mut found = self.keys(search.keys_sql(&search.columns(order)?, limit - 1, 2)).await?;
            end = (found.len() == 2).then(|| found.swap_remove(0));
        }
        select = select.between(order, Unbounded, end.as_ref().map_or(Unbounded, Included))?;
        self.send(&select.unordered(), page).await.map(|_| end)
    }

    async fn last_key(&mut self, select: Select<'_>) -> Result<Option<Key>> {
        let (order, columns) = (select.order.clone(), select.columns(&select.order)?);
        let Some(last) = self.keys(select.clone().backwards().keys_sql(&columns, 0, 1)).await?.pop() else {
            return Ok(None);
        };
        // The order is not to be trusted: MySQL may read a range of one value forwards when asked to go backwards.
        let later = select.unordered().between(&order, Excluded(&last), Unbounded)?;
        Ok(self.keys(later.keys_sql(&columns, 0, 1)).await?.is_empty().then_some(last))
    }
}

impl Session {
    async fn send(&mut self, select: &Select<'_>, mut page: Page<'_>) -> Result<Option<Key>> {
        let (columns, server) = (&select.table.columns, self.connection.server().to_owned());
        let documents: Vec<_> = (0..columns.len()).filter(|at| columns[*at].kind == ColumnType::Json).collect();
        let mut stream = self.connection.stream(page.query(select).as_bytes()).await?;
        loop {
            let batch = stream.next_batch(page.next_rows(), page.next_bytes()).await?;
            // The warning comes only after the last row, and the sink would refuse the empty document before that.
            if batch.rows().any(|row| documents.iter().any(|column| row.get(*column) == Some(b""))) {
                return Err(value_too_large(&server));
            }
            if let Break(end) = page.take(select, batch).await? {
                return Ok(end);
            }
        }
    }
}
