//! What positions promise about views, while others write.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use tablesync::model::{Position, Reason, RowBatch, Split, TransactionId};
use tablesync::source::Item;
use tablesync::split::Subject;

use crate::binlog::{Tail, on_servers, refused};
use crate::support::{Server, Version, eventually};

const TABLE: &str = "CREATE TABLE t (id INT AUTO_INCREMENT KEY)";
const COUNT: &str = "SELECT COUNT(*) FROM t";

/// Inserts one row per transaction from several connections, while `work` runs.
async fn under_load<T>(server: &Server, database: &str, work: impl Future<Output = T>) -> T {
    let (is_done, mut writers) = (Arc::new(AtomicBool::new(false)), tokio::task::JoinSet::new());
    for _ in 0..6 {
        let (mut client, is_done) = (server.client().await, is_done.clone());
        let inserts = format!("INSERT {database}.t VALUES ();").repeat(10);
        writers.spawn(async move {
            while !is_done.load(Ordering::Relaxed) {
                client.run(&inserts).await;
            }
        });
    }
    let outcome = work.await;
    is_done.store(true, Ordering::Relaxed);
    writers.join_all().await;
    outcome
}

/// The transaction id of each inserted row.
async fn marks(tail: &mut Tail) -> Vec<TransactionId> {
    let (table, mut marks) = (tail.definition("t").await, Vec::new());
    for chunk in tail.chunks().await.unwrap() {
        let mut rows = RowBatch::new(1);
        for item in &chunk.items {
            let Item::Rows(event) = item else { continue };
            event.decode(&table, &mut rows).unwrap();
        }
        marks.extend(rows.rows().map(|_| chunk.transaction_id.clone()));
    }
    marks
}

fn held(marks: &[TransactionId], position: &Position) -> u64 {
    marks.iter().filter(|transaction_id| position.contains(transaction_id)).count() as u64
}

on_servers!(a_view_lies_between_its_two_positions: mysql57 mysql84 mariadb);
async fn a_view_lies_between_its_two_positions(version: Version) {
    // Each commit syncs, which widens the gap between the log and what readers see.
    let server = Server::start(version, &["--sync-binlog=1", "--innodb-flush-log-at-trx-commit=1"]);
    let mut tail = Tail::start(&server, TABLE).await;
    let (table, settings, split) = (tail.definition("t").await, crate::values::settings(), Split::whole());
    let subject = Subject { table: &table, key: &[0], private: &[], settings: &settings };
    let (mut views, mut freezes) = (Vec::new(), Vec::new());
    under_load(&server, &tail.database.clone(), async {
        let deadline = Instant::now() + Duration::from_secs(3);
        while Instant::now() < deadline || views.len() < 10 {
            // A checkpoint can be as far ahead of readers as a covering position is.
            let watermark = tail.session.covering_position(&tail.position).await.unwrap();
            tail.session.await_visible(&watermark, Some((subject, &split))).await.unwrap();
            let seen = tail.client.count(COUNT).await;
            views.push((watermark, seen, tail.session.covering_position(&tail.position).await.unwrap()));
        }
        for _ in 0..10 {
            let position = tail.session.freeze(&table.name, &tail.position).await.unwrap();
            freezes.push((position, tail.client.count(COUNT).await));
            tail.session.thaw().await.unwrap();
        }
    })
    .await;
    let marks = marks(&mut tail).await;
    assert!(views[0].1 < views[views.len() - 1].1);
    for (watermark, seen, covering) in views {
        let (before, after) = (held(&marks, &watermark), held(&marks, &covering));
        assert!(before <= seen && seen <= after, "{before} <= {seen} <= {after}");
    }
    for (position, seen) in freezes {
        assert_eq!(held(&marks, &position), seen);
    }
}

on_servers!(a_commit_that_is_only_in_the_log_is_waited_for: mysql57 mysql84);
async fn a_commit_that_is_only_in_the_log_is_waited_for(version: Version) {
    // The server pauses for a second between writing a commit to its log and finishing it.
    let server = Server::start(version, &["--sync-binlog=1"]);
    let mut tail = Tail::start(&server, TABLE).await;
    let (table, settings, split) = (tail.definition("t").await, crate::values::settings(), Split::whole());
    let mut writer = server.client().await;
    writer.run(&format!("USE {}; SET GLOBAL binlog_group_commit_sync_delay = 1000000", tail.database)).await;
    let read = async {
        let ahead = eventually("the commit is under way", async || {
            let covering = tail.session.covering_position(&tail.position).await.unwrap();
            if tail.position.covers(&covering) { Err(covering.to_string()) } else { Ok(covering) }
        })
        .await;
        let subject = Subject { table: &table, key: &[0], private: &[], settings: &settings };
        tail.session.await_visible(&ahead, Some((subject, &split))).await.unwrap();
        assert_eq!(tail.client.count(COUNT).await, 1);
    };
    tokio::join!(writer.run("INSERT t VALUES ()"), read);
}

on_servers!(a_freeze_gives_up_soon_and_leaves_no_lock);
async fn a_freeze_gives_up_soon_and_leaves_no_lock(version: Version) {
    let mut tail = Tail::start(&Server::shared(version), TABLE).await;
    tail.client.run("BEGIN; INSERT t VALUES ()").await;
    refused(tail.session.freeze(&tail.name("t"), &tail.position).await, Reason::Contention, "busy");
    tail.client.run("COMMIT; SET lock_wait_timeout = 5; INSERT t VALUES ()").await;
    let position = tail.session.freeze(&tail.name("t"), &tail.position).await.unwrap();
    tail.session.thaw().await.unwrap();
    tail.client.run("INSERT t VALUES ()").await;
    assert_eq!(held(&marks(&mut tail).await, &position), 2);
}

#[tokio::test]
async fn a_freeze_ends_when_its_holder_falls_silent() {
    let mut tail = Tail::start(&Server::shared(Version::MySql84), TABLE).await;
    tail.session.freeze(&tail.name("t"), &tail.position).await.unwrap();
    tail.client.run("SET lock_wait_timeout = 60; INSERT t VALUES ()").await;
    refused(tail.session.thaw().await, Reason::Unreachable, "cannot reach");
}

#[tokio::test]
async fn only_the_covering_position_holds_a_gtid_that_is_still_owned() {
    let server = Server::start(Version::MySql84, &[]);
    let mut tail = Tail::start(&server, TABLE).await;
    tail.client.run("SET gtid_next = '3e11fa47-71ca-11e1-9e33-c80aa9429562:7'; BEGIN; INSERT t VALUES ()").await;
    let (current, covering) = (tail.now().await, tail.session.covering_position(&tail.position).await.unwrap());
    tail.session.check_resume(&covering, &[]).await.unwrap();
    tail.client.run("COMMIT").await;
    let marks = marks(&mut tail).await;
    assert_eq!((held(&marks, &current), held(&marks, &covering)), (0, 1));
}
