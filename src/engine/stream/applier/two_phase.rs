//! Keeps a two-phase transaction in the ledger from its prepare, and applies it at its commit.

use super::Applier;
use crate::engine::binding::prepare_by;
use crate::engine::stream::prepared;
use crate::model::{Damage, Result, TransactionId};
use crate::sink::ledger::PreparedEvent;
use crate::source::Item;

impl Applier<'_> {
    pub(super) async fn prepare(&mut self, name: &str, transaction_id: &TransactionId, items: &[Item]) -> Result<()> {
        if self.unfinished.is_none() {
            // Its rows may outgrow the batch at any point.
            self.flush(false).await?;
            self.batch.keep(name, None);
            self.batch.keep(name, Some((0, PreparedEvent::BeganWith { foreign_keys: self.graph.digest() })));
            self.prepared_events = 1;
        }
        let mut unkept = None;
        for item in items {
            if let Item::Rows(event) = item
                && let Some(table) = self.admission.tables.live.get(event.table())
            {
                prepare_by(&table.binding.mapping, self.context).await?;
            }
            for event in prepared::events_of_item(&self.admission.tables, &self.admission.router, &self.graph, item) {
                if let PreparedEvent::Unkept(table) = &event
                    && unkept.replace(table.clone()).as_ref() == Some(table)
                {
                    continue;
                }
                self.batch.keep(name, Some((self.prepared_events, event)));
                self.prepared_events += 1;
            }
            if self.batch.is_full() {
                self.go_on(transaction_id.clone()).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn commit_prepared(&mut self, name: &str, transaction_id: &TransactionId) -> Result<()> {
        self.flush(false).await?;
        self.graph.changes += 1;
        for number in 0.. {
            let event = match self.sink.ledger.prepared(name, number).await? {
                Some(event) => event,
                // It was prepared before the stream began, so it may have changed any table.
                None if number == 0 => PreparedEvent::Unkept(None),
                None => break,
            };
            let knew_keys =
                matches!(event, PreparedEvent::BeganWith { foreign_keys } if foreign_keys == self.graph.digest());
            if number == 0 && !knew_keys {
                for member in
                    self.graph.members.values().filter(|it| !it.ancestry.keys.is_empty() && it.needs(transaction_id))
                {
                    let cause = || "an XA transaction was prepared before its foreign keys were known".into();
                    self.batch.mends.request(member.id, Damage::ANY, cause);
                }
            }
            self.add(
                transaction_id,
                prepared::effects_of_event(&self.admission.tables, &self.graph, transaction_id, event),
            )
            .await?;
            self.go_on(transaction_id.clone()).await?;
        }
        self.batch.keep(name, None);
        Ok(())
    }
}
