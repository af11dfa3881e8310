//! Reads a share back, in the form that the source would give its rows.

use async_trait::async_trait;
use tokio::sync::mpsc;

use super::encode::{Encoder, Slot, in_share, is_live, list, literal};
use super::types::{Clock, Type};
use super::{Session, names};
use crate::model::{Checksum, ChecksumRequest, ColumnType, Hashing, Reason, Result, RowBatch, Split, Value};
use crate::postgres::dialect::POSTGRES;
use crate::postgres::{checksum, sql};
use crate::sink::likeness::{Likeness, are_whole_numbers};
use crate::sink::{Reads, Selection, Target};
use crate::split::Select;

fn select_rows(encoder: &Encoder<'_>, is_wanted: impl Fn(usize) -> bool, condition: &str) -> String {
    let select = |slot: &Slot<'_>| if is_wanted(slot.index) { format!("t.{}", slot.name()) } else { "NULL".into() };
    let selected = encoder.slots.iter().map(select).collect::<Vec<_>>().join(", ");
    format!("SELECT {selected} FROM {} t WHERE {condition}", encoder.table)
}

fn in_split(target: &Target, split: &Split) -> Result<String> {
    // All of a target's types are native. Among a source's, only money and times with a zone look like these.
    let mut table = target.table.clone();
    for column in &mut table.columns {
        if matches!(Type::of(&column.kind), Type::Numeric(_) | Type::Clock(Clock::Timestamp, _)) {
            column.kind = column.kind.plain().clone();
        }
    }
    Ok(format!("{} AND {}", is_live(target), Select::all(POSTGRES, &table).split(split)?.condition()))
}

fn prints_alike(source: &ColumnType, target: &ColumnType) -> bool {
    match (Type::of(source), Type::of(target)) {
        (Type::Integer(_), Type::Integer(_)) | (Type::Text(_), Type::Text(_)) => true,
        (source, target) => source == target,
    }
}

/// The two servers may sort text in different ways.
fn orders_alike(source: &ColumnType, target: &ColumnType) -> bool {
    let kind = Type::of(source);
    are_whole_numbers(source, target)
        || kind == Type::of(target) && matches!(kind, Type::Numeric(_) | Type::Date | Type::Clock(..) | Type::Uuid)
}

impl Session {
    async fn select_keys(
        &mut self,
        target: &Target,
        within: &Split,
        after: Option<&[Value]>,
        limit: u64,
    ) -> Result<RowBatch> {
        let encoder = Encoder::new(target, &self.policy)?;
        let (key, handle) = (encoder.key(), encoder.handle()?);
        let order = list("t.", &handle);
        let bound = after.map_or("TRUE".into(), |after| {
            let values: Vec<_> = after.iter().map(|value| literal(value.as_deref())).collect();
            format!("({order}) > ({})", values.join(", "))
        });
        let query = format!(
            "SELECT {}, {order} FROM {} t WHERE {} AND {bound} ORDER BY {order} LIMIT {limit}",
            list("t.", &key),
            encoder.table,
            in_split(target, within)?
        );
        let mut page = RowBatch::new(key.len() + handle.len());
        for (at, printed) in self.read(target, query).await?.rows().flat_map(|row| row.values().enumerate()) {
            page.push(printed.map(|it| key.get(at).map_or(it.into(), |slot| slot.codec.read(it))).as_deref());
        }
        Ok(page)
    }
}

#[async_trait]
impl Reads for Session {
    async fn select(&mut self, target: &Target, selection: Selection<'_>) -> Result<RowBatch> {
        let any = |condition| format!("SELECT 1 FROM {} t WHERE {condition} LIMIT 1", sql::table(&target.table.name));
        match selection {
            Selection::AnyRow => {
                let found = self.read(target, any(is_live(target))).await?;
                if found.is_empty() {
                    self.guard.watch.expect_no_rows(target);
                }
                Ok(found)
            }
            Selection::AnyValue(column) => {
                self.read(target, any(format!("num_nulls({}) = 0", names::in_target(target, column)))).await
            }
            Selection::AnyOwnValue(column) => {
                let has_value = format!("{} AND num_nulls({}) = 0", in_share(target), names::in_target(target, column));
                self.read(target, any(has_value)).await
            }
            Selection::Keys { within, after, limit } => self.select_keys(target, within, after, limit).await,
            Selection::Matching { columns, rows, wanted, limit } => {
                let encoder = Encoder::new(target, &self.policy)?;
                let mut found = RowBatch::new(encoder.slots.len());
                for condition in encoder.matching(columns, rows) {
                    let query = select_rows(&encoder, |column| wanted[column], &condition);
                    let printed = self.read(target, format!("{query} LIMIT {}", limit - found.len())).await?;
                    for (slot, printed) in printed.rows().flat_map(|row| encoder.slots.iter().zip(row.values())) {
                        found.push(printed.map(|printed| slot.codec.read(printed)).as_deref());
                    }
                }
                Ok(found)
            }
        }
    }

    async fn scan(&mut self, target: &Target, out: mpsc::Sender<RowBatch>) -> Result<()> {
        let encoder = Encoder::new(target, &self.policy)?;
        let (settings, query) = (self.usual_settings().await?, select_rows(&encoder, |_| true, &is_live(target)));
        // This one tells whose lock it has waited for.
        self.read(target, format!("{query} LIMIT 0")).await?;
        let mut stream = self.connection.stream(settings + &query);
        let read = |column: usize, printed: &[u8], out: &mut Vec<u8>| {
            out.extend_from_slice(&encoder.slots[column].codec.read(printed));
        };
        loop {
            match stream.next_batch(1024, 1 << 20, read).await? {
                rows if rows.is_empty() => return Ok(()),
                rows => {
                    out.send(rows)
                        .await
                        .map_err(|_| Reason::Contention.because("a scan of the target was given up"))?;
                }
            }
        }
    }

    fn has_checksums(&self, target: &Target, hashing: Hashing, split_columns: &[String]) -> bool {
        split_columns.iter().all(|name| names::column_name(name) == name.as_str())
            && Likeness { prints: prints_alike, orders: orders_alike }.holds(target, hashing, split_columns)
    }

    async fn checksum(&mut self, target: &Target, request: ChecksumRequest<'_>) -> Result<Option<Checksum>> {
        let encoder = Encoder::new(target, &self.policy)?;
        let from = format!("{} t WHERE {}", encoder.table, in_split(target, request.split)?);
        let columns = encoder.slots.iter().map(|slot| (format!("t.{}", slot.name()), &slot.column.kind));
        let answer = self.read(target, checksum::query(columns, &from, request)).await?;
        checksum::read(self.connection.server(), &answer)
    }
}
