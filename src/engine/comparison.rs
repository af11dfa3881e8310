//! Finds out what a share has already: a whole split by checksums, or row by row.

use std::collections::HashSet;

use super::binding::Binding;
use super::row_hash::RowHash;
use crate::model::{ChecksumRequest, Hashing, Part, Result, Row, RowBatch, Split, TargetLayout};
use crate::sink::{Sink, SinkSession, as_stored};
use crate::source::SourceSession;

/// After so many splits in a row have differed, only one in `RETRY_PERIOD` is tried.
const PATIENCE: u32 = 8;
const RETRY_PERIOD: u32 = 8;

/// Keeps checksums from adding much to the cost of a table that differs all over.
#[derive(Default)]
pub struct Misses(u32);

impl Misses {
    /// Asked once for each split, which counts as a miss until `clear` says otherwise.
    pub fn allow_attempt(&mut self) -> bool {
        self.0 = self.0.wrapping_add(1);
        self.0 <= PATIENCE || self.0.is_multiple_of(RETRY_PERIOD)
    }

    pub fn clear(&mut self) {
        self.0 = 0;
    }
}

/// How the servers can make checksums of splits on these columns, if they can.
pub fn hashing(binding: &Binding, sink: &SinkSession, split_columns: &[String]) -> Option<Hashing> {
    let Binding { setup, target, .. } = binding;
    let hashing = if setup.definition.dialect == target.table.dialect { Hashing::Own } else { Hashing::Common };
    let is_whole = binding.owns_share() && setup.options.query.is_none() && setup.options.masks.is_empty();
    (is_whole && sink.has_checksums(target, hashing, split_columns)).then_some(hashing)
}

/// The source's number of rows, and whether the share has the same ones. `None` if a server has made no checksum.
pub async fn by_checksums(
    binding: &Binding,
    (source, sink): (&mut (dyn SourceSession + 'static), &mut SinkSession),
    split: &Split,
    hashing: Hashing,
    limit: Option<u64>,
) -> Result<Option<(u64, bool)>> {
    // Each kind of server puts other rows into a bucket.
    if hashing == Hashing::Common && matches!(split.part, Part::Hash { .. }) {
        return Ok(None);
    }
    let (Binding { setup, mapping, target, .. }, request) = (binding, ChecksumRequest { split, hashing, limit });
    let origins = (0..mapping.layout.columns.len()).filter_map(|column| mapping.origin_of(column));
    let columns: Vec<_> = origins.map(|origin| &setup.definition.columns[origin]).collect();
    let (ours, theirs) =
        tokio::try_join!(source.checksum(&setup.definition, &columns, request), sink.checksum(target, request))?;
    Ok(ours.zip(theirs).map(|(ours, theirs)| (ours.rows, ours == theirs && Some(ours.rows) != limit)))
}

/// Whether the share has each of the layout's rows, under its key and with all of its values.
pub async fn by_rows(
    binding: &Binding,
    (sink, session): (&Sink, &mut SinkSession),
    rows: &[RowBatch],
    hash_row: fn(&TargetLayout, Row<'_>) -> RowHash,
) -> Result<Vec<bool>> {
    let layout = &binding.mapping.layout;
    let stored: Vec<_> = rows.iter().map(|batch| as_stored(sink, layout, batch)).collect();
    let ours: Vec<_> = stored.iter().flat_map(RowBatch::rows).collect();
    let theirs = session.read_rows(&binding.target, &ours).await?;
    let theirs: HashSet<_> = theirs.rows().map(|row| hash_row(layout, row)).collect();
    Ok(ours.iter().map(|row| theirs.contains(&hash_row(layout, *row))).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn attempts_thin_out_while_all_differs_and_come_back_with_a_hit() {
        let mut misses = Misses::default();
        assert_eq!((0..80).filter(|_| misses.allow_attempt()).count(), 8 + 9);
        misses.clear();
        assert!((0..8).all(|_| misses.allow_attempt()));
    }
}
