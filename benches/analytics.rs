//! What write times, soft deletes and a history cost a backlog, for `docs/analytics.md`.
//!
//! Run it with `cargo bench --bench analytics`.
#![allow(clippy::unwrap_used)]

#[path = "../tests/support/mod.rs"]
mod support;

use std::time::Instant;

use serde_json::{Value, json};

use self::support::{Rig, Server, Version, numbers};

const ROWS: u64 = 200_000;
const TRANSACTIONS: u64 = 50_000;
const RUNS: usize = 3;

type Edit = fn(&mut Value);
const VARIANTS: [(&str, Edit); 4] = [
    ("None", |_| ()),
    ("Write times", |spec| spec["sink"]["syncedAtColumn"] = json!({"name": "synced_at"})),
    ("Soft deletes", |spec| spec["sink"]["deletedAtColumn"] = json!({"name": "deleted_at"})),
    ("History", |spec| spec["sources"][0]["tables"][0]["history"] = json!({})),
];

#[tokio::main]
async fn main() {
    let mut rig = Rig::new(Version::MySql84).await;
    let columns =
        "id BIGINT PRIMARY KEY, customer INT NOT NULL, amount DECIMAL(12,2), note VARCHAR(60), placed DATETIME(3)";
    let rows = format!("SELECT n, n * 79 % 50000, n / 100, MD5(n), NOW() FROM {}", numbers(ROWS));
    rig.source.run(&format!("CREATE TABLE t ({columns}); INSERT INTO t {rows}")).await;

    // Each run has a sink of its own, which gets the same backlog.
    let mut runs = Vec::new();
    for sink in [Server::sink(), Server::shared(Version::Postgres)] {
        for (_, edit) in [VARIANTS; RUNS].concat() {
            let mut own = Rig::between(rig.source_server.clone(), sink.clone()).await;
            own.spec["sources"] = rig.spec["sources"].clone();
            edit(&mut own.spec);
            own.catch_up().await;
            runs.push(own);
        }
    }
    let change = |factor| format!("UPDATE t SET amount = amount + 1, note = MD5(n) WHERE id = n * {factor} % {ROWS}");
    let backlog = format!(
        "CREATE PROCEDURE work() BEGIN DECLARE n BIGINT DEFAULT 0; WHILE n < {TRANSACTIONS} DO SET n = n + 1; \
         START TRANSACTION; {}; {}; DELETE FROM t WHERE id = n * 104729 % {ROWS}; \
         INSERT INTO t VALUES ({ROWS} + n, 1, 0, MD5(n), NOW()); COMMIT; END WHILE; END; CALL work()",
        change(7919),
        change(15_485_863)
    );
    rig.source.run(&backlog).await;

    let mut seconds = Vec::new();
    for run in &runs {
        let started = Instant::now();
        run.catch_up().await;
        seconds.push(started.elapsed().as_secs_f64());
    }
    let median = |sink: usize, variant: usize| {
        let mut times: Vec<_> = (0..RUNS).map(|run| seconds[(sink * RUNS + run) * VARIANTS.len() + variant]).collect();
        times.sort_by(f64::total_cmp);
        times[RUNS / 2]
    };
    println!("| Seconds, and speed against none | Into MySQL | Into PostgreSQL |\n|---|--:|--:|");
    for (variant, (name, _)) in VARIANTS.iter().enumerate() {
        let cell = |sink| format!("{:.1} ({:.2})", median(sink, variant), median(sink, 0) / median(sink, variant));
        println!("| {name} | {} | {} |", cell(0), cell(1));
    }
}
