//! What is kept of a two-phase transaction, and what that means at its commit. Nothing here does I/O.
//!
//! The ledger is in the sink, so it gets only what the sink would: the layout's columns of the rows that pass the filter.

use super::cascade::{Cascade, Fate, Graph, in_layout};
use super::effects::{Change, Effect, decode, effect_on_table, lose, unlogged};
use crate::engine::admission::{Live, Tables};
use crate::model::{RowBatch, TableName, TransactionId};
use crate::sink::ledger::Lapse;
use crate::sink::ledger::PreparedEvent;
use crate::source::{ChangeKind, Item, RowEvent, Scope};
use crate::transform::Router;

/// A larger event is not kept; its table is copied again instead.
const LARGEST_EVENT: usize = 1 << 19;

/// Even a table's `since` does not excuse an item: its commit may come later.
pub fn events_of_item(tables: &Tables, routes: &Router, graph: &Graph, item: &Item) -> Vec<PreparedEvent> {
    let unkept = |name: &TableName| PreparedEvent::Unkept(Some(name.clone()));
    vec![match item {
        Item::Rows(event) => {
            let table = tables.live.get(event.table());
            let decoded = table.and_then(|table| Some((table.as_ref(), decode(event.as_ref(), table).ok()?)));
            let decoded = decoded.as_ref().map(|(table, rows)| (*table, rows));
            let own = decoded.and_then(|(table, rows)| keep_rows(event.as_ref(), table, rows));
            let cascades = graph.cascades(event.as_ref(), &TransactionId::Unnamed, decoded);
            let cascades = cascades.into_iter().map(|cascade| keep_cascade(tables, routes, cascade));
            return [own.unwrap_or_else(|| unkept(event.table()))].into_iter().chain(cascades).collect();
        }
        Item::Unlogged(Scope::Database(database)) => PreparedEvent::Unlogged(Some(database.clone())),
        Item::Unlogged(_) => PreparedEvent::Unlogged(None),
        Item::Unreadable(Scope::Table(name), _) => {
            let below = (!graph.edges(name).is_empty()).then_some(PreparedEvent::Unlogged(None));
            return [unkept(name)].into_iter().chain(below).collect();
        }
        Item::Truncated(name)
        | Item::Created(name)
        | Item::ColumnsChanged(name, _)
        | Item::ForeignKeysChanged(name)
        | Item::Altered(name, _)
        | Item::Indexed(name)
        | Item::IndexDropped(name, _)
        | Item::Modelled(name, _)
        | Item::Swapped { table: name, .. }
        | Item::Repartitioned(name, _)
        | Item::Redefined(Scope::Table(name), _) => unkept(name),
        Item::Described(_) | Item::Redefined(..) | Item::Unreadable(..) => PreparedEvent::Unkept(None),
    }]
}

fn keep_rows(event: &dyn RowEvent, table: &Live, rows: &RowBatch) -> Option<PreparedEvent> {
    let (mapping, kind) = (&table.binding.mapping, event.kind());
    let (mut kept, mut puts) = (RowBatch::new(mapping.layout.columns.len()), Vec::new());
    for (at, row) in mapping.apply_numbered(rows).ok()?.rows() {
        kept.push_row(row);
        puts.push(kind == ChangeKind::Insert || kind == ChangeKind::Update && at % 2 == 1);
    }
    let changes = rows.len() as u64 >> u8::from(kind == ChangeKind::Update);
    let (name, layout) = (event.table().clone(), layout_digest(table));
    (kept.size() <= LARGEST_EVENT).then_some(PreparedEvent::Steps { table: name, layout, rows: kept, puts, changes })
}

/// The parent's values are kept only where the sink may see them.
fn keep_cascade(tables: &Tables, routes: &Router, Cascade { edge, fate, values, .. }: Cascade) -> PreparedEvent {
    let key = edge.key.clone();
    let [child, parent] = [&key.child, &key.parent].map(|table| tables.live.get(table).map(|live| &live.binding));
    let is_public = child.is_some_and(|it| !it.mapping.has_filter() && in_layout(it, &key.columns).is_some())
        && parent.map_or(routes.route(&key.parent).is_none(), |it| in_layout(it, &key.parent_columns).is_some());
    let values = values.filter(|values| is_public && values.size() <= LARGEST_EVENT);
    PreparedEvent::Cascade { key, is_update: fate == Fate::Updated, values }
}

/// `transaction_id` is that of the commit.
pub fn effects_of_event(
    tables: &Tables,
    graph: &Graph,
    transaction_id: &TransactionId,
    event: PreparedEvent,
) -> Vec<Effect> {
    let unkept = Lapse::because("an XA transaction has committed whose changes to it could not be kept");
    let change = |name: TableName, fits: &dyn Fn(&Live) -> bool, change| match tables.live.get(&name) {
        Some(live) if fits(live) => {
            effect_on_table(tables, transaction_id, &name, |_| Ok(change)).into_iter().collect()
        }
        _ => lose(tables, transaction_id, &Scope::Table(name), &unkept),
    };
    match event {
        PreparedEvent::Began | PreparedEvent::BeganWith { .. } => Vec::new(),
        PreparedEvent::Unkept(table) => {
            lose(tables, transaction_id, &table.map_or(Scope::Everything, Scope::Table), &unkept)
        }
        PreparedEvent::Unlogged(database) => {
            unlogged(graph, transaction_id, &database.map_or(Scope::Everything, Scope::Database))
        }
        PreparedEvent::Rows { table, columns, kind, rows } => {
            change(table, &|live| digest(&live.binding.setup.definition.columns) == columns, Change::Rows(kind, rows))
        }
        PreparedEvent::Steps { table, layout, rows, puts, changes } => {
            change(table, &|live| layout_digest(live) == layout, Change::Steps { rows, puts, changes })
        }
        // A key that is gone by now has changed the digest that the transaction began with.
        PreparedEvent::Cascade { key, is_update, values } => {
            let (edge, fate) = (
                graph.edges(&key.parent).iter().find(|edge| edge.key == key),
                if is_update { Fate::Updated } else { Fate::Deleted },
            );
            edge.map(|edge| Effect::Cascade(graph.cascade(edge, fate, values, transaction_id))).into_iter().collect()
        }
    }
}

fn layout_digest(table: &Live) -> u32 {
    let (setup, options) = (&table.binding.setup, &table.binding.setup.options);
    let clear = digest(&(&setup.definition.columns, &options.query, &options.exclude_columns));
    if options.masks.is_empty() { clear } else { digest(&(clear, &options.masks, &options.mask_key)) }
}

fn digest(value: &impl serde::Serialize) -> u32 {
    crc32fast::hash(&serde_json::to_vec(value).unwrap_or_default())
}
