//! How long tables have been in trouble, which tells a hold that heals by itself from one that does not.

use std::collections::HashMap;
use std::time::Instant;

use crate::api::{LongestHold, TablePhase, TableStatus};

/// When each table was first seen held. A new copy that ends in another hold does not start the time again.
#[derive(Default)]
pub struct HoldAges(HashMap<String, Instant>);

impl HoldAges {
    /// Takes note of all tables of the source, and gives the held one whose trouble began first.
    pub fn update(&mut self, tables: &[TableStatus], now: Instant) -> Option<LongestHold> {
        let since = |table: &TableStatus| match table.phase {
            TablePhase::Held => Some(self.0.get(&table.name).copied().unwrap_or(now)),
            TablePhase::Pending | TablePhase::Snapshotting => self.0.get(&table.name).copied(),
            TablePhase::Streaming | TablePhase::Completed => None,
        };
        self.0 = tables.iter().filter_map(|table| since(table).map(|since| (table.name.clone(), since))).collect();
        let held = tables.iter().filter(|table| table.phase == TablePhase::Held);
        let table = held.min_by_key(|table| self.0[&table.name])?;
        Some(LongestHold { table: table.clone(), seconds: (now - self.0[&table.name]).as_secs() })
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::TablePhase::{Held, Snapshotting, Streaming};
    use super::*;

    #[test]
    fn a_hold_ages_through_its_retries_until_the_table_streams() {
        let (mut ages, start) = (HoldAges::default(), Instant::now());
        for (second, a, b, longest) in [
            (0, Snapshotting, Held, Some(("b", 0))),
            (10, Held, Held, Some(("b", 10))),
            (20, Held, Snapshotting, Some(("a", 10))),
            (30, Streaming, Held, Some(("b", 30))),
            (40, Streaming, Streaming, None),
            (50, Streaming, Held, Some(("b", 0))),
        ] {
            let tables = [("a", a), ("b", b)].map(|(name, phase)| TableStatus {
                name: name.into(),
                phase,
                ..Default::default()
            });
            let found = ages.update(&tables, start + Duration::from_secs(second));
            assert_eq!(found.as_ref().map(|hold| (&*hold.table.name, hold.seconds)), longest, "at {second}");
        }
    }
}
