//! Decides how to cut a table into splits.
//!
//! A plan is a list of rising cuts. Each split starts at the very value at which the one before it ends, the first and
//! the last are open, and NULL has a split of its own. So each row is in exactly one split whatever the statistics
//! said: they only decide how even the splits are.

mod choose;
mod column;
mod cutter;
mod factor;
mod moment;
mod paging;
mod plan;
mod probe;
mod ruler;
mod scale;
mod select;
mod survey;
mod zones;

use serde::{Deserialize, Serialize};

pub use self::column::check;
pub use self::moment::Moment;
pub use self::paging::Paging;
pub use self::plan::{Plan, rows_per_split};
pub use self::probe::*;
pub use self::select::{Relation, Select, SqlDialect, all_of, checksum_sql};
use crate::api::{SplitSettings, Strategy};
use crate::model::{KeyValue, TableDefinition};

/// A table as the planner and the split reader see it.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub table: &'a TableDefinition,
    /// Positions of the columns that identify a row; empty where none do.
    pub key: &'a [usize],
    /// Positions of the columns that are kept out of the sink. Splits are stored there, so none names their values.
    pub private: &'a [usize],
    pub settings: &'a SplitSettings,
}

impl Subject<'_> {
    fn is_private(self, column: &str) -> bool {
        self.table.position(column).is_some_and(|position| self.private.contains(&position))
    }

    fn split_size(self) -> u64 {
        self.settings.split_size.max(1).into()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Choice {
    pub strategy: Strategy,
    pub columns: Vec<String>,
    pub reason: String,
    pub estimated_rows: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub distribution_factor: Option<f64>,
    /// Set where zones were measured, even if they led to another strategy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub zone_map: Option<ZoneFigures>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ZoneFigures {
    /// 0 where no two zones share a key, and 1 where all cover the same keys.
    pub overlap: f64,
    /// The mean density of rows over the highest.
    pub uniform: f64,
}

/// How the rows lie over the range of the first split column.
#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    pub low: KeyValue,
    pub high: KeyValue,
    /// The share of the rows in each of some stretches of equal width.
    pub shares: Vec<f64>,
}
