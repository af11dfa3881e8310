//! A log whose bytes have changed on the server's disk.

use std::os::unix::fs::FileExt;

use tablesync::model::{Position, Reason, RowBatch};
use tablesync::source::{Item, LogEntry};

use super::{Tail, reader_id, refused};
use crate::support::{Server, Version};

const SETUP: &str =
    "CREATE TABLE t (id INT KEY, d DECIMAL(20,5), v VARCHAR(300), j JSON, t TIME(3), s TIMESTAMP(6) NULL)";
const CHANGES: &str =
    r#"INSERT t VALUES (1, -1.5, 'needle', '{"a": [1.5, "b", {}]}', '-1:2:3.4', NOW(6)); UPDATE t SET id = 2"#;

fn open_file(server: &Server, position: &Position) -> (std::fs::File, u64) {
    let Position::File(place) = position else { panic!("GTIDs are on") };
    let path = server.folder.join("data").join(&place.file.name);
    (std::fs::File::options().read(true).write(true).open(path).unwrap(), place.offset)
}

fn flip(file: &std::fs::File, offset: u64, bits: u8) {
    let mut byte = [0];
    file.read_exact_at(&mut byte, offset).unwrap();
    file.write_all_at(&[byte[0] ^ bits], offset).unwrap();
}

#[tokio::test]
async fn checksums_catch_damage_and_without_them_nothing_panics() {
    let server = Server::start(Version::MySql57, &[]);
    let mut tail = Tail::start(&server, SETUP).await;
    let start = tail.position.clone();
    assert_eq!(tail.story(CHANGES).await.len(), 2);
    let (file, end) = open_file(&server, &tail.position);
    flip(&file, end - 40, 1);
    tail.resume(&start);
    refused(tail.chunks().await, Reason::LogCorrupt, "a damaged event near binlog.");
    flip(&file, end - 40, 1);

    tail.resume(&start);
    assert_eq!(tail.story("SET GLOBAL binlog_checksum = NONE; DELETE FROM t").await.len(), 3);
    let start = tail.position.clone();
    assert_eq!(tail.story(CHANGES).await.len(), 2);
    let (definition, (file, end)) = (tail.definition("t").await, open_file(&server, &tail.position));
    // The second rotation ends each read, whatever became of the events before it.
    tail.client.run("FLUSH BINARY LOGS; FLUSH BINARY LOGS").await;
    let (last, mut random, mut refusals) = (tail.now().await, fastrand::Rng::with_seed(1), 0);
    for _ in 0..150 {
        let (offset, bits) = (random.u64(open_file(&server, &start).1..end), random.u8(1..));
        flip(&file, offset, bits);
        let mut log = tail.source.follow(&start, reader_id()).await.unwrap();
        loop {
            match log.next().await {
                Ok(LogEntry::Chunk(chunk)) => {
                    for item in chunk.items {
                        let Item::Rows(event) = item else { continue };
                        refusals += usize::from(event.decode(&definition, &mut RowBatch::new(6)).is_err());
                    }
                }
                Ok(LogEntry::Rotated(place)) if place.as_ref() == Some(&last) => break,
                Ok(LogEntry::Rotated(_) | LogEntry::Reached(_)) => {}
                Err(_) => break refusals += 1,
            }
        }
        flip(&file, offset, bits);
    }
    assert!(refusals > 10, "{refusals}");
}

#[tokio::test]
async fn an_incident_or_an_unknown_event_reaches_every_table() {
    const TYPE_OFFSET: u64 = 4;
    const WRITE_ROWS: u8 = 30;
    let server = Server::start(Version::MySql57, &["--binlog-checksum=NONE"]);
    let mut tail = Tail::start(&server, "CREATE TABLE t (id INT)").await;
    let (start, (file, _)) = (tail.position.clone(), open_file(&server, &tail.position));
    tail.client.run("INSERT t VALUES (1)").await;
    let events = tail.client.rows("SHOW BINLOG EVENTS").await;
    let offset: u64 = events.iter().find(|event| event[2] == "Write_rows").unwrap()[1].parse().unwrap();
    for (kind, words) in [(26, "changes are missing"), (99, "unknown type 99")] {
        flip(&file, offset + TYPE_OFFSET, WRITE_ROWS ^ kind);
        tail.resume(&start);
        let story = tail.story("DO 0").await;
        assert!(story[0].starts_with("Unreadable everything") && story[0].contains(words), "{story:?}");
        flip(&file, offset + TYPE_OFFSET, WRITE_ROWS ^ kind);
    }
}
