//! Creates a history table, and keeps it fit for its target's rows. It loses no column, and none gets narrower.

use crate::api::TableSyncSpec;
use crate::engine::admission::{share_conflict, unlock};
use crate::engine::binding::{no_target, refuse};
use crate::engine::evolution;
use crate::model::{
    Column, ColumnType, Length, Reason, Result, RowBatch, Share, SystemColumns, TargetLayout, TargetName, same_name,
};
use crate::sink::ledger::{Migration, TableSetup};
use crate::sink::{Alteration, Operation, Selection, SinkSession, Target, TypeRules, clock_type, nullable_column};
use crate::transform::{HISTORY_COLUMNS, Mapping, TableOptions};

pub struct Fitted {
    pub target: Target,
    /// What was done to it just now.
    done: Vec<Alteration>,
    /// What the migration asks of its entries.
    migration: Migration,
    truncation: RowBatch,
}

impl Fitted {
    /// What its entries still need. With `restarts`, they no longer lead to the share's rows, and are ended.
    pub async fn operations(&self, sink: &mut SinkSession, restarts: bool) -> Result<Vec<Operation<'_>>> {
        let mut operations = evolution::rewrites(sink, &self.target, &self.migration, &self.done).await?;
        operations.extend(restarts.then(|| Operation::Put(self.truncation.rows().collect())));
        Ok(operations)
    }
}

/// The entries keep what is dropped, also under a name that comes back.
fn of_entries(migration: &Migration, setup: &TableSetup) -> Migration {
    let (mut fills, mut renames) = (migration.fills.clone(), migration.renames.clone());
    fills.retain(|(name, _)| !is_former(setup, name));
    renames.retain(|(_, to)| !is_former(setup, to));
    Migration { renames, fills, ..Migration::default() }
}

fn is_former(setup: &TableSetup, name: &str) -> bool {
    setup.former.iter().any(|former| same_name(former, name))
}

/// The target's columns and then the history's own. It has no key, so a put appends.
fn layout(main: &Target, name: &TargetName) -> TargetLayout {
    let own =
        main.layout.columns.iter().map(|it| Column { nullable: true, optional: true, generated: false, ..it.clone() });
    let text = |length| ColumnType::unicode(Length::Varying(length));
    let added = HISTORY_COLUMNS.into_iter().zip([text(8), clock_type(main.table.dialect), text(600)]);
    TargetLayout {
        share: Share { target: name.clone(), ..main.layout.share.clone() },
        columns: own.chain(added.map(|(name, kind)| nullable_column(name, kind))).collect(),
        system: SystemColumns { is_history: true, ..SystemColumns::default() },
        dialect: main.layout.dialect,
        types: main.layout.types.clone(),
        key: Vec::new(),
        indexes: Vec::new(),
    }
}

async fn describe(sink: &mut SinkSession, main: &Target, name: &TargetName) -> Result<Option<Target>> {
    Ok(sink.describe(name).await?.map(|table| Target { layout: layout(main, name), table }))
}

/// For a table that has been admitted.
pub async fn find(sink: &mut SinkSession, main: &Target, options: &TableOptions) -> Result<Option<Target>> {
    let Some(name) = &options.history else { return Ok(None) };
    let history = describe(sink, main, name).await?.ok_or_else(|| no_target(&layout(main, name)))?;
    refuse(sink.check_target(&history.layout, &history.table)).map(|_| Some(history))
}

/// Fails if the table of that name is something else than a history for this share. The ledger must exist.
pub async fn check(sink: &mut SinkSession, id: i64, share: &Share, name: &TargetName) -> Result<()> {
    let refusal = |cause: String| Reason::ShareConflict.because(format!("{cause}. Set another history.target"));
    let share_of_history = Share { target: name.clone(), ..share.clone() };
    let owner = sink.ledger.claimants(&share_of_history, false, -1).await?.pop().map(|it| it.description);
    if let Some(owner) = owner.or_else(|| (share.target == *name).then(|| "this table".into())) {
        return Err(refusal(format!("its history {name} is the target of {owner}")));
    }
    if sink.describe(name).await?.is_some()
        && let Some(rival) = sink.ledger.rival_in_history(&share_of_history, id).await?
    {
        return Err(refusal(share_conflict(&share_of_history, &rival).message));
    }
    Ok(())
}

/// Safe to repeat. The target must have its own alterations already, since the history takes its types.
pub async fn fit(
    sink: &mut SinkSession,
    (id, main): (i64, &Target),
    setup: &TableSetup,
    migration: &Migration,
    spec: &TableSyncSpec,
) -> Result<Option<Fitted>> {
    let Some(name) = &setup.options.history else { return Ok(None) };
    sink.lock_target(name).await?;
    let work = async {
        let mut found = describe(sink, main, name).await?;
        if found.is_none() && spec.sink.create_tables {
            let mut bare = layout(main, name);
            bare.columns.drain(..main.layout.columns.len());
            sink.create_target(&bare, 0).await?;
            tracing::info!(target_table = %name, "created a history table");
            found = describe(sink, main, name).await?;
        }
        let mut target = found.ok_or_else(|| no_target(&layout(main, name)))?;
        let rules = sink.type_rules(&target.layout).await?;
        let is_history = target.table.column(crate::model::SEQUENCE).is_some();
        let done = if is_history { alterations(main, &target, migration, rules.as_ref()) } else { Vec::new() };
        evolution::alter(sink, &mut target, id, &done).await?;
        refuse(sink.check_target(&target.layout, &target.table))?;
        let (migration, truncation) = (of_entries(migration, setup), super::truncation(&target));
        Ok(Fitted { target, done, migration, truncation })
    };
    let outcome = work.await;
    unlock(sink, name, outcome).await.map(Some)
}

/// Other shares may still write to a renamed column, so in a merged history its values move instead.
fn alterations(main: &Target, history: &Target, migration: &Migration, rules: &dyn TypeRules) -> Vec<Alteration> {
    let is_alone = !main.layout.is_merged();
    let alteration = |column: &Column| {
        let (name, wanted) = (&column.name, &main.table.column(&column.name)?.kind);
        let former = migration.renames.iter().find(|(_, to)| to == name && is_alone).map(|(from, _)| from);
        let Some(own) = history.table.column(name).or_else(|| history.table.column(former?)) else {
            let fill = migration.fills.iter().find(|(filled, _)| filled == name && is_alone);
            return Some(Alteration::Add(
                nullable_column(name, wanted.clone()),
                fill.and_then(|(_, value)| value.clone()),
            ));
        };
        let kind = if own.kind == *wanted { None } else { rules.union(wanted, &own.kind, false) };
        let kind = kind.unwrap_or_else(|| wanted.clone());
        let name = if same_name(&own.name, name) { &own.name } else { name };
        let new = Column { name: name.clone(), kind, ..own.clone() };
        (new != *own).then(|| Alteration::Change(own.name.clone(), new))
    };
    main.layout.columns.iter().filter_map(alteration).collect()
}

/// Whether a new column has the name of one that the table had before. Its history keeps the old values there, so
/// each row needs a new entry.
pub fn has_former_name(setup: &TableSetup, migration: &Migration) -> bool {
    setup.options.history.is_some() && migration.gains.iter().any(|name| is_former(setup, name))
}

/// Whether the history no longer has the share's rows, since it was emptied, or it or a column was dropped.
pub async fn is_lost(sink: &mut SinkSession, main: &Target, name: &TargetName, migration: &Migration) -> Result<bool> {
    let Some(history) = describe(sink, main, name).await? else { return Ok(true) };
    let is_new = |name: &String| migration.gains.contains(name) || migration.renames.iter().any(|(_, to)| to == name);
    let lacks_column =
        main.layout.columns.iter().any(|it| history.table.column(&it.name).is_none() && !is_new(&it.name));
    Ok((lacks_column || !sink.has_rows(&history).await?) && sink.has_rows(main).await?)
}

/// The target's columns that may have clear values of what is now masked or left out.
fn newly_hidden(before: Option<&TableSetup>, mapping: &Mapping, options: &TableOptions) -> Vec<String> {
    let old = before.and_then(|it| Some((Mapping::new(&it.definition, &it.options).ok()?, &it.definition)));
    let was_masked = |name: &&str| old.iter().any(|(old, _)| old.masked_columns().any(|it| same_name(it, name)));
    let mut hidden: Vec<_> = mapping.masked_columns().filter(|name| !was_masked(name)).map(String::from).collect();
    if let Some((old, definition)) = &old {
        let outputs = options.private_columns(definition).into_iter().filter_map(|at| old.output_of(at));
        hidden.extend(outputs.map(|output| old.layout.columns[output].name.clone()));
    }
    hidden
}

/// Fails while a column that the spec masks or leaves out may have clear values where no copy reaches.
pub async fn check_private(
    sink: &mut SinkSession,
    main: &Target,
    before: Option<&TableSetup>,
    (mapping, options): (&Mapping, &TableOptions),
) -> Result<()> {
    let hidden = newly_hidden(before, mapping, options);
    let mut places = Vec::new();
    for name in options.histories().filter(|_| !hidden.is_empty()) {
        places.extend(describe(sink, main, name).await?);
    }
    // The rows of a pooled share that is new to this table are those of others.
    let keeps_deleted = main.keeps_old_rows() && !(before.is_none() && main.layout.share.pooled);
    for column in &hidden {
        // A column that is left out is dropped from the target itself.
        let own = (keeps_deleted && main.layout.position(column).is_some()).then_some(main);
        let needed = main.layout.share.source_value.iter().map(|it| &it.column).chain([column]);
        for place in places.iter().chain(own).filter(|it| needed.clone().all(|name| it.table.column(name).is_some())) {
            if !sink.select(place, Selection::AnyOwnValue(column)).await?.is_empty() {
                return Err(Reason::TargetIncompatible.because(format!(
                    "column {column} is now masked or left out, and {} would keep clear values of it in old rows. Drop \
                     that column there, or set it to NULL in all rows",
                    place.layout.share
                )));
            }
        }
    }
    Ok(())
}
