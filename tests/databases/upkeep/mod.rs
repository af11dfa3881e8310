//! A sync that is left running on a busy database.

mod frozen;
mod partitions;
mod reasons;
mod resync;
mod swaps;
mod throttle;

use serde_json::json;

use crate::support::{Proxy, Rig, Server, Version, numbers};

const ROWS: u64 = 20_000;
const ROW_BYTES: u64 = 400;

/// A sync whose bytes to the sink are counted.
struct Metered {
    rig: Rig,
    proxy: Proxy,
}

impl Metered {
    /// `table` creates `t` with the columns `id` and `pad`.
    async fn copied(source: Version, sink: Version, table: &str) -> Self {
        let mut rig = Rig::between(Server::shared(source), Server::shared(sink)).await;
        let proxy = Proxy::to(rig.sink_server.port).await;
        rig.spec["sink"][rig.sink_server.dialect()]["port"] = json!(proxy.port);
        rig.spec["schemaChanges"] = json!("Mirror");
        let rows = format!("SELECT n, REPEAT('x', {ROW_BYTES}) FROM {}", numbers(ROWS));
        rig.source.run(&format!("{table}; INSERT INTO t (id, pad) {rows}")).await;
        rig.converge().await;
        assert!(proxy.take_sent() > ROWS * ROW_BYTES);
        Self { rig, proxy }
    }

    /// The sync catches up with no new copy, and sends the sink under a twentieth of the table.
    async fn follows(&mut self, statements: &str) {
        self.rig.source.run(statements).await;
        let log = self.rig.catch_up().await.stderr;
        self.rig.compare("t").await.unwrap_or_else(|difference| panic!("{difference}\n{log}"));
        assert!(!log.contains("copying a table") && !log.contains("holding"), "{statements}\n{log}");
        let sent = self.proxy.take_sent();
        assert!(sent < ROWS * ROW_BYTES / 20, "{statements} cost {sent} bytes");
    }
}
