//! Whether two connections lead to the same data.
//!
//! No id can tell: unrelated servers share a `server_id`, and a clone keeps its `server_uuid`. But only one server
//! knows a named lock. The nodes of a Galera cluster are several servers with the same data, and go by the cluster's id.

use super::{Connection, sql};
use crate::model::{Instance, Result};

impl Connection {
    /// It stays good for as long as this connection lives.
    pub async fn instance(&mut self) -> Result<Instance> {
        if let Some(cluster) = self.cluster().await? {
            return Ok(cluster);
        }
        let name = format!("tablesync:{:032x}", self.token);
        self.execute(format!("DO GET_LOCK({}, 0)", sql::text(&name))).await?;
        Ok(Instance::Locked(name))
    }

    pub async fn is_instance(&mut self, instance: &Instance) -> Result<bool> {
        Ok(match instance {
            Instance::Named(_) => self.cluster().await?.as_ref() == Some(instance),
            Instance::Locked(name) => {
                self.value::<u64>(format!("SELECT IS_USED_LOCK({})", sql::text(name))).await?.is_some()
            }
        })
    }

    pub async fn cluster(&mut self) -> Result<Option<Instance>> {
        let status = self.query("SHOW GLOBAL STATUS LIKE 'wsrep_cluster_state_uuid'").await?;
        let mut ids = status.rows().map(|row| row.text(1));
        Ok(ids.find(|id| id.contains(|digit| !"0-".contains(digit))).map(Instance::Named))
    }
}
