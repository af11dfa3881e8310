//! The slot, the publication and the catalog, as the engine uses them.

use async_trait::async_trait;

use super::history::Doubt;
use super::{Session, drift};
use crate::model::{Commit, Lineage, Position, Problem, Reason, Result, TableDefinition, TableName};
use crate::source::{Catalog, Item, Scope, Subscription};

#[async_trait]
impl Subscription for Session {
    async fn retain_log(&mut self) -> Result<()> {
        // In this order, since the slot reads the publication as it was at each change.
        let is_new = self.create_publication().await?;
        self.create_slot(is_new).await
    }

    async fn retained_log(&mut self) -> Result<Option<u64>> {
        Ok(self.slot().await?.map(|slot| slot.retained))
    }

    async fn spare_writers(&mut self) -> Result<()> {
        self.withdraw_unidentified().await
    }

    async fn expire_pins(&mut self) -> Result<()> {
        self.drop_pins("expiry < extract(epoch FROM now())").await
    }

    async fn release_log(&mut self) -> Result<()> {
        self.drop_pins("TRUE").await?;
        self.drop_slot().await?;
        self.drop_publication().await
    }

    async fn subscribe(&mut self, names: &[TableName]) -> Result<Vec<(TableName, Problem)>> {
        self.publish(names).await
    }

    async fn unsubscribe(&mut self, name: &TableName) -> Result<()> {
        self.withdraw(name).await
    }

    async fn await_definitions(&mut self, commit: Commit) -> Result<()> {
        self.await_alterations(commit.transaction).await
    }

    async fn changes(&mut self, tables: &[&TableDefinition], at: &Position) -> Result<Vec<(TableName, Vec<Item>)>> {
        let names: Vec<_> = tables.iter().map(|table| table.name.clone()).collect();
        let (mut lineages, mut changes) = (self.lineages(&names).await?, Vec::new());
        for table in tables {
            let Some(known) = &table.lineage else { continue };
            let present = lineages.remove(&table.name).map(|it| Lineage { former: known.former.clone(), ..it });
            if present.as_ref() != Some(known) || known.subscription.is_none() {
                let items = self.explain(&table.name, known, at).await?;
                let items =
                    items.unwrap_or_else(|doubt| vec![Item::Redefined(Scope::Table(table.name.clone()), doubt)]);
                changes.push((table.name.clone(), items));
            }
        }
        Ok(changes)
    }
}

impl Session {
    async fn explain(&mut self, name: &TableName, old: &Lineage, at: &Position) -> Result<Result<Vec<Item>, Doubt>> {
        // In this order, the definition has all that the snapshot sees, and nothing from after the offset.
        let seen = self.snapshot().await?;
        let found = self.describe(std::slice::from_ref(name)).await?.pop();
        let until = self.end_of_visible().await?.offset;
        if let Some(found) = found.as_ref().filter(|_| old.partitioned)
            && self.check_table(found, true, false).await?.iter().any(|it| it.reason == Reason::NotPublished)
        {
            return Ok(Err("the log may have left out a partition"));
        }
        let (Some((mut new, found)), Position::Wal(at)) =
            (found.and_then(|mut it| Some((*it.lineage.take()?, it))), at)
        else {
            return Ok(Err("it was dropped or renamed"));
        };
        if new.id == old.id && self.brought_rows(&drift::new_partitions(old, &new)).await? {
            return Ok(Err("a partition has come with rows, or was truncated"));
        }
        new.former = Some(drift::former(old, &new, at.offset, until, Some(seen)));
        Ok(drift::items(old, new, found))
    }
}
