//! Finds a share's rows by columns other than the key.

use async_trait::async_trait;

use super::Session;
use super::encode::{Encoder, literal};
use super::reads::restore;
use crate::model::{Result, Row, RowBatch};
use crate::mysql::sql;
use crate::sink::watch::Effect;
use crate::sink::{Matches, Target, guarded};

/// `head`, and then the table with the conditions.
fn statement(head: &str, encoder: &Encoder<'_>, columns: &[usize], rows: &[Row<'_>]) -> Result<Vec<u8>> {
    let mut statement = format!("{head} FROM {} WHERE {} AND ", encoder.table, encoder.in_share()).into_bytes();
    let names: Vec<_> = columns.iter().map(|column| encoder.slots[*column].name()).collect();
    sql::any_of(&mut statement, &names, rows, |out, row, part| literal(out, &encoder.slots[columns[part]], *row))?;
    Ok(statement)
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
        let encoder = Encoder::new(target)?;
        let selected = encoder.slots.iter().map(|slot| if wanted[slot.index] { slot.select() } else { "NULL".into() });
        let head = format!("SELECT {}", selected.collect::<Vec<_>>().join(", "));
        let mut query = statement(&head, &encoder, columns, rows)?;
        query.extend(format!(" LIMIT {limit}").as_bytes());
        let mut found = RowBatch::new(encoder.slots.len());
        restore(&encoder.slots, &self.read(target, query).await?, &mut found);
        Ok(found)
    }

    async fn delete_matching(&mut self, target: &Target, columns: &[usize], rows: &[Row<'_>]) -> Result<()> {
        let target = &*guarded::current(self, target).await?;
        let statement = statement("DELETE", &Encoder::new(target)?, columns, rows)?;
        self.write(target, Effect::Removes, &statement, &[]).await.map(drop)
    }
}
