//! Which change can reach which synced table. Nothing here does I/O.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::{Cascade, Fate, referenced};
use crate::engine::admission::Live;
use crate::model::{
    Action, Ancestry, Damage, ForeignKey, RowBatch, TableDefinition, TableName, TransactionId, same_name,
};
use crate::source::{ChangeKind, RowEvent, Scope};

/// A table of the sync.
pub struct Member {
    pub id: i64,
    /// Absent while it is parked.
    pub live: Option<Arc<Live>>,
    pub ancestry: Ancestry,
    /// [`Graph::changes`] when the ancestry was read from the catalog, if this run of the stream read it.
    pub read_after: Option<u64>,
}

impl Member {
    pub fn needs(&self, transaction_id: &TransactionId) -> bool {
        self.live.as_ref().is_none_or(|live| live.needs(transaction_id))
    }

    pub fn has_key_in(&self, scope: &Scope) -> bool {
        self.ancestry.keys.iter().any(|key| scope.includes(&key.child) || scope.includes(&key.parent))
    }
}

pub struct Edge {
    pub key: ForeignKey,
    /// The members that it can change, directly or through others.
    pub reach: Vec<(TableName, i64)>,
    /// Another key of the child has one of its columns, so the order in which the two act can matter.
    pub overlaps: bool,
}

impl Edge {
    pub fn action(&self, fate: Fate) -> Option<Action> {
        if fate == Fate::Deleted { self.key.on_delete } else { self.key.on_update }
    }

    /// What becomes of the child's rows.
    pub fn outcome(&self, fate: Fate) -> Option<Fate> {
        self.action(fate).map(|action| if action == Action::Cascade { fate } else { Fate::Updated })
    }
}

#[derive(Default)]
pub struct Graph {
    pub members: HashMap<TableName, Member>,
    /// Counts the events that deleted or updated rows of any table.
    pub changes: u64,
    by_parent: HashMap<TableName, Vec<Arc<Edge>>>,
    parents: HashMap<TableName, TableDefinition>,
}

fn share_a_name(a: &[String], b: &[String]) -> bool {
    a.iter().any(|a| b.iter().any(|b| same_name(a, b)))
}

impl Graph {
    /// Call it after the members have changed.
    pub fn connect(&mut self) {
        let mut reaches = HashMap::<&ForeignKey, Vec<_>>::new();
        for (name, member) in &self.members {
            for key in &member.ancestry.keys {
                reaches.entry(key).or_default().push((name.clone(), member.id));
            }
        }
        let mut by_child = HashMap::<&TableName, Vec<&ForeignKey>>::new();
        for key in reaches.keys() {
            by_child.entry(&key.child).or_default().push(key);
        }
        self.by_parent.clear();
        for (key, reach) in reaches {
            let overlaps = by_child[&key.child].iter().any(|it| *it != key && share_a_name(&it.columns, &key.columns));
            let edge = Arc::new(Edge { key: key.clone(), reach, overlaps });
            self.by_parent.entry(key.parent.clone()).or_default().push(edge);
        }
        for edges in self.by_parent.values_mut() {
            edges.sort_by(|a, b| (&a.key.child, &a.key.name).cmp(&(&b.key.child, &b.key.name)));
        }
        let parents = self.members.values().flat_map(|member| &member.ancestry.parents);
        self.parents = parents.map(|parent| (parent.name.clone(), parent.clone())).collect();
    }

    pub fn edges(&self, parent: &TableName) -> &[Arc<Edge>] {
        self.by_parent.get(parent).map_or(&[], Vec::as_slice)
    }

    /// The keys that act in turn, once `edge` has given its child's rows this fate.
    pub fn edges_after<'a>(&'a self, edge: &'a Edge, fate: Fate) -> impl Iterator<Item = &'a Arc<Edge>> {
        self.edges(&edge.key.child).iter().filter(move |next| {
            next.action(fate).is_some()
                && (fate == Fate::Deleted || share_a_name(&next.key.parent_columns, &edge.key.columns))
        })
    }

    /// The members in the scope, and those that a change in it can reach.
    pub fn members_below<'a>(&'a self, scope: &'a Scope) -> impl Iterator<Item = &'a Member> {
        let below = self.members.iter().filter(move |(name, member)| scope.includes(name) || member.has_key_in(scope));
        below.map(|(_, member)| member)
    }

    /// Stays the same for as long as the keys do.
    pub fn digest(&self) -> u32 {
        let digest = |edge: &Arc<Edge>| crc32fast::hash(&serde_json::to_vec(&edge.key).unwrap_or_default());
        self.by_parent.values().flatten().map(digest).fold(0, u32::wrapping_add)
    }

    /// What an event sets off. `decoded` has its rows, where its table is synced and takes them.
    pub fn cascades(
        &self,
        event: &dyn RowEvent,
        transaction_id: &TransactionId,
        decoded: Option<(&Live, &RowBatch)>,
    ) -> Vec<Cascade> {
        let fate = match event.kind() {
            _ if self.by_parent.is_empty() || !event.hides_cascades() => return Vec::new(),
            ChangeKind::Insert => return Vec::new(),
            ChangeKind::Update => Fate::Updated,
            ChangeKind::Delete => Fate::Deleted,
        };
        if self.edges(event.table()).iter().any(|edge| edge.key.parent_is_versioned) {
            let ways = self.edges(event.table()).iter().flat_map(|edge| [(edge, Fate::Deleted), (edge, Fate::Updated)]);
            return ways.map(|(edge, fate)| self.cascade(edge, fate, None, transaction_id)).collect();
        }
        let mut edges = self.edges(event.table()).iter().filter(|edge| edge.action(fate).is_some()).peekable();
        if edges.peek().is_none() {
            return Vec::new();
        }
        let own = self.parents.get(event.table()).filter(|_| decoded.is_none()).and_then(|parent| {
            let mut rows = RowBatch::new(parent.columns.len());
            event.decode(parent, &mut rows).ok().map(|()| (parent, rows))
        });
        let read = decoded.map(|(live, rows)| (&live.binding.setup.definition, rows));
        let read = read.or(own.as_ref().map(|(parent, rows)| (*parent, rows)));
        let cascade = |edge: &Arc<Edge>| {
            let values = read.and_then(|(parent, rows)| {
                let columns = edge.key.parent_columns.iter().map(|name| parent.position(name));
                Some(referenced(rows, &columns.collect::<Option<Vec<_>>>()?, fate))
            });
            (!values.as_ref().is_some_and(RowBatch::is_empty)).then(|| self.cascade(edge, fate, values, transaction_id))
        };
        edges.filter_map(cascade).collect()
    }

    pub fn cascade(
        &self,
        edge: &Arc<Edge>,
        fate: Fate,
        values: Option<RowBatch>,
        transaction_id: &TransactionId,
    ) -> Cascade {
        let takes_all = |name: &TableName| {
            let live = self.members.get(name).and_then(|member| member.live.as_ref());
            live.is_none_or(|live| {
                !live.is_copied_whole() && live.binding.history.is_none() && live.needs(transaction_id)
            })
        };
        let is_mergeable = edge.reach.iter().all(|(name, _)| takes_all(name));
        let (transaction_id, time) = (transaction_id.clone(), std::time::UNIX_EPOCH);
        Cascade { edge: edge.clone(), fate, values, transaction_id, time, is_mergeable }
    }

    /// What may be wrong with each member if this key has acted, and the sink has not followed.
    pub fn damage(&self, edge: &Edge, fate: Fate) -> Vec<(&Member, Damage)> {
        let (mut waiting, mut met, mut damage) = (vec![(edge, fate)], HashSet::new(), Vec::new());
        while let Some((edge, fate)) = waiting.pop() {
            let Some(outcome) = edge.outcome(fate).filter(|outcome| met.insert((&edge.key, *outcome))) else {
                continue;
            };
            damage.extend(self.members.get(&edge.key.child).map(|child| (child, own_damage(child, edge, outcome))));
            waiting.extend(self.edges_after(edge, outcome).map(|next| (next.as_ref(), outcome)));
        }
        damage
    }
}

fn own_damage(child: &Member, edge: &Edge, outcome: Fate) -> Damage {
    if outcome == Fate::Deleted {
        return Damage { wrong_rows: false, extra_rows: true };
    }
    // A row that gets another key, or leaves the filter, is extra where it was.
    let stays = child.live.as_ref().is_some_and(|live| {
        let (definition, decides) = (&live.binding.setup.definition, live.binding.mapping.wanted_for(&[]));
        let is_derived = definition.columns.iter().zip(&decides).any(|(column, decides)| column.generated && *decides);
        !live.binding.is_keyless()
            && !is_derived
            && edge.key.columns.iter().all(|name| definition.position(name).is_some_and(|at| !decides[at]))
    });
    Damage { wrong_rows: true, extra_rows: !stays }
}
