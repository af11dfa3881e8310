//! Reads a stretch of the log, to learn which suspects changed in it.

use std::collections::{HashMap, HashSet};

use super::Check;
use super::prints::{self, Print, Suspect};
use crate::model::{Position, Result, RowBatch};
use crate::sink::as_stored;
use crate::source::{ChangeKind, Item, LogEntry, Outcome};

/// What happened to one suspect.
#[derive(Default)]
pub struct Trail {
    /// The stream has yet to apply a change from before the row came under suspicion.
    pub is_behind: bool,
    /// The row's prints before and after each change.
    pub states: Vec<Print>,
}

#[derive(Default)]
pub struct Testimony {
    pub trails: HashMap<Print, Trail>,
    /// Something may have changed rows of the table that the log does not show.
    pub has_cascades: bool,
    /// Some of that came before `observed_at`.
    pub has_earlier_cascades: bool,
}

pub struct Stretch<'a> {
    pub from: &'a Position,
    /// Where the source was when the rows came under suspicion.
    pub suspected_at: &'a Position,
    /// Where it was after they had last been read.
    pub observed_at: Option<&'a Position>,
    pub to: &'a Position,
}

/// `None` if the stretch may have changed any row of the table.
pub async fn testify(
    Check { crew, binding, ancestors, .. }: &mut Check<'_>,
    suspects: &[Suspect],
    stretch: Stretch<'_>,
) -> Result<Option<Testimony>> {
    let (mut testimony, mut position) = (Testimony::default(), stretch.from.clone());
    if position.covers(stretch.to) {
        return Ok(Some(testimony));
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
        let may_cascade = |item: &Item| match item {
            Item::Rows(event) => {
                event.kind() != ChangeKind::Insert && event.hides_cascades() && ancestors.contains(event.table())
            }
            Item::Unlogged(scope) => ancestors.iter().chain([&definition.name]).any(|name| scope.includes(name)),
            _ => false,
        };
        let is_commit = matches!(piece.outcome, Outcome::CommitPrepared(_));
        if is_commit && !ancestors.is_empty() || piece.items.iter().any(may_cascade) {
            testimony.has_cascades = true;
            testimony.has_earlier_cascades |= stretch.observed_at.is_some_and(|at| at.contains(&piece.mark));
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
                | Item::ForeignKeysChanged(_)
                | Item::Unlogged(_)
                | Item::IndexDropped(..)
                | Item::Redefined(_)
                | Item::Unreadable(..) => continue,
            };
            let mut rows = RowBatch::new(definition.columns.len());
            event.decode_wanted(definition, &binding.mapping.wanted, &mut rows)?;
            for row in as_stored(crew.sink.as_ref(), layout, &binding.mapping.apply(rows)?).rows() {
                if let Some(id) = ids.get(&prints::id(layout, row)) {
                    let trail = testimony.trails.entry(*id).or_default();
                    trail.is_behind |= stretch.suspected_at.contains(&piece.mark);
                    trail.states.push(prints::of_row(layout, row));
                }
            }
        }
        if piece.finished {
            position.advance(&piece.mark);
        }
    }
    Ok(Some(testimony))
}
