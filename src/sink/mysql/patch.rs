//! Sets some columns of rows, and leaves the others as they are.

use super::columns::keep_clocks;
use super::encode::{Encoder, literal};
use super::rows::{DUPLICATE, check_warnings};
use super::{Session, compatibility};
use crate::model::{Result, Row};
use crate::sink::Target;
use crate::sink::keys::{displaced, is_written};
use crate::sink::watch::Effect;

impl Session {
    pub(super) async fn patch_rows(&mut self, target: &Target, columns: &[usize], rows: &[Row<'_>]) -> Result<()> {
        let encoder = Encoder::new(target)?;
        let slots = columns.iter().map(|column| &encoder.slots[*column]).filter(|slot| !slot.column.generated);
        let slots: Vec<_> = slots.collect();
        let can_displace = compatibility::other_unique_keys(&target.layout, &target.table).next().is_some();
        // The target's own clocks go on, as they do in an upsert.
        let own = target.table.columns.iter().filter(|column| !is_written(&target.layout, &column.name));
        let changed: Vec<_> = slots.iter().map(|slot| slot.column).chain(own).map(|it| it.name.as_str()).collect();
        let kept = keep_clocks(target, &changed);
        // One statement each, since the server keeps only the warnings of the last.
        for row in rows.chunks(1).filter(|_| !slots.is_empty()) {
            let mut statement = format!("UPDATE {} SET ", encoder.table).into_bytes();
            for slot in &slots {
                statement.extend(format!("{} = ", slot.name()).as_bytes());
                literal(&mut statement, slot, row[0])?;
                statement.push(b',');
            }
            statement.pop();
            statement.extend(format!("{kept} WHERE {} AND ", encoder.in_share()).as_bytes());
            encoder.has_key(&mut statement, row)?;
            match self.write(target, Effect::Keeps, &statement, &[]).await {
                Err(_) if self.connection.last_error() == Some(DUPLICATE) => return Err(displaced()),
                Ok(written) if written.outcome.affected == 0 && can_displace => return Err(displaced()),
                written => check_warnings(&encoder, &written?, row)?,
            }
        }
        Ok(())
    }
}
