//! Finds the entries of a spec that have no effect, which is mostly a slip of the pen.

use std::collections::HashSet;

use super::{Router, SHADOW};
use crate::model::{Problem, Reason, TableName};

impl Router {
    /// `existing` is all that the source lists. A name that is missing holds its table, and is not told here.
    pub fn idle_entries(&self, existing: &[TableName]) -> Vec<Problem> {
        let names: Vec<_> = existing.iter().map(ToString::to_string).collect();
        let exclusions = self.exclude.iter().zip(&self.source().exclude);
        let idle = exclusions.filter(|(pattern, _)| !names.iter().any(|name| pattern.is_match(name)));
        let mut problems = self.idle_selections(existing);
        problems.extend(idle.map(|(_, text)| {
            Reason::NoTablesMatch
                .because(format!("the exclude entry {text} matches no table. It must match all of database.table"))
        }));
        problems.extend(existing.iter().filter(|name| SHADOW.is_match(&name.table)).filter_map(|name| {
            self.left_out(name, "is named like a working table of a schema change. List it by name to sync it")
        }));
        problems
    }

    /// The patterns and `resync` entries that reach none of these tables.
    pub fn idle_selections(&self, tables: &[TableName]) -> Vec<Problem> {
        let synced: Vec<_> = tables.iter().filter_map(|name| Some((name.to_string(), self.entry_of(name)?))).collect();
        let used: HashSet<_> = synced.iter().map(|(_, entry)| *entry).collect();
        let of_patterns = self.patterns.iter().filter(|(_, entry)| !used.contains(entry)).map(|(pattern, entry)| {
            let text = self.source().tables[*entry].pattern.as_deref().unwrap_or_default();
            if tables.iter().any(|name| pattern.is_match(&name.to_string())) {
                format!(
                    "the pattern {text} matches no table but those that are excluded or that another entry takes. A \
                     name comes first, and then the first pattern"
                )
            } else {
                format!(
                    "the pattern {text} matches no table yet. It must match all of database.table, and the user must \
                     be able to read the table"
                )
            }
        });
        let wanted = || synced.iter().map(|(name, _)| name).chain(self.names.keys());
        let resyncs = self.resyncs.iter().filter(|(pattern, _)| !wanted().any(|name| pattern.is_match(name)));
        let of_resyncs = resyncs.filter_map(|(_, resync)| resync.table.as_ref()).map(|text| {
            format!(
                "the resync entry {text} matches no table of this source. It must match all of database.table. If it \
                 is for another source, set its source"
            )
        });
        of_patterns.chain(of_resyncs).map(|message| Reason::NoTablesMatch.because(message)).collect()
    }

    /// Tells of something that is not synced, if a pattern asks for it and no other entry decides.
    pub fn left_out(&self, name: &TableName, why: &str) -> Option<Problem> {
        let full = name.to_string();
        let is_asked_for = self.patterns.iter().any(|(pattern, _)| pattern.is_match(&full))
            && !self.names.contains_key(&full)
            && !self.exclude.iter().any(|pattern| pattern.is_match(&full));
        is_asked_for.then(|| Reason::NoTablesMatch.because(format!("a pattern matches {name}, which {why}")))
    }
}
