//! Removes the rows that stand in the way on a second unique key.

use serde::Deserialize;

use super::Session;
use super::catalog::IS_COMPUTED;
use super::encode::{Encoder, Slot, in_share, list, to_seek};
use crate::model::{Result, Row};
use crate::postgres::{catalog, sql};
use crate::sink::Target;
use crate::sink::keys::{is_computed, other_unique_keys};
use crate::sink::pipeline::Statement;
use crate::sink::watch::Effect;

/// A unique key, as SQL over the target's columns.
#[derive(Deserialize)]
struct ComputedKey {
    terms: Vec<String>,
    condition: String,
    /// All that it reads.
    columns: Vec<String>,
}

/// For the keys that the source has too. Such a row is out of date, or newer than `rows`; either way the stream has
/// yet to apply its latest change, which brings it back.
pub fn make_room(encoder: &Encoder<'_>, rows: &[Row<'_>]) -> Vec<String> {
    let (Target { layout, table }, mut statements) = (encoder.target, Vec::new());
    for index in other_unique_keys(layout, table).filter(|index| !is_computed(index)) {
        let unique = index.parts.iter().filter_map(|part| layout.position(&part.column));
        let unique: Vec<_> = unique.map(|at| &encoder.slots[at]).collect();
        let terms: Vec<_> = unique.iter().map(|slot| slot.name()).collect();
        statements.extend(delete_rivals(encoder, &unique, &terms, "TRUE", rows));
    }
    statements
}

/// Deletes the rows that give the same `terms` as one of `rows` does under another key, where both meet `condition`.
fn delete_rivals(
    encoder: &Encoder<'_>,
    read: &[&Slot<'_>],
    terms: &[String],
    condition: &str,
    rows: &[Row<'_>],
) -> Vec<String> {
    let key = encoder.key();
    let slots: Vec<_> = read.iter().filter(|slot| !slot.is_key).chain(&key).copied().collect();
    // Under these names the new rows hide none of the target's columns.
    let names: Vec<_> = (0..terms.len() + key.len()).map(|at| format!("_tablesync_{at}")).collect();
    let ((new_terms, new_key), terms) = (names.split_at(terms.len()), terms.join(", "));
    let delete = |set: &String| {
        format!(
            "DELETE FROM {} t USING (SELECT {terms}, {} FROM ({set}) u WHERE {condition}) n ({}) \
             WHERE {} AND ({condition}) AND ({terms}) = ({}) AND ({}) <> ({})",
            encoder.table,
            list("", &key),
            names.join(", "),
            in_share(encoder.target),
            new_terms.join(", "),
            list("t.", &key),
            new_key.join(", ")
        )
    };
    if key.is_empty() { Vec::new() } else { to_seek(&slots, rows).iter().map(delete).collect() }
}

impl Session {
    /// After a duplicate. The source is not known to have these keys, so a row that is not about to be written again
    /// counts as displaced.
    pub(super) async fn make_room_on_computed_keys<'a>(
        &mut self,
        encoder: &Encoder<'a>,
        rows: &[Row<'_>],
    ) -> Result<Vec<Statement<'a>>> {
        let (target, mut statements) = (encoder.target, Vec::new());
        if target.layout.key.is_empty() || !other_unique_keys(&target.layout, &target.table).any(is_computed) {
            return Ok(statements);
        }
        let is_rewritten = encoder.matching(&target.layout.key_columns(), rows).join(" OR ");
        for ComputedKey { terms, condition, columns } in self.computed_keys(target).await? {
            let slot = |name: &String| encoder.slots.iter().find(|slot| slot.name() == sql::name(name));
            let Some(read) = columns.iter().map(slot).collect::<Option<Vec<_>>>() else { continue };
            for delete in delete_rivals(encoder, &read, &terms, &condition, rows) {
                statements.push(Statement::new(target, Effect::Removes, format!("{delete} AND ({is_rewritten})")));
                let mut others = Statement::new(target, Effect::Removes, delete);
                others.harmless_matches = 0;
                statements.push(others);
            }
        }
        Ok(statements)
    }

    /// Two arrays are equal where both have a NULL.
    async fn computed_keys(&mut self, target: &Target) -> Result<Vec<ComputedKey>> {
        let query = format!(
            "SELECT json_build_object('condition', COALESCE(pg_get_expr(i.indpred, i.indrelid), 'TRUE'), \
             'terms', ARRAY(SELECT format(CASE WHEN to_jsonb(i) @> '{{\"indnullsnotdistinct\": true}}' THEN 'ARRAY[%s]' \
                 ELSE '(%s)' END, pg_get_indexdef(i.indexrelid, at, false)) FROM generate_series(1, i.indnkeyatts) at), \
             'columns', ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = i.indrelid AND (attnum = ANY (i.indkey) \
                 OR attnum IN (SELECT refobjsubid FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = i.indexrelid)))) \
             FROM pg_index i WHERE i.indrelid = {}::regclass AND i.indisunique AND i.indimmediate AND NOT i.indisprimary \
             AND {IS_COMPUTED}",
            sql::text(&sql::table(&target.table.name))
        );
        let found = self.read(target, query).await?;
        let keys = found.rows().map(|row| serde_json::from_str(&row.text(0))).collect::<Result<_, _>>();
        keys.map_err(|error| catalog::unknown_catalog(self.connection.server(), error))
    }
}
