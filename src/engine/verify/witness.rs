//! Reads a stretch of the log, to learn which suspects changed in it.

use std::collections::{HashMap, HashSet};

use super::prints::{self, Print, Suspect};
use crate::engine::binding::Binding;
use crate::engine::crew::Crew;
use crate::model::{Position, Result, RowBatch};
use crate::sink::as_stored;
use crate::source::{Item, LogEntry, Outcome};

/// What happened to one suspect.
#[derive(Default)]
pub struct Trail {
    /// The stream has yet to apply a change from before the row came under suspicion.
    pub is_behind: bool,
    /// The row's prints before and after each change.
    pub states: Vec<Print>,
}

pub struct Stretch<'a> {
    pub from: &'a Position,
    /// Where the source was when the rows came under suspicion.
    pub suspected_at: &'a Position,
    pub to: &'a Position,
}

/// `None` if the stretch may have changed any row of the table.
pub async fn trails(
    crew: &Crew,
    binding: &Binding,
    suspects: &[Suspect],
    stretch: Stretch<'_>,
) -> Result<Option<HashMap<Print, Trail>>> {
    let (mut trails, mut position) = (HashMap::<Print, Trail>::new(), stretch.from.clone());
    if position.covers(stretch.to) {
        return Ok(Some(trails));
    }
    let (definition, layout) = (&binding.setup.definition, &binding.mapping.layout);
    let (ids, mut prepared): (HashSet<_>, _) = (suspects.iter().map(|suspect| suspect.id).collect(), HashSet::new());
    let Some(mut log) = crew.source.review(stretch.from).await? else { return Ok(None) };
    while !position.covers(stretch.to) {
        let piece = match log.next().await? {
            LogEntry::Piece(piece) => piece,
            LogEntry::Reached(place) => {
                position.merge(&place);
                continue;
            }
            LogEntry::Rotated(start) => {
                if let Some(start) = start {
                    position.merge(&start);
                }
                continue;
            }
        };
        match &piece.outcome {
            Outcome::Prepare(name) => drop(prepared.insert(name.clone())),
            Outcome::CommitPrepared(name) if !prepared.contains(name) => return Ok(None),
            Outcome::Commit | Outcome::CommitPrepared(_) | Outcome::RollbackPrepared(_) => {}
        }
        for item in &piece.items {
            let event = match item {
                Item::Rows(event) if *event.table() == definition.name => event,
                Item::Truncated(name) | Item::Altered(name, _) if *name == definition.name => return Ok(None),
                Item::Redefined(scope) | Item::Unreadable(scope, _) if scope.includes(&definition.name) => {
                    return Ok(None);
                }
                Item::Rows(_)
                | Item::Truncated(_)
                | Item::Altered(..)
                | Item::Described(_)
                | Item::Created(_)
                | Item::ColumnsChanged(..)
                | Item::IndexDropped(..)
                | Item::Redefined(_)
                | Item::Unreadable(..) => continue,
            };
            let mut rows = RowBatch::new(definition.columns.len());
            event.decode(definition, &mut rows)?;
            for row in as_stored(crew.sink.as_ref(), layout, &binding.mapping.apply(rows)?).rows() {
                if let Some(id) = ids.get(&prints::id(layout, row)) {
                    let trail = trails.entry(*id).or_default();
                    trail.is_behind |= stretch.suspected_at.contains(&piece.mark);
                    trail.states.push(prints::of_row(layout, row));
                }
            }
        }
        if piece.finished {
            position.advance(&piece.mark);
        }
    }
    Ok(Some(trails))
}
