//! Reads splits inside a consistent view.

use async_trait::async_trait;
use tokio::sync::mpsc;

use super::Session;
use super::select::{self, Select};
use crate::model::{ColumnType, Cursor, Key, Reason, Result, RowBatch, Sort, Split, TableDefinition, same_name};
use crate::mysql::predicate::{Conditions, all};
use crate::mysql::{Connection, catalog, sql, value_too_large};
use crate::source::{SplitRead, Views};
use crate::split::{Paging, Probe, Subject};

const BATCH_BYTES: usize = 1 << 20;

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
    let condition = all(Conditions::on(table).split(split).unwrap_or_default());
    format!("SELECT {} FROM {} WHERE {condition} LOCK IN SHARE MODE", counts.join(", "), sql::table(&table.name)).into()
}

#[async_trait]
impl Views for Session {
    async fn open_view(&mut self) -> Result<()> {
        self.connection.execute("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY").await.map(drop)
    }

    async fn pin_table(&mut self, table: &TableDefinition) -> Result<()> {
        // Any read takes the metadata lock, and the transaction keeps it.
        let (pin, flavor) = (format!("SELECT 1 FROM {} LIMIT 0", sql::table(&table.name)), self.connection.flavor());
        let queries = [pin, select::show_indexes(table), catalog::columns_query(&table.name, flavor)];
        let answers = self.connection.query_each(&queries).await?.into_iter().collect::<Result<Vec<_>>>()?;
        let paths = select::access_paths(&answers[1], flavor);
        let columns: Vec<_> = answers[2].rows().map(catalog::column).collect();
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
        let paging = Paging::of(read.subject, read.split, &paths);
        let conditions = Conditions::on(table).split(read.split)?;
        let select = Select { table, path: paging.path, conditions, order: paging.order.clone() };
        let mut reader = SplitReader { connection: &mut self.connection, read: &read, paging: &paging, select, out };
        let Some(after) = reader.page().await? else { return Ok(Vec::new()) };
        let through = match &read.split.cursor {
            Some(cursor) => cursor.through.clone(),
            None => reader.last_key().await?,
        };
        Ok(vec![Split { cursor: Some(Cursor { order: paging.order.clone(), after, through }), ..read.split.clone() }])
    }

    async fn close_view(&mut self) -> Result<()> {
        self.pinned = None;
        self.connection.execute("COMMIT AND NO CHAIN NO RELEASE").await.map(drop)
    }

    fn predicate(&self, table: &TableDefinition, split: &Split) -> Result<String> {
        Ok(all(Conditions::portable(table).split(split)?))
    }
}

struct SplitReader<'a> {
    connection: &'a mut Connection,
    read: &'a SplitRead<'a>,
    paging: &'a Paging<'a>,
    /// All that is left of the split, in the paging's order.
    select: Select<'a>,
    out: mpsc::Sender<RowBatch>,
}

impl SplitReader<'_> {
    /// Sends one page, and gives the key that it ends on if more rows may follow.
    async fn page(&mut self) -> Result<Option<Key>> {
        let order = &self.paging.order;
        let limit = self.read.limit.filter(|_| !order.is_empty()).map(|limit| limit.max(1));
        let mut page = self.select.clone();
        if self.paging.exact {
            return self.send(&page, limit).await;
        }
        // A sort looks only at the start of long values, so it may propose a page's end but must not define the page.
        let mut end = None;
        if let Some(limit) = limit {
            let mut search = self.select.clone();
            search.order.truncate(self.paging.sorted);
            if search.order.is_empty() {
                search.conditions.push(format!("{} >= ''", sql::name(&order[0].column)));
            }
            let mut found = search.keys(self.connection, order, limit - 1, 2).await?;
            end = (found.len() == 2).then(|| found.swap_remove(0));
        }
        if let Some(end) = &end {
            page.conditions.push(Conditions::on(page.table).through(order, end)?);
        }
        page.order.clear();
        self.send(&page, None).await?;
        Ok(end)
    }

    /// Gives the key of the last row sent if `limit` kept back another.
    async fn send(&mut self, page: &Select<'_>, limit: Option<u64>) -> Result<Option<Key>> {
        let table = page.table;
        let positions: Vec<usize> = page.order.iter().filter_map(|sort| table.position(&sort.column)).collect();
        let list = table.columns.iter().enumerate().map(|(position, column)| {
            let wanted = self.read.wanted.get(position) != Some(&false) || positions.contains(&position);
            if wanted { sql::select(column) } else { "NULL".into() }
        });
        let mut query = page.sql(&list.collect::<Vec<_>>().join(", "));
        if let Some(limit) = limit {
            query = format!("{query} LIMIT {}", limit.saturating_add(1));
        }

        let fetch_size = self.read.subject.settings.fetch_size.max(1) as usize;
        let mut room = limit.and_then(|limit| usize::try_from(limit).ok()).unwrap_or(usize::MAX);
        let (mut end, server) = (None, self.connection.server().to_owned());
        let documents: Vec<_> =
            (0..table.columns.len()).filter(|at| table.columns[*at].kind == ColumnType::Json).collect();
        let mut stream = self.connection.stream(query.as_bytes()).await?;
        while room > 0 {
            let batch = stream.next_batch(fetch_size.min(room), BATCH_BYTES).await?;
            if batch.is_empty() {
                return Ok(None);
            }
            // The warning comes only after the last row, and the sink would refuse the empty document before that.
            if batch.rows().any(|row| documents.iter().any(|column| row.get(*column) == Some(b""))) {
                return Err(value_too_large(&server));
            }
            room -= batch.len();
            if room == 0 {
                end = Some(batch.row(batch.len() - 1).key(positions.iter().copied()));
            }
            self.out.send(batch).await.map_err(|_| Reason::Contention.because("the split's writer has stopped"))?;
        }
        // Asking for two reads past the one row that can be left, to the end of the result.
        let more = !stream.next_batch(2, usize::MAX).await?.is_empty();
        Ok(end.filter(|_| more))
    }

    /// Where the split ends in this view. Later rows reach the sink through the log, so the copy need not chase them.
    async fn last_key(&mut self) -> Result<Option<Key>> {
        let order = &self.paging.order;
        let mut search = self.select.clone();
        search.order = order.iter().map(Sort::reversed).collect();
        if !self.paging.ranged {
            search.conditions.clear();
        }
        let Some(last) = search.keys(self.connection, order, 0, 1).await?.pop() else { return Ok(None) };
        // The order is not to be trusted: MySQL may read a range of one value forwards when asked to go backwards.
        search.order.clear();
        search.conditions.push(Conditions::on(search.table).after(order, &last)?);
        Ok(search.keys(self.connection, order, 0, 1).await?.is_empty().then_some(last))
    }
}
