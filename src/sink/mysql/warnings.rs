//! A warning means that the server changed a value. Its text may quote the value, so only the column is passed on.

use super::conversions::is_enum;
use super::encode::Encoder;
use crate::model::{Column, Reason, Result, Row, RowBatch};
use crate::sink::pipeline::Statement;
use crate::sink::watch::Effect;

const TRUNCATED: u32 = 1265;

/// Those of one statement.
pub struct Warnings {
    pub count: u16,
    /// As SHOW WARNINGS lists them.
    pub listed: RowBatch,
    pub is_traced: bool,
}

impl Warnings {
    /// Deprecations, advice on statement-based logging, and the trace's failure to print an emoji.
    fn is_harmless(&self, warning: Row<'_>) -> bool {
        matches!((warning.parse(1), self.is_traced), (Some(1287 | 1592 | 1681), _) | (Some(1300), true))
    }

    /// Then only reading the rows back shows whether they were changed. A user may not raise `max_error_count`.
    pub fn are_hidden(&self, statement: &Statement<'_>) -> bool {
        statement.rows.is_some() && (self.listed.len() < self.count.into() || self.count == u16::MAX)
    }

    pub fn judge(&self, statement: &Statement<'_>) -> Result<()> {
        match &statement.rows {
            _ if self.count == 0 || statement.effect == Effect::Removes => Ok(()),
            Some(rows) => self.judge_rows(&Encoder::new(statement.target)?, rows),
            None if self.listed.rows().filter(|it| self.is_harmless(*it)).count() >= self.count.into() => Ok(()),
            None => Err(Reason::ValueRejected.because("the target changed a value while a column was filled in")),
        }
    }

    fn judge_rows(&self, encoder: &Encoder<'_>, rows: &[Row<'_>]) -> Result<()> {
        for warning in self.listed.rows() {
            let (code, text) = (warning.parse(1).unwrap_or(0), warning.text(2));
            let (text, number) = text.rsplit_once(" at row ").unwrap_or((&text, ""));
            let named = |column: &&Column| {
                text.ends_with(&format!(" '{}'", column.name)) || text.ends_with(&format!(".`{}`", column.name))
            };
            let column = encoder.slots.iter().map(|slot| slot.column).find(named);
            // We send only positions that exist, so this is the source's own error value, stored as it is.
            let is_enum_error = code == TRUNCATED && column.is_some_and(|column| is_enum(&column.kind));
            if !is_enum_error && !self.is_harmless(warning) {
                let row = number.parse::<usize>().ok().and_then(|number| rows.get(number.checked_sub(1)?));
                let place = column.map_or("the server".into(), |column| format!("column {}", column.name));
                return Err(encoder.rejected(row.copied(), &format!("{place} would change a value (warning {code})")));
            }
        }
        Ok(())
    }
}
