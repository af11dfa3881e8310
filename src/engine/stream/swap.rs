//! Follows gh-ost and pt-online-schema-change, which alter a shadow of a table, fill it, and swap the two.
//!
//! The ledger keeps the shadow's definition with the table's. At the swap, all that was done to the shadow counts as
//! one `ALTER TABLE` of the table. The tools can lose or change rows, so the table is then compared with its source.

use std::sync::Arc;

use super::effects::{Effect, can_mend, effect_of_alteration, relies_on};
use crate::api::TableSyncSpec;
use crate::engine::admission::{Live, Tables};
use crate::model::{Damage, Origin, TableName, TransactionId};
use crate::sink::ledger::{Shadow, TableRecord, TableSetup};
use crate::source::{Altered, Item, Scope};
use crate::transform::rebuilt_table;

/// Gives the effects of a statement on the tables that have a shadow, and the table whose swap it has followed.
pub fn effects_of_statement<'a>(
    tables: &Tables,
    transaction_id: &TransactionId,
    items: &'a [Item],
    record: Option<&TableRecord>,
    spec: &TableSyncSpec,
) -> (Vec<Effect>, Option<&'a TableName>) {
    let owner = |shadow: &TableName| {
        let table = tables.live.get(&rebuilt_table(shadow)?)?;
        (table.is_older_than(transaction_id) && can_follow(table, spec)).then_some(table)
    };
    if let (Some(Item::Swapped { table: name, by }), Some(record)) = (items.first(), record)
        && let Some(table) = owner(by).filter(|table| table.name() == name)
        && let Some(Shadow { definition, origins, .. }) = table.binding.setup.shadow.clone().filter(|it| it.name == *by)
    {
        let altered =
            effect_of_alteration(table.clone(), Altered { definition, origins }, record, transaction_id, spec);
        let damaged = Effect::Damaged(record.id, Damage::ANY, "an online schema change has swapped it");
        return (vec![altered, damaged], Some(name));
    }
    let mut names: Vec<_> = items.iter().filter_map(subject).collect();
    names.sort();
    names.dedup();
    let revise = |name: &TableName| {
        let table: &Arc<Live> = owner(name)?;
        let before = &table.binding.setup.shadow;
        let own = items.iter().filter(|item| subject(item) == Some(name));
        let shadow = own.fold(before.clone(), |shadow, item| after(table, shadow, name, item));
        let setup = (shadow != *before).then(|| TableSetup { shadow, ..table.binding.setup.clone() })?;
        Some(Effect::Revised(table.clone(), Box::new(setup)))
    };
    (names.into_iter().filter_map(revise).collect(), None)
}

/// A column that is left out could come back under another name, which only a new start looks for.
fn can_follow(table: &Live, spec: &TableSyncSpec) -> bool {
    let options = &table.binding.setup.options;
    can_mend(table, Damage::ANY, spec.schema_changes)
        && !table.binding.is_keyless()
        && options.query.is_none()
        && options.exclude_columns.is_empty()
        && options.masks.is_empty()
}

fn subject(item: &Item) -> Option<&TableName> {
    match item {
        Item::Modelled(name, _)
        | Item::Altered(name, _)
        | Item::IndexDropped(name, _)
        | Item::Redefined(Scope::Table(name), _) => Some(name),
        _ => None,
    }
}

/// The table's shadow after an item about the table `name`. `None` once it is not known.
fn after(table: &Live, shadow: Option<Shadow>, name: &TableName, item: &Item) -> Option<Shadow> {
    let definition = &table.binding.setup.definition;
    match (item, shadow) {
        (Item::Modelled(_, event), _) if event.is_like(definition) => {
            let origins = (0..definition.columns.len()).map(Origin::Kept).collect();
            Some(Shadow { name: name.clone(), definition: definition.clone(), origins })
        }
        (_, Some(shadow)) if shadow.name != *name => Some(shadow),
        (Item::IndexDropped(_, index), shadow) if !relies_on(table, index) => shadow,
        (Item::Altered(_, event), Some(shadow)) => {
            let Altered { definition, origins } = event.apply(&shadow.definition)?;
            let origins = origins.into_iter().zip(&definition.columns).map(|(origin, column)| {
                let is_untouched =
                    matches!(origin, Origin::Kept(at) if shadow.definition.columns[at].kind == column.kind);
                chain(&shadow.origins, origin, is_untouched)
            });
            let origins = origins.collect();
            Some(Shadow { definition, origins, ..shadow })
        }
        _ => None,
    }
}

/// A column's origin over two changes in a row. A constant fits the column only if the second has left its type alone.
fn chain(earlier: &[Origin], later: Origin, is_untouched: bool) -> Origin {
    match later {
        Origin::Kept(at) | Origin::Converted(at) => match earlier[at] {
            Origin::Kept(first) if later == Origin::Kept(at) => Origin::Kept(first),
            Origin::Kept(first) | Origin::Converted(first) => Origin::Converted(first),
            Origin::Constant(_) if is_untouched => earlier[at].clone(),
            Origin::Constant(_) | Origin::Unknown => Origin::Unknown,
        },
        Origin::Constant(_) | Origin::Unknown => later,
    }
}
