//! The time to verify a million equal rows and to resync them, against the time to copy them, for
//! `docs/verification.md`.
//!
//! Run it with `cargo bench --bench verify`. It fails if a verify from MySQL into MySQL takes over half as long.
#![allow(clippy::unwrap_used)]

#[path = "../tests/support/mod.rs"]
mod support;

use std::time::Instant;

use serde_json::json;

use self::support::{Rig, Server, Version, numbers};

async fn seconds<T>(work: impl Future<Output = T>) -> f64 {
    let started = Instant::now();
    work.await;
    started.elapsed().as_secs_f64()
}

/// The medians of a copy, a verify and a resync.
async fn measure(source: Version, sink: Version) -> [f64; 3] {
    let mut rig = Rig::between(Server::shared(source), Server::shared(sink)).await;
    let (moment, placed, analyze) = match source {
        Version::Postgres => ("timestamp(3)", "timestamp '2020-01-01' + n * interval '1 second'", "VACUUM ANALYZE t"),
        _ => ("DATETIME(3)", "'2020-01-01' + INTERVAL n SECOND", "ANALYZE TABLE t"),
    };
    let columns = "id BIGINT PRIMARY KEY, customer INT NOT NULL, amount DECIMAL(12,2), note VARCHAR(60), placed";
    let rows = format!("SELECT n, n * 79 % 50000, n / 100.0, MD5(CONCAT(n)), {placed} FROM {}", numbers(1_000_000));
    rig.source.run(&format!("CREATE TABLE t ({columns} {moment}); INSERT INTO t {rows}")).await;
    rig.source.run(analyze).await;
    let mut times = [(); 3].map(|()| Vec::new());
    for revision in 1..=3 {
        rig.sink.run("DROP TABLE IF EXISTS t").await;
        times[0].push(seconds(rig.catch_up()).await);
        times[1].push(seconds(async { rig.call(&["verify"]).await.succeeded().says("1,000,000") }).await);
        rig.spec["resync"] = json!([{"revision": revision}]);
        times[2].push(seconds(rig.catch_up()).await);
    }
    times.map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[1]
    })
}

#[tokio::main]
async fn main() {
    use Version::{MySql84, Postgres};
    println!("| | Copy | Verify | Resync |\n|---|---|---|---|");
    let mut ratios = Vec::new();
    for (source, sink) in [(MySql84, MySql84), (MySql84, Postgres), (Postgres, Postgres)] {
        let [copy, check, resync] = measure(source, sink).await;
        println!("| {source:?} to {sink:?} | {copy:.1} s | {check:.1} s | {resync:.1} s |");
        ratios.push(check / copy);
    }
    assert!(ratios[0] <= 0.5);
}
