//! From two definitions of a table to the changes that led from one to the other. [`super::history`] has the argument.

use super::history::{Doubt, prints_alike};
use crate::model::{Attribute, Column, Damage, Former, Lineage, Snapshot, TableDefinition};
use crate::postgres::values;
use crate::source::{AlterEvent, Altered, Item, Origin};

impl AlterEvent for Altered {
    fn apply(&self, _: &TableDefinition) -> Option<Altered> {
        Some(self.clone())
    }
}

pub fn new_partitions(before: &Lineage, after: &Lineage) -> Vec<u32> {
    after.files.keys().copied().filter(|id| !before.files.contains_key(id)).collect()
}

/// The stream stands `at` one offset, and the changes lie before the offset `until`. Those that it has yet to pass
/// from an earlier reading count with them.
pub fn former(old: &Lineage, new: &Lineage, at: u64, until: u64, seen: Option<Snapshot>) -> Former {
    let unpassed = old.former.clone().filter(|former| former.until > at);
    let (mut attributes, highest, mut added) =
        unpassed.map_or((Vec::new(), Some(old.highest()), Vec::new()), |it| (it.attributes, it.highest, it.added));
    for attribute in old.attributes.iter().filter(|it| !new.attributes.contains(it)) {
        if attributes.iter().all(|earlier| earlier.number != attribute.number) {
            attributes.push(attribute.clone());
        }
    }
    added.extend((old.highest()..new.highest()).map(|number| number + 1));
    Former { attributes, until, highest, added, seen }
}

/// Fails where rows may have come, gone or changed with no trace in the log.
pub fn items(old: &Lineage, new: Lineage, mut after: TableDefinition) -> Result<Vec<Item>, Doubt> {
    let is_rewritten = old.files.iter().any(|(id, file)| new.files.get(id).is_some_and(|now| now != file));
    check_continuity(old, &new, is_rewritten)?;
    let origins = new.attributes.iter().zip(&after.columns).map(|column| origin(old, &new, column, is_rewritten));
    let origins = origins.collect::<Result<_, _>>()?;
    let dropped = old.keys.iter().filter(|(name, id)| new.keys.get(*name) != Some(id));
    let mut items: Vec<_> = dropped.map(|(name, _)| Item::IndexDropped(after.name.clone(), name.clone())).collect();
    // The log has a TRUNCATE of the table, but none of a single partition, nor its removal.
    let has_lost_one = old.files.keys().any(|id| !new.files.contains_key(id));
    if new.partitioned && (is_rewritten || has_lost_one) {
        items.push(Item::Repartitioned(after.name.clone(), Damage { wrong_rows: is_rewritten, extra_rows: true }));
    }
    after.lineage = Some(Box::new(new));
    items.push(Item::Altered(after.name.clone(), Box::new(Altered { definition: after, origins })));
    Ok(items)
}

/// Whether the log has all changes to the table's rows.
fn check_continuity(old: &Lineage, new: &Lineage, is_rewritten: bool) -> Result<(), Doubt> {
    let memberships = old.membership.as_ref().zip(new.membership.as_ref());
    // A TRUNCATE of a logged table is in the log, and leaves nothing of what came before it.
    let stayed_logged = new.membership.is_none()
        || memberships.is_some_and(|(old, new)| {
            old.toast == new.toast && (new.toast.is_some() || new.is_truncated && old.tablespace == new.tablespace)
        });
    if old.id != new.id {
        Err("another table has taken its name")
    } else if old.subscription != new.subscription || new.subscription.is_none() {
        Err("its publication was altered, or it was out of it")
    } else if memberships.is_some_and(|(old, new)| old.schema_version != new.schema_version) {
        Err("it was in another schema, which the publication may not have")
    } else if is_rewritten && !new.partitioned && !stayed_logged {
        Err("it was rewritten, and may have been unlogged meanwhile")
    } else {
        Ok(())
    }
}

fn origin(
    old: &Lineage,
    new: &Lineage,
    (attribute, column): (&Attribute, &Column),
    is_rewritten: bool,
) -> Result<Origin, Doubt> {
    let Some(position) = old.attributes.iter().position(|it| it.number == attribute.number) else {
        if attribute.is_virtual {
            return Err("the log lacks the values of its new generated column");
        }
        if attribute.filler.as_ref().is_some_and(|text| text.contains(char::REPLACEMENT_CHARACTER)) {
            return Err("the default of its new column may be no text");
        }
        let mut value = Vec::new();
        let filler = attribute.filler.as_ref().map(|text| values::canonical(&column.kind, text.as_bytes(), &mut value));
        let doubt = "it was rewritten, and the log lacks the values of its new column";
        return (!is_rewritten).then_some(Origin::Constant(filler.map(|()| value))).ok_or(doubt);
    };
    let was = &old.attributes[position];
    if !prints_alike((was.type_id, was.modifier), attribute) || was.generated != attribute.generated {
        Err("a column has another type")
    } else if is_rewritten && was.version != attribute.version {
        Err("it was rewritten, and a column that was altered may have other values")
    } else if attribute.is_virtual && was.version != attribute.version {
        Err("a generated column may have another expression")
    } else if old.old_values.contains(&was.number) != new.old_values.contains(&was.number) {
        Err("it has another replica identity")
    } else if is_reprinted(was, attribute) {
        Err("an enum, a composite type or lc_monetary was changed, so stored values print differently")
    } else {
        Ok(Origin::Kept(position))
    }
}

/// A ledger of an older release has no labels and no structure, which is no change.
fn is_reprinted(was: &Attribute, is: &Attribute) -> bool {
    let [old, new] = [was, is].map(|it| it.printing.clone().unwrap_or_default());
    let version = |name| Some(new.labels.as_ref()?.get(name)?.version);
    old.labels.iter().flatten().any(|(name, label)| version(name) != Some(label.version))
        || old.structure.is_some_and(|structure| new.structure != Some(structure))
        || old.money_scale != new.money_scale
}
