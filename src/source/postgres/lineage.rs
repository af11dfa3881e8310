//! Reads from the catalog what tells how a table has changed. It waits for no lock on a table for long.

use std::collections::HashMap;

use super::Session;
use super::printing::PRINTING;
use crate::model::{Lineage, Reason, Result, Snapshot, TableName};
use crate::postgres::catalog;

/// As `t`, the table `c` and all of its partitions.
pub const TREE: &str = "(WITH RECURSIVE tree (id) AS (SELECT c.oid UNION ALL SELECT inhrelid FROM pg_inherits \
    JOIN tree ON inhparent = id AND c.relkind = 'p') SELECT id FROM tree) tree JOIN pg_class t ON t.oid = tree.id";

/// As `k`, the columns of `t` whose old values are logged.
pub const IDENTITY: &str = "pg_attribute k WHERE k.attrelid = t.oid AND k.attnum > 0 AND NOT k.attisdropped \
    AND (t.relreplident = 'f' OR EXISTS (SELECT FROM pg_index i WHERE i.indrelid = t.oid AND i.indisvalid \
    AND i.indimmediate AND k.attnum = ANY ((i.indkey::int2[])[0:i.indnkeyatts - 1]) \
    AND CASE t.relreplident WHEN 'd' THEN i.indisprimary WHEN 'i' THEN i.indisreplident END))";

/// As `a`, the columns of `c`.
pub const COLUMNS: &str = "pg_attribute a WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped";

/// The tables that inherit from `c`, at any depth. A temporary one shows its rows to no other session.
const HEIRS: &str = "ARRAY(WITH RECURSIVE heirs (id) AS (SELECT c.oid WHERE c.relkind = 'r' AND c.relhassubclass \
    UNION SELECT inhrelid FROM pg_inherits JOIN heirs ON inhparent = id) \
    SELECT json_build_object('database', s.nspname, 'table', h.relname) FROM heirs JOIN pg_class h ON h.oid = heirs.id \
    JOIN pg_namespace s ON s.oid = h.relnamespace WHERE h.oid <> c.oid AND h.relpersistence <> 't' ORDER BY h.oid)";

impl Session {
    pub async fn lineages(&mut self, names: &[TableName]) -> Result<HashMap<TableName, Lineage>> {
        let (subscription, membership) = (self.subscription_expression(), self.membership_expression());
        // Only the partitions know what the rows that are older than a column have in it.
        let expression = format!(
            "json_build_object('id', c.oid::int8, 'partitioned', c.relkind = 'p', 'subscription', {subscription}, \
             'membership', {membership}, 'heirs', {HEIRS}, \
             'dropped_last', (SELECT attnum FROM pg_attribute WHERE attrelid = c.oid AND attnum = c.relnatts AND attisdropped), \
             'files', (SELECT json_object_agg(t.oid, concat_ws(' ', t.relfilenode, \
                 (SELECT xmin::text FROM pg_inherits WHERE inhrelid = t.oid AND t.relispartition))) FROM {TREE}), \
             'old_values', ARRAY(SELECT a.attnum FROM {COLUMNS} AND NOT EXISTS (SELECT FROM {TREE} \
                 WHERE t.relkind <> 'p' AND NOT EXISTS (SELECT FROM {IDENTITY} AND k.attname = a.attname)) ORDER BY 1), \
             'keys', (SELECT COALESCE(json_object_agg(x.relname, COALESCE(o.oid, x.oid)::int8), '{{}}') FROM pg_index i \
                 JOIN pg_class x ON x.oid = i.indexrelid LEFT JOIN pg_constraint o ON o.conindid = x.oid \
                 AND o.conrelid = c.oid AND o.contype IN ('p', 'u') WHERE i.indrelid = c.oid AND i.indisunique AND i.indisvalid), \
             'attributes', ARRAY(SELECT json_build_object('number', a.attnum, 'name', a.attname, \
                 'type_id', a.atttypid::int8, 'modifier', a.atttypmod, 'generated', a.attgenerated <> '', \
                 'is_virtual', a.attgenerated = 'v', 'version', a.xmin::text::int8, 'printing', {PRINTING}, \
                 'filler', CASE c.relkind WHEN 'r' THEN array_to_string(a.attmissingval, '') \
                 ELSE (SELECT min(array_to_string(m.attmissingval, '')) FROM {TREE} JOIN pg_attribute m \
                 ON m.attrelid = t.oid AND m.attname = a.attname) END) FROM {COLUMNS} ORDER BY a.attnum))"
        );
        let mut lineages: Vec<(_, Lineage)> = catalog::ask(&mut self.connection, names, &expression).await?;
        self.settle_printing(lineages.iter_mut().flat_map(|(_, lineage)| &mut lineage.attributes).collect()).await?;
        Ok(lineages.into_iter().collect())
    }

    /// The transactions that any later read sees. A standby lists no open ones, so it vouches only for those before them.
    pub async fn snapshot(&mut self) -> Result<Snapshot> {
        let query = "SELECT json_build_object('next', \
            (CASE WHEN pg_is_in_recovery() THEN pg_snapshot_xmin(s) ELSE pg_snapshot_xmax(s) END)::xid::text::int8, \
            'open', ARRAY(SELECT pg_snapshot_xip(s)::xid::text::int8)) FROM pg_current_snapshot() s";
        let snapshot = self.connection.value::<String>(query).await?.unwrap_or_default();
        serde_json::from_str(&snapshot).map_err(|error| catalog::unknown_catalog(self.connection.server(), error))
    }

    /// Whether any of these partitions may have come with rows, or been truncated since. The log has neither.
    pub async fn brought_rows(&mut self, partitions: &[u32]) -> Result<bool> {
        if partitions.is_empty() {
            return Ok(false);
        }
        // Attaching rewrites each column's entry, so one as old as the system columns' was made by PARTITION OF.
        let query = format!(
            "SET LOCAL lock_timeout = '2s'; SELECT bool_or(CASE WHEN pg_relation_filenode(id) <> id THEN TRUE \
                 WHEN EXISTS (SELECT FROM pg_attribute own JOIN pg_attribute s ON s.attrelid = own.attrelid \
                 AND s.attnum = -1 WHERE own.attrelid = id AND own.attnum > 0 AND NOT own.attisdropped \
                 AND own.xmin = s.xmin AND own.cmin = s.cmin) THEN FALSE ELSE pg_relation_size(id) > 0 END) \
             FROM unnest(ARRAY{partitions:?}::oid[]) id"
        );
        match self.connection.value(query).await {
            // The size takes a lock, for which the other tables must not wait.
            Err(problem) if problem.reason == Reason::Contention => Ok(true),
            answer => Ok(answer? != Some('f')),
        }
    }
}
