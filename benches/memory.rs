//! The worker's peak memory on work far larger than it, for `docs/guarantees.md`.
//!
//! Run it with `cargo bench --bench memory`. It fails above 128 MB, and for the rows of NULLs above 64 MB.
#![allow(clippy::unwrap_used)]

#[path = "../tests/support/mod.rs"]
mod support;

use std::time::{Duration, Instant};

use serde_json::json;

use self::support::{Process, Rig, Version, numbers};

const TABLE: &str = "CREATE TABLE t (id BIGINT PRIMARY KEY, amount DECIMAL(12,2), note VARCHAR(60))";
const SUM: &str = "SELECT COUNT(*), SUM(CRC32(CONCAT_WS(',', id, amount, note))) FROM t";

async fn fill(rig: &mut Rig, millions: u64) {
    for million in 0..millions {
        let id = format!("n + {}", million * 1_000_000);
        rig.source.run(&format!("INSERT t SELECT {id}, n / 100, MD5({id}) FROM {}", numbers(1_000_000))).await;
    }
}

async fn await_ledger(rig: &mut Rig, worker: &mut Process, query: &str) {
    while !rig.sink.try_rows(query).await.is_ok_and(|rows| rows.concat() == ["1"]) {
        assert!(!worker.has_ended() && !worker.log().contains("holding"), "{}", worker.log());
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

fn report(work: &str, worker: &Process, started: Instant) {
    println!("| {work} | {} MB | {} s |", worker.peak_memory(), started.elapsed().as_secs());
    assert!(worker.peak_memory() < 128);
}

/// A NULL takes a bit in the log, and far more once it is decoded.
async fn apply_sparse_rows() {
    let mut rig = Rig::new(Version::MySql84).await;
    let columns: Vec<_> = (0..1000).map(|column| format!("c{column} INT")).collect();
    rig.source.run(&format!("CREATE TABLE t (id INT PRIMARY KEY, {})", columns.join(", "))).await;
    rig.catch_up().await;
    rig.source.run(&format!("INSERT t (id) SELECT n FROM {}", numbers(20_000))).await;
    let (mut worker, started) = (rig.start(), Instant::now());
    await_ledger(&mut rig, &mut worker, "SELECT COUNT(*) = 20000 FROM t").await;
    report("Apply 20,000 rows with 1,000 NULL columns", &worker, started);
    assert!(worker.peak_memory() <= 64);
}

#[tokio::main]
async fn main() {
    println!("| Work | Peak memory | Time |\n|---|---|---|");
    apply_sparse_rows().await;
    let mut rig = Rig::new(Version::MySql84).await;
    rig.source.run(&format!("{TABLE}; SET sql_log_bin = 0")).await;
    fill(&mut rig, 10).await;
    rig.source.run("SET sql_log_bin = 1; ANALYZE TABLE t").await;

    let (mut worker, started) = (rig.start(), Instant::now());
    await_ledger(
        &mut rig,
        &mut worker,
        "SELECT stage = 'Planned' AND splits_done = splits_planned FROM _tablesync_tables",
    )
    .await;
    report("Copy 10 million rows", &worker, started);
    worker.stop().await;

    rig.source.run("UPDATE t SET amount = -amount WHERE id <= 2000000").await;
    let (mut worker, started) = (rig.start(), Instant::now());
    await_ledger(&mut rig, &mut worker, "SELECT amount < 0 FROM t WHERE id = 1").await;
    report("Apply one transaction that updates 2 million rows", &worker, started);
    worker.stop().await;
    assert_eq!(rig.source.rows(SUM).await, rig.sink.rows(SUM).await);

    (rig.sink_database, rig.sink) = rig.sink_server.database("sink").await;
    rig.spec["sink"]["mysql"]["database"] = json!(rig.sink_database);
    rig.spec["snapshot"] = json!({"strategy": "Even", "splitSize": 9});
    let (mut worker, started) = (rig.start(), Instant::now());
    let done = "SELECT splits_done >= 20000 AND splits_planned + splits_expected >= 1000000 FROM _tablesync_tables";
    await_ledger(&mut rig, &mut worker, done).await;
    report("Copy the first 20,000 of over a million splits", &worker, started);
    assert!(rig.sink.count("SELECT COUNT(*) FROM _tablesync_splits").await < 200);
}
