//! Turns cuts into splits, a batch at a time.

use serde::{Deserialize, Serialize};

use super::cutter::{Cuts, Even, Stretch, Zoned};
use super::{Choice, Keys, Probe, Subject, column};
use crate::api::SplitSettings;
use crate::model::{Column, ColumnType, Key, KeyValue, Length, Part, Result, Split, TableDefinition};

/// Bounds the query in which the server orders strings.
const MAX_RANKED: usize = 256;
/// Large rows come fewer to a split. Else it would be one reader's huge transaction, for which the stream waits.
const SPLIT_BYTES: u64 = 32 << 20;

/// A plan under way. It is small, and resumes from its serialized form, which therefore only ever grows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    pub(super) choice: Choice,
    stage: Stage,
    /// Where the next range starts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    last_cut: Option<Key>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    owes_null: bool,
    remaining: u64,
    /// In place of the setting, where rows are large.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) split_size: Option<u32>,
    /// The share was not swept beforehand, so each split that differs must be.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub renews: bool,
}

/// Where the next splits come from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Stage {
    Even(Even),
    Uneven(Stretch),
    Sampling(Stretch),
    ZoneMap(Zoned),
    Hash {
        next: u32,
        of: u32,
    },
    /// Only the split after the last cut is left.
    Last,
    Finished,
}

impl Plan {
    pub(super) fn new(choice: Choice, stage: Stage, splits: u64, nullable: bool) -> Self {
        let remaining = splits.saturating_add(nullable.into());
        Self { choice, stage, last_cut: None, owes_null: nullable, remaining, split_size: None, renews: false }
    }

    pub fn choice(&self) -> &Choice {
        &self.choice
    }

    /// At most `limit` further splits, and at least one unless the plan is finished.
    pub async fn next_splits(
        &mut self,
        probe: &mut dyn Probe,
        subject: Subject<'_>,
        limit: usize,
    ) -> Result<Vec<Split>> {
        // Work on a copy: a call that fails or is dropped must not pass over splits that it never returned.
        let mut plan = self.clone();
        let subject = Subject { settings: &resized(subject.settings, self.split_size), ..subject };
        let mut parts = Vec::new();
        if std::mem::take(&mut plan.owes_null) {
            parts.push(Part::Null);
        }
        while parts.len() < limit.max(1) && !plan.is_finished() {
            parts.extend(plan.advance(probe, subject, limit.max(1) - parts.len()).await?);
        }
        plan.remaining = plan.remaining.saturating_sub(parts.len() as u64);
        *self = plan;
        let split = |part| match part {
            Part::All => Split::whole(),
            part => Split { columns: self.choice.columns.clone(), part, cursor: None },
        };
        Ok(parts.into_iter().map(split).collect())
    }

    async fn advance(&mut self, probe: &mut dyn Probe, subject: Subject<'_>, limit: usize) -> Result<Vec<Part>> {
        let (table, columns) = (subject.table, &self.choice.columns);
        let paths = match self.stage {
            Stage::Uneven(_) | Stage::Sampling(_) => probe.access_paths(table).await?,
            _ => Vec::new(),
        };
        let keys = Keys { table, columns, path: column::path_for(table, &paths, columns) };
        // Made-up strings are in no known order, nor are long ones that a sort has put in line by their starts.
        let unsure = match self.stage {
            Stage::ZoneMap(_) => true,
            Stage::Sampling(_) => !keys.is_ordered(),
            _ => false,
        };
        let to_rank = columns.first().and_then(|name| table.column(name));
        let to_rank = to_rank.filter(|column| unsure && column::is_string(&column.kind));
        // The index of a tuple is gone, and only single strings can be ranked. The readers cut the rest as they go.
        if to_rank.is_some() && columns.len() > 1 {
            self.stage = Stage::Last;
            return Ok(Vec::new());
        }
        let limit = if to_rank.is_some() { limit.min(MAX_RANKED) } else { limit };
        let Cuts { keys: mut cuts, exhausted } = match &mut self.stage {
            Stage::ZoneMap(zoned) => zoned.next(limit),
            Stage::Even(even) => even.next(limit),
            Stage::Uneven(stretch) => stretch.walk(probe, keys, subject.split_size(), limit).await?,
            Stage::Sampling(stretch) => {
                let rates = (subject.split_size(), subject.settings.sampling.inverse_rate.into());
                stretch.sample(probe, keys, rates, limit).await?
            }
            Stage::Hash { next, of } => {
                let part = Part::Hash { bucket: *next, of: *of };
                *next += 1;
                if next >= of {
                    self.stage = Stage::Finished;
                }
                return Ok(vec![part]);
            }
            Stage::Last => {
                self.stage = Stage::Finished;
                let from = self.last_cut.take();
                return Ok(vec![if columns.is_empty() { Part::All } else { Part::Range { from, to: None } }]);
            }
            Stage::Finished => return Ok(Vec::new()),
        };
        if exhausted {
            self.stage = Stage::Last;
        }
        if let Some(column) = to_rank {
            cuts = rising(probe, subject.table, column, self.last_cut.as_ref(), &cuts).await?;
        }
        let mut parts = Vec::new();
        for cut in cuts {
            if self.last_cut.as_ref() != Some(&cut) {
                parts.push(Part::Range { from: self.last_cut.replace(cut.clone()), to: Some(cut) });
            }
        }
        Ok(parts)
    }

    pub fn is_finished(&self) -> bool {
        self.stage == Stage::Finished
    }

    /// An estimate of the splits that are still to come; 0 once finished.
    pub fn remaining_splits(&self) -> u64 {
        if self.is_finished() { 0 } else { self.remaining.max(1) }
    }
}

pub(super) fn resized(settings: &SplitSettings, split_size: Option<u32>) -> SplitSettings {
    SplitSettings { split_size: split_size.unwrap_or(settings.split_size), ..settings.clone() }
}

/// `splitSize`, or fewer where rows are large.
pub async fn rows_per_split(probe: &mut dyn Probe, subject: Subject<'_>) -> Result<u32> {
    // Stale statistics can make a row seem as large as its table.
    const FEWEST: u64 = 32;
    let widest: u64 = subject.table.columns.iter().map(|column| most_bytes(&column.kind)).sum();
    if widest.saturating_mul(subject.split_size()) <= SPLIT_BYTES {
        return Ok(subject.settings.split_size);
    }
    let fitting = (SPLIT_BYTES / probe.estimate_row_size(subject.table).await?.max(1)).max(FEWEST);
    Ok(subject.settings.split_size.min(fitting.try_into().unwrap_or(u32::MAX)))
}

/// No value of the type is larger.
fn most_bytes(kind: &ColumnType) -> u64 {
    use ColumnType as T;
    match kind {
        T::Text { length, .. } | T::Binary { length } => match *length {
            Length::Fixed(size) | Length::Varying(size) | Length::Large(size) => 4 * u64::from(size),
        },
        T::Json | T::Geometry { .. } | T::Native { .. } | T::Unsupported { .. } => u32::MAX.into(),
        _ => 32,
    }
}

/// Those of `cuts` that are above `last`, in the server's order and each once.
async fn rising(
    probe: &mut dyn Probe,
    table: &TableDefinition,
    column: &Column,
    last: Option<&Key>,
    cuts: &[Key],
) -> Result<Vec<Key>> {
    let values: Vec<KeyValue> = last.into_iter().chain(cuts).flatten().flatten().cloned().collect();
    let groups = probe.rank(table, column, &values).await?;
    let passed = last.map_or(0, |_| groups.iter().take_while(|group| !group.contains(&0)).count() + 1);
    Ok(groups.iter().skip(passed).filter_map(|group| Some(vec![Some(values.get(*group.first()?)?.clone())])).collect())
}
