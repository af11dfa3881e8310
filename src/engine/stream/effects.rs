//! What a chunk of the log means for the synced tables. Nothing here does I/O.

use std::sync::Arc;

use super::cascade::{Cascade, Graph};
use super::swap;
use crate::api::{Mode, SchemaChanges, TableSyncSpec};
use crate::engine::admission::{Live, Tables, exclusion_hold, resync_required, schema_hold};
use crate::engine::binding::Binding;
use crate::engine::evolution::{self, ALTERED_DURING_COPY};
use crate::engine::history;
use crate::model::{
    Column, Damage, Description, Index, IndexKind, IndexPart, Result, RowBatch, TableName, TransactionId, same_name,
};
use crate::sink::ledger::{Lapse, Stage, TableRecord, TableSetup};
use crate::source::{Altered, ChangeKind, Item, Origin, RowEvent, Scope};

/// Decoded rows can take a hundred times the room that they take in the log.
const DECODED_AT_ONCE: usize = 4 << 20;

const UNFOLLOWED: &str = "an ALTER TABLE has changed a key, or a column that a generated one may read";

pub enum Effect {
    Change(Arc<Live>, Change),
    Cascade(Cascade),
    /// The rows of the table with this id may have changed with no event.
    Unlogged(i64),
    /// The table with this id goes on, and is to be compared with the source for this cause.
    Damaged(i64, Damage, &'static str),
    /// The table misses changes from here on.
    Stale(Arc<Live>, Lapse),
    /// The table goes on with this setup.
    Revised(Arc<Live>, Box<TableSetup>),
    /// A change to a parked table went by.
    Passed(TableName, i64),
    /// Tables here may have come into being, or may fit now.
    Redefined(Scope),
}

pub enum Change {
    Rows(ChangeKind, RowBatch),
    /// Rows of the layout, each to be put or removed, that stand for so many changes.
    Steps {
        rows: RowBatch,
        puts: Vec<bool>,
        changes: u64,
    },
    Truncate,
}

/// `record` is the ledger's row of the table that the items alter, if they do. It stops once the rows take much memory,
/// and gives the items that are left.
pub fn effects_of_items<'a>(
    (tables, graph): (&Tables, &Graph),
    transaction_id: &TransactionId,
    items: &'a [Item],
    record: Option<&TableRecord>,
    spec: &TableSyncSpec,
) -> (Vec<Effect>, &'a [Item]) {
    let (policy, mut size) = (spec.schema_changes, 0);
    let (mut effects, swapped) = swap::effects_of_statement(tables, transaction_id, items, record, spec);
    let redefine = |scope: Scope, cause| redefine(tables, transaction_id, scope, cause, policy);
    for (at, item) in items.iter().enumerate() {
        if size >= DECODED_AT_ONCE {
            return (effects, &items[at..]);
        }
        match item {
            Item::Rows(event) => {
                let decode = |table: &Live| Ok(Change::Rows(event.kind(), decode(event.as_ref(), table)?));
                let own = effect_on_table(tables, transaction_id, event.table(), decode);
                let decoded = match &own {
                    Some(Effect::Change(table, Change::Rows(_, rows))) => Some((table.as_ref(), rows)),
                    _ => None,
                };
                size += decoded.map_or(0, |(_, rows)| rows.size());
                let cascades = graph.cascades(event.as_ref(), transaction_id, decoded);
                effects.extend(own);
                effects.extend(cascades.into_iter().map(Effect::Cascade));
            }
            Item::Truncated(name) => effects.extend(effect_on_table(tables, transaction_id, name, truncate)),
            Item::Described(description) => {
                let (renamed, partitioned) = misdescribed(tables, description);
                let cause = "the log has its rows under another table's name";
                effects.extend(renamed.into_iter().flat_map(|name| redefine(Scope::Table(name.clone()), cause)));
                let damaged = partitioned.into_iter();
                effects.extend(damaged.flat_map(|name| repartition(tables, transaction_id, name, Damage::ANY, policy)));
            }
            Item::Repartitioned(name, damage) => {
                effects.extend(repartition(tables, transaction_id, name, *damage, policy));
            }
            Item::Created(name) => effects.push(Effect::Redefined(Scope::Table(name.clone()))),
            Item::ColumnsChanged(..)
            | Item::ForeignKeysChanged(_)
            | Item::Indexed(_)
            | Item::Modelled(..)
            | Item::Swapped { .. } => {}
            Item::IndexDropped(name, index) => {
                if tables.live.get(name).is_none_or(|table| relies_on(table, index)) {
                    effects.extend(redefine(
                        Scope::Table(name.clone()),
                        "a unique index that the sync relies on was dropped",
                    ));
                }
            }
            Item::Altered(name, event) => {
                // A statement that also drops the table's key is not followed.
                let is_lost = effects.iter().any(|effect| matches!(effect, Effect::Stale(..)));
                let table = tables.live.get(name).filter(|table| table.is_older_than(transaction_id) && !is_lost);
                match table.and_then(|table| Some((table, event.apply(&table.binding.setup.definition)?, record?))) {
                    Some((table, altered, record)) => {
                        effects.push(effect_of_alteration(table.clone(), altered, record, transaction_id, spec));
                    }
                    None => effects.extend(redefine(Scope::Table(name.clone()), UNFOLLOWED)),
                }
            }
            Item::Redefined(Scope::Table(name), _) if swapped == Some(name) => {}
            Item::Redefined(scope, cause) => effects.extend(redefine(scope.clone(), cause)),
            Item::Unreadable(scope, problem) => {
                effects.extend(lose(tables, transaction_id, scope, &Lapse::Held(problem.clone())));
                effects.extend(unlogged(graph, transaction_id, scope));
            }
            Item::Unlogged(scope) => effects.extend(unlogged(graph, transaction_id, scope)),
        }
    }
    (effects, &[])
}

/// The tables whose rows come under another name, as a partition's, and the one whose rows come from a partition that
/// is gone. The catalog may show nothing of either.
fn misdescribed<'a>(tables: &'a Tables, description: &Description) -> (Vec<&'a TableName>, Option<&'a TableName>) {
    let lineage = |table: &'a Live, id| table.binding.setup.definition.lineage.as_ref().filter(|it| it.id == id);
    let with_id = |id| tables.live.values().find(|table| lineage(table, id).is_some()).map(|table| table.name());
    let own = tables.live.get(&description.name).and_then(|table| Some((table, lineage(table, description.id)?)));
    let stray = description.partition.filter(|id| own.is_none_or(|(_, own)| !own.files.contains_key(id)));
    let whole = own.is_none().then(|| with_id(description.id)).flatten();
    (whole.into_iter().chain(stray.and_then(with_id)).collect(), stray.and(own).map(|(table, _)| table.name()))
}

/// Whether comparing the table may take the place of a new copy. Where it may not, a copy asks the user first.
pub(super) fn can_mend(table: &Live, damage: Damage, policy: SchemaChanges) -> bool {
    policy != SchemaChanges::Hold
        && table.binding.owns_share()
        && !(damage.wrong_rows && table.binding.setup.may_lack_rows(table.stage))
}

fn repartition(
    tables: &Tables,
    transaction_id: &TransactionId,
    name: &TableName,
    damage: Damage,
    policy: SchemaChanges,
) -> Vec<Effect> {
    let cause = "a partition was dropped, detached, truncated or rewritten";
    match tables.live.get(name).filter(|table| table.needs(transaction_id) && can_mend(table, damage, policy)) {
        Some(table) => vec![Effect::Damaged(table.binding.id, damage, cause)],
        None => redefine(tables, transaction_id, Scope::Table(name.clone()), cause, policy),
    }
}

pub fn effect_on_table(
    tables: &Tables,
    transaction_id: &TransactionId,
    name: &TableName,
    change: impl FnOnce(&Live) -> Result<Change>,
) -> Option<Effect> {
    let Some(table) = tables.live.get(name) else {
        return tables.parked.get(name).map(|id| Effect::Passed(name.clone(), *id));
    };
    table.needs(transaction_id).then(|| match change(table) {
        Ok(change) => Effect::Change(table.clone(), change),
        Err(problem) => Effect::Stale(table.clone(), Lapse::Held(problem)),
    })
}

pub fn decode(event: &dyn RowEvent, table: &Live) -> Result<RowBatch> {
    let definition = &table.binding.setup.definition;
    let mut rows = RowBatch::new(definition.columns.len());
    event.decode_wanted(definition, &table.binding.mapping.wanted, &mut rows)?;
    Ok(rows)
}

fn truncate(table: &Live) -> Result<Change> {
    let setup = &table.binding.setup;
    if setup.options.share.pooled {
        let cause = "it was truncated, and under keysAreDisjoint its rows cannot be told from others. Delete them";
        Err(resync_required(cause, table.revision))
    } else if setup.keeps_rows && table.stage != Stage::Uncopied {
        Err(resync_required(
            "it was truncated, which would also remove the rows that the target had before",
            table.revision,
        ))
    } else {
        Ok(Change::Truncate)
    }
}

/// Whether this index of the source keeps unique the key, or one of the target's other unique keys.
pub(super) fn relies_on(table: &Live, index: &str) -> bool {
    let Binding { setup, mapping, target, .. } = &table.binding;
    let is_unique = |index: &&Index| index.kind != IndexKind::Plain;
    let in_key =
        |part: &IndexPart| setup.definition.position(&part.column).is_some_and(|at| mapping.source_key.contains(&at));
    let others = target.table.indexes.iter().filter(is_unique).count() > usize::from(!table.binding.is_keyless());
    let dropped = setup.definition.indexes.iter().filter(is_unique).find(|it| same_name(&it.name, index));
    dropped.is_some_and(|index| others || index.parts.iter().all(in_key))
}

fn redefine(
    tables: &Tables,
    transaction_id: &TransactionId,
    scope: Scope,
    cause: &str,
    policy: SchemaChanges,
) -> Vec<Effect> {
    let with_policy = |effect| match effect {
        Effect::Stale(table, _) => restart(table, cause, policy),
        other => other,
    };
    let lost = lose(tables, transaction_id, &scope, &Lapse::because(cause));
    lost.into_iter().map(with_policy).chain([Effect::Redefined(scope)]).collect()
}

fn restart(table: Arc<Live>, cause: &str, policy: SchemaChanges) -> Effect {
    let lapse =
        if policy == SchemaChanges::Hold { Lapse::Held(schema_hold(table.revision)) } else { Lapse::because(cause) };
    Effect::Stale(table, lapse)
}

pub(super) fn effect_of_alteration(
    table: Arc<Live>,
    altered: Altered,
    record: &TableRecord,
    transaction_id: &TransactionId,
    spec: &TableSyncSpec,
) -> Effect {
    let (binding, policy) = (&table.binding, spec.schema_changes);
    let mut pairs =
        altered.definition.columns.iter().zip(&binding.setup.definition.columns).zip(&altered.origins).enumerate();
    let is_unchanged = altered.origins.len() == binding.setup.definition.columns.len()
        && pairs.all(|(at, ((new, old), origin))| {
            (&new.name, new.nullable, origin) == (&old.name, old.nullable, &Origin::Kept(at))
                && new.kind.is_as_stored(&old.kind)
        });
    let is_excluded = |name: &str| binding.setup.options.is_masked_or_excluded(name);
    let slips_out = |(column, origin): &(&Column, &Origin)| match origin {
        Origin::Kept(at) | Origin::Converted(at) => {
            is_excluded(&binding.setup.definition.columns[*at].name) && !is_excluded(&column.name)
        }
        Origin::Constant(_) | Origin::Unknown => false,
    };
    if let Some((column, _)) = altered.definition.columns.iter().zip(&altered.origins).find(slips_out) {
        let hold = exclusion_hold(&binding.setup.options, &column.name, table.revision);
        return Effect::Stale(table, Lapse::Held(hold));
    }
    let mut migration = match evolution::follow(&binding.setup, &binding.mapping, &altered, policy) {
        Ok(migration) if record.hold.is_none() && (is_unchanged || policy != SchemaChanges::Hold) => migration,
        outcome => return restart(table, outcome.err().unwrap_or("it was altered while it was held"), policy),
    };
    let reseeds = history::has_former_name(&binding.setup, &migration);
    if reseeds && spec.mode != Mode::StreamOnly {
        migration.recopy("its history has older values under the name of a new column".into());
    }
    // The splits that are left name the old columns, and a view from after the change has had it already.
    let spares_copy = is_unchanged && altered.definition.lineage.is_some() && record.stage != Stage::Stale;
    if !spares_copy && !record.is_copied() || record.seen.as_ref().is_some_and(|seen| seen.contains(transaction_id)) {
        migration.recopy(ALTERED_DURING_COPY.into());
    }
    migration.sweeps = !record.is_copied() && binding.setup.had_rows && binding.owns_share()
        || record.stage == Stage::Sweeping
        || record.stage == Stage::Stale && table.stage == Stage::Sweeping;
    if migration.recopies && (binding.is_keyless() || spec.mode == Mode::StreamOnly) {
        return restart(table, migration.cause(), policy);
    }
    let setup = TableSetup {
        definition: altered.definition,
        former: evolution::former(&binding.setup, &migration),
        had_rows: binding.setup.had_rows || migration.recopies,
        seeds_history: reseeds || binding.setup.seeds_history && !record.is_copied(),
        migration: Some(migration),
        shadow: None,
        ..binding.setup.clone()
    };
    Effect::Revised(table, Box::new(setup))
}

pub fn lose(tables: &Tables, transaction_id: &TransactionId, scope: &Scope, lapse: &Lapse) -> Vec<Effect> {
    let names: Vec<_> = match scope {
        Scope::Table(name) => vec![name],
        _ => tables.live.keys().chain(tables.parked.keys()).filter(|name| scope.includes(name)).collect(),
    };
    let effect = |name: &TableName| match tables.live.get(name) {
        Some(table) => table.needs(transaction_id).then(|| Effect::Stale(table.clone(), lapse.clone())),
        None => tables.parked.get(name).map(|id| Effect::Passed(name.clone(), *id)),
    };
    names.into_iter().filter_map(effect).collect()
}

/// Rows in the scope, and so in the tables that their cascades reach, may have changed with no event.
pub fn unlogged(graph: &Graph, transaction_id: &TransactionId, scope: &Scope) -> Vec<Effect> {
    graph
        .members_below(scope)
        .filter(|member| member.needs(transaction_id))
        .map(|member| Effect::Unlogged(member.id))
        .collect()
}
