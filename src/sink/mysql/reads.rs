//! Reads a share back, in the form that the source would give its rows.

use async_trait::async_trait;
use tokio::sync::mpsc;

use super::Session;
use super::encode::{Encoder, in_share, is_live};
use super::slots::Slot;
use crate::model::{Checksum, ChecksumRequest, ColumnType, Hashing, Reason, Result, RowBatch, Split, Value};
use crate::mysql::dialect::MYSQL;
use crate::mysql::{checksum, sql};
use crate::sink::keys::handle_columns;
use crate::sink::likeness::{Likeness, are_whole_numbers};
use crate::sink::{Reads, Selection, Target};
use crate::split::Select;

/// With many more keys in a condition, the optimizer gives up on the index.
pub const KEYS_PER_STATEMENT: usize = 500;

/// The table and the conditions, for after FROM.
fn share(target: &Target, split: &Split) -> Result<String> {
    let condition = Select::all(MYSQL, &target.table).split(split)?.condition();
    Ok(format!("{} WHERE {} AND {condition}", sql::table(&target.table.name), is_live(target)))
}

fn select_rows(target: &Target, slots: &[Slot<'_>], is_wanted: impl Fn(usize) -> bool) -> Result<String> {
    let list = slots.iter().map(|slot| if is_wanted(slot.index) { slot.select() } else { "NULL".into() });
    let list = list.collect::<Vec<_>>().join(", ");
    Ok(format!("SELECT {list} FROM {}", share(target, &Split::whole())?))
}

fn restore(slots: &[Slot<'_>], rows: &RowBatch, out: &mut RowBatch) {
    for (slot, value) in rows.rows().flat_map(|row| slots.iter().zip(row.values())) {
        out.push(value.map(|value| slot.restore(value)).as_deref());
    }
}

fn prints_alike(source: &ColumnType, target: &ColumnType) -> bool {
    use ColumnType as T;
    match (source, target) {
        (T::Text { encoding: from, .. }, T::Text { encoding, .. }) => {
            from.charset == encoding.charset || from.charset == "utf8mb3" && encoding.charset == "utf8mb4"
        }
        (T::Enum { labels: from, .. }, T::Enum { labels, .. })
        | (T::Set { labels: from, .. }, T::Set { labels, .. }) => labels.starts_with(from),
        (T::Decimal { scale: from, .. }, T::Decimal { scale, .. }) => from == scale,
        (T::Integer { .. }, T::Integer { .. }) | (T::Binary { .. }, T::Binary { .. }) | (T::Float, T::Double) => true,
        _ => source == target,
    }
}

impl Session {
    async fn select_keys(
        &mut self,
        target: &Target,
        within: &Split,
        after: Option<&[Value]>,
        limit: u64,
    ) -> Result<RowBatch> {
        let (encoder, columns) = (Encoder::new(target)?, handle_columns(target)?);
        let key = encoder.key();
        let names: Vec<_> = columns.iter().map(|column| sql::name(&column.name)).collect();
        let selected = key.iter().map(|slot| slot.select()).chain(columns.iter().map(|column| sql::select(column)));
        let selected = selected.collect::<Vec<_>>().join(", ");
        let mut query = format!("SELECT {selected} FROM {}", share(target, within)?).into_bytes();
        if let Some(after) = after {
            // Written out, because the server reads no index range for a comparison of tuples.
            query.extend(b" AND (FALSE");
            for last in 0..names.len() {
                for part in 0..=last {
                    let (joint, sign) = (if part == 0 { "OR" } else { "AND" }, if part == last { '>' } else { '=' });
                    query.extend(format!(" {joint} {} {sign} ", names[part]).as_bytes());
                    sql::literal(&mut query, &columns[part].kind, after.get(part).and_then(Option::as_deref));
                }
            }
            query.push(b')');
        }
        query.extend(format!(" ORDER BY {} LIMIT {limit}", names.join(", ")).as_bytes());
        let mut page = RowBatch::new(key.len() + columns.len());
        for (at, value) in self.read(target, query).await?.rows().flat_map(|row| row.values().enumerate()) {
            page.push(value.map(|it| key.get(at).map_or(it.into(), |slot| slot.restore(it))).as_deref());
        }
        Ok(page)
    }
}

#[async_trait]
impl Reads for Session {
    async fn select(&mut self, target: &Target, selection: Selection<'_>) -> Result<RowBatch> {
        match selection {
            Selection::AnyRow => {
                let found =
                    self.read(target, format!("SELECT 1 FROM {} LIMIT 1", share(target, &Split::whole())?)).await?;
                if found.is_empty() {
                    self.guard.watch.expect_no_rows(target);
                }
                Ok(found)
            }
            Selection::AnyValue(column) => {
                let (table, column) = (sql::table(&target.table.name), sql::name(column));
                self.read(target, format!("SELECT 1 FROM {table} WHERE {column} IS NOT NULL LIMIT 1")).await
            }
            Selection::AnyOwnValue(column) => {
                let (table, column, share) = (sql::table(&target.table.name), sql::name(column), in_share(target));
                self.read(target, format!("SELECT 1 FROM {table} WHERE {share} AND {column} IS NOT NULL LIMIT 1")).await
            }
            Selection::Keys { within, after, limit } => self.select_keys(target, within, after, limit).await,
            Selection::Matching { columns, rows, wanted, limit } => {
                let encoder = Encoder::new(target)?;
                let mut found = RowBatch::new(encoder.slots.len());
                for rows in rows.chunks(KEYS_PER_STATEMENT) {
                    let mut query =
                        (select_rows(target, &encoder.slots, |column| wanted[column])? + " AND ").into_bytes();
                    encoder.matches(&mut query, columns, rows)?;
                    query.extend(format!(" LIMIT {}", limit - found.len()).as_bytes());
                    restore(&encoder.slots, &self.read(target, query).await?, &mut found);
                }
                Ok(found)
            }
        }
    }

    async fn scan(&mut self, target: &Target, out: mpsc::Sender<RowBatch>) -> Result<()> {
        let slots = Encoder::new(target)?.slots;
        let query = select_rows(target, &slots, |_| true)?;
        // This one tells whose lock it has waited for.
        self.read(target, format!("{query} LIMIT 0")).await?;
        let mut stream = self.connection.stream(query.as_bytes()).await?;
        loop {
            let (rows, mut restored) = (stream.next_batch(1024, 1 << 20).await?, RowBatch::new(slots.len()));
            if rows.is_empty() {
                return Ok(());
            }
            restore(&slots, &rows, &mut restored);
            out.send(restored).await.map_err(|_| Reason::Contention.because("a scan of the target was given up"))?;
        }
    }

    fn has_checksums(&self, target: &Target, hashing: Hashing, split_columns: &[String]) -> bool {
        let orders = |source: &ColumnType, target: &ColumnType| are_whole_numbers(source, target) || source == target;
        Likeness { prints: prints_alike, orders }.holds(target, hashing, split_columns)
    }

    async fn checksum(&mut self, target: &Target, request: ChecksumRequest<'_>) -> Result<Option<Checksum>> {
        let columns: Vec<_> = Encoder::new(target)?.slots.iter().map(|slot| slot.column).collect();
        checksum(&mut self.connection, &columns, &share(target, request.split)?, request).await
    }
}
