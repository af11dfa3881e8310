//! Finds a share's rows by columns other than the key.

use async_trait::async_trait;

use super::Session;
use super::encode::{Encoder, Slot, to_seek};
use super::rows::is_in;
use crate::model::{Result, Row, RowBatch};
use crate::sink::{Matches, Target, guarded};

/// Between them they hold for all rows of `t` that match.
fn conditions(encoder: &Encoder<'_>, columns: &[usize], rows: &[Row<'_>]) -> Vec<String> {
    let slots: Vec<_> = columns.iter().map(|column| &encoder.slots[*column]).collect();
    to_seek(&slots, rows).iter().map(|set| is_in(encoder.target, &slots, set)).collect()
}

#[async_trait]
impl Matches for Session {
    async fn read_matching(
        &mut self,
        target: &Target,
        columns: &[usize],
        rows: &[Row<'_>],
        wanted: &[bool],
        limit: usize,
    ) -> Result<RowBatch> {
        let encoder = Encoder::new(target, &self.policy)?;
        let select = |slot: &Slot<'_>| if wanted[slot.index] { format!("t.{}", slot.name()) } else { "NULL".into() };
        let selected = encoder.slots.iter().map(select).collect::<Vec<_>>().join(", ");
        let mut found = RowBatch::new(encoder.slots.len());
        for condition in conditions(&encoder, columns, rows) {
            let query =
                format!("SELECT {selected} FROM {} t WHERE {condition} LIMIT {}", encoder.table, limit - found.len());
            let printed = self.read(target, query).await?;
            for (slot, printed) in printed.rows().flat_map(|row| encoder.slots.iter().zip(row.values())) {
                found.push(printed.map(|printed| slot.codec.read(printed)).as_deref());
            }
        }
        Ok(found)
    }

    async fn delete_matching(&mut self, target: &Target, columns: &[usize], rows: &[Row<'_>]) -> Result<()> {
        let target = &*guarded::current(self, target).await?;
        let encoder = Encoder::new(target, &self.policy)?;
        for condition in conditions(&encoder, columns, rows) {
            self.delete_where(target, &condition).await?;
        }
        Ok(())
    }
}
