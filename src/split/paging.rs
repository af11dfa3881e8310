//! Decides in which order a split is read, so that the read can stop anywhere and go on later.

use super::column::{has_order, has_ranges, path_for};
use super::{AccessPath, PathPart, Subject};
use crate::model::{IndexKind, Part, Sort, Split, same_name};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Paging<'a> {
    pub path: Option<&'a AccessPath>,
    /// The index finds the split's rows. Otherwise they are picked out along the way.
    pub ranged: bool,
    /// No two rows are equal in it. Empty where there is no such order, and the split is read in one piece.
    pub order: Vec<Sort>,
    /// The index gives the rows in exactly that order.
    pub exact: bool,
    /// How many columns of the order to sort by when looking for a page's end. A unique prefix index does the rest.
    pub sorted: usize,
}

impl<'a> Paging<'a> {
    pub fn of(subject: Subject<'_>, split: &Split, paths: &'a [AccessPath]) -> Self {
        let paging = Self::fresh(subject, split, paths);
        match &split.cursor {
            // The indexes have changed since the split was cut.
            Some(cursor) if cursor.order != paging.order => {
                let order = cursor.order.clone();
                Self { path: None, ranged: false, exact: false, sorted: order.len(), order }
            }
            _ => paging,
        }
    }

    fn fresh(subject: Subject<'_>, split: &Split, paths: &'a [AccessPath]) -> Self {
        let table = subject.table;
        // The key at which a read stops is stored, so a private column counts as one with no order.
        let kind =
            |sort: &Sort| table.column(&sort.column).filter(|it| !subject.is_private(&it.name)).map(|it| &it.kind);
        let is_public = |path: &&AccessPath| !path.parts.iter().any(|part| subject.is_private(&part.sort.column));
        let range = match split.part {
            Part::Range { .. } | Part::Null => path_for(table, paths, &split.columns),
            Part::All | Part::Hash { .. } => None,
        };
        // Even beside a configured key, the table's own is the one that its indexes end in.
        let identity = paths.iter().find(|path| path.identifies_rows(table)).filter(is_public);
        let row_key: Vec<Sort> = match identity {
            Some(path) => path.parts.iter().map(|part| part.sort.clone()).collect(),
            None => subject.key.iter().map(|position| Sort::ascending(&table.columns[*position].name)).collect(),
        };
        // Each page would be a scan.
        let misleads = identity.is_some_and(|path| path.parts.iter().any(|part| part.misleads(table)));
        if subject.key.is_empty() || misleads || !row_key.iter().all(|sort| kind(sort).is_some_and(has_order)) {
            return Self { path: range, ranged: range.is_some(), order: Vec::new(), exact: false, sorted: 0 };
        }

        let path = range.or(identity).or_else(|| path_for(table, paths, &[row_key[0].column.clone()]));
        let parts = path.map_or(&[][..], |path| &path.parts);
        let sorts = parts.iter().map(|part| part.sort.clone());
        let mut order: Vec<Sort> = sorts.take_while(|sort| kind(sort).is_some_and(has_order)).collect();
        let indexed = order.len();
        if !path.filter(is_public).is_some_and(|path| path.identifies_rows(table)) {
            for sort in row_key {
                if !order.iter().any(|known| same_name(&known.column, &sort.column)) {
                    order.push(sort);
                }
            }
        }

        let in_order = |part: &PathPart| !part.prefix && kind(&part.sort).is_some_and(has_ranges);
        let ends_in_row_key = table.transactional && identity.is_some_and(|path| path.parts.iter().all(in_order));
        let exact = path.is_some() && parts.iter().all(in_order) && (order.len() == indexed || ends_in_row_key);
        let unique = path.is_some_and(|path| path.kind != IndexKind::Plain) && split.part != Part::Null;
        let sorted = parts.iter().position(|part| part.prefix && unique).unwrap_or(order.len()).min(order.len());
        Self { path, ranged: range.is_some(), order, exact, sorted }
    }
}
