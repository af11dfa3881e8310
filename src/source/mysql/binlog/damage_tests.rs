//! Arbitrary bytes may be refused or misread, but never panic.

use bytes::Bytes;
use fastrand::Rng;

use super::compression::Payload;
use super::cursor::Cursor;
use super::dialect::Dialect;
use super::event::{Checksums, Event, Statement};
use super::header::Header;
use super::statement::{Classifier, Meaning};
use super::table_map::{RecentMaps, TableMap};
use super::{gtids, json, values};
use crate::model::{ColumnType, Encoding, Length, Position, TableDefinition, TransactionId};
use crate::source::{Item, Origin};

/// Mostly small numbers, which pass for lengths and types and so reach further.
fn noise(random: &mut Rng, most: usize) -> Vec<u8> {
    let byte = |random: &mut Rng| match random.u8(..8) {
        0..=2 => 0,
        3..=5 => random.u8(..20),
        6 => random.u8(240..),
        _ => random.u8(..),
    };
    (0..random.usize(..=most)).map(|_| byte(random)).collect()
}

#[test]
fn events_of_every_type() {
    let (mut random, mut parsed) = (Rng::with_seed(1), 0);
    for kind in (0..=43).chain(160..=172).cycle().take(100_000) {
        let body = Bytes::from(noise(&mut random, 80));
        let header = Header { time: random.u32(..), kind, server: 1, size: 0, end: 0, flags: 0 };
        let event = Event::parse(header, &body, &mut RecentMaps::default());
        parsed += usize::from(event.is_ok());
        match event {
            Ok(Event::Statement(statement)) => _ = Classifier::default().classify(&statement),
            Ok(Event::TableMap(map)) => _ = map.columns(),
            Ok(Event::Payload(body)) => _ = Payload::open(&body).map(|mut payload| payload.next_event()),
            _ => {}
        }
    }
    assert!((10_000..90_000).contains(&parsed), "{parsed}");
}

/// Sound text with a few of its words dropped, repeated or replaced by others of any sample.
fn scramble(random: &mut Rng, samples: &[&str]) -> String {
    let words = |random: &mut Rng| samples[random.usize(..samples.len())].split(' ').collect::<Vec<_>>();
    let mut text = words(random);
    for _ in 0..random.usize(..3) {
        let (other, at) = (words(random), random.usize(..=text.len()));
        let from = random.usize(..other.len());
        let end = text.len().min(at + random.usize(..2));
        text.splice(at..end, other[from..].iter().copied().take(random.usize(..3)));
    }
    text.join(" ")
}

#[test]
fn statements_and_the_definitions_that_they_lead_to() {
    let samples = [
        "ALTER TABLE t ADD COLUMN c DECIMAL ( 65 , 30 ) NOT NULL DEFAULT - 1.5 AFTER a , DROP b",
        "ALTER TABLE t CHANGE a c VARCHAR ( 9 ) CHARACTER SET latin1 COLLATE latin1_bin DEFAULT 'é' FIRST",
        "ALTER TABLE t ADD ( c ENUM ( 'x' , '' ) NOT NULL , d BIT ( 255 ) DEFAULT 0 , e TIME ( 200 ) NOT NULL )",
        "ALTER TABLE `t` MODIFY b BIGINT UNSIGNED AUTO_INCREMENT , RENAME COLUMN a TO `` , DROP INDEX i",
        "ALTER TABLE t ADD c SET ( 'x' ) DEFAULT 'x' , ADD d DATETIME ( 6 ) DEFAULT '2020-01-01' , ADD e BINARY ( 0 ) NOT NULL",
        "SET STATEMENT x = 1 FOR /*!50000 RENAME TABLE d . t TO u , v TO t */",
        "CREATE OR REPLACE TABLE IF NOT EXISTS t SELECT 99999999999999999999999999999999999999999",
        "DELETE t . * FROM ( t JOIN u ) WHERE a",
        "XA COMMIT X'61' , X'' , 1 ONE PHASE",
        "ROLLBACK TO SAVEPOINT \"s",
    ];
    let column = |name| {
        let kind = ColumnType::Integer { bytes: 4, unsigned: false };
        serde_json::json!({"name": name, "kind": kind, "nullable": true, "generated": false, "optional": true})
    };
    let table = serde_json::json!({"name": {"database": "d", "table": "t"}, "columns": [column("a"), column("b")],
        "indexes": [], "collation": "utf8mb4_bin", "transactional": true});
    let table: TableDefinition = serde_json::from_value(table).unwrap();
    let (mut random, mut followed) = (Rng::with_seed(4), 0);
    for _ in 0..20_000 {
        let sql = scramble(&mut random, &samples);
        let sql_mode = random.u64(..) & random.u64(..) & random.u64(..);
        let statement = Statement { text: sql.clone().into(), sql_mode, ..Statement::default() };
        let classifier = Classifier { mariadb: random.bool(), ..Classifier::default() };
        let Meaning::Effects(items) = classifier.classify(&statement) else { continue };
        let Some(Item::Altered(_, event)) = items.last() else { continue };
        let Some(altered) = event.apply(&table) else { continue };
        followed += 1;
        assert_eq!(altered.origins.len(), altered.definition.columns.len(), "{sql}");
        for former in 0..table.columns.len() {
            let is_heir = |origin: &&Origin| [Origin::Kept(former), Origin::Converted(former)].contains(origin);
            assert!(altered.origins.iter().filter(is_heir).count() <= 1, "{sql}");
        }
    }
    assert!((500..10_000).contains(&followed), "{followed}");
}

/// A position that is taken from the log must come back from the ledger.
#[test]
fn gtids_that_are_read_can_be_stored() {
    let (mut random, mut read) = (Rng::with_seed(5), 0);
    let header = Header { time: 0, kind: 33, server: 1, size: 0, end: 0, flags: 0 };
    for _ in 0..20_000 {
        let (event, numbers) = (noise(&mut random, 60), noise(&mut random, 30));
        let set = [&[1, 0, 0, 0, 0, 0, 0, 0][..], &[7; 16], &[1, 0, 0, 0, 0, 0, 0, 0], &numbers].concat();
        let mut position = Position::Gtids(gtids::decode_set(Cursor(&set)).unwrap_or_default());
        if let Ok(gtids::Start { transaction_id: transaction_id @ TransactionId::Gtid(_), .. }) =
            gtids::start(header, Cursor(&event))
        {
            position.advance(&transaction_id);
            read += 1;
        }
        assert_eq!(Position::try_from(String::from(position.clone())), Ok(position));
    }
    assert!(read > 1000, "{read}");
}

#[test]
fn values_of_every_form() {
    let (mut random, mut written) = (Rng::with_seed(2), 0);
    let encoding = Encoding { charset: "ascii".into(), collation: "ascii_bin".into() };
    let kinds = [
        ColumnType::Integer { bytes: 1, unsigned: false },
        ColumnType::Binary { length: Length::Fixed(3) },
        ColumnType::Text { length: Length::Varying(39), encoding },
    ];
    for code in (1..=19).chain([140, 141]).chain(242..=255).cycle().take(200_000) {
        let mut parameters = noise(&mut random, 2);
        parameters.resize(2, 16);
        let map = TableMap::parse(&[&[0; 12][..], &[1, code, 2], &parameters].concat()).unwrap();
        let Ok(&[storage]) = map.columns() else { continue };
        let (bytes, kind) = (noise(&mut random, 40), &kinds[random.usize(..kinds.len())]);
        let outcome = values::take(&mut Cursor(&bytes), storage)
            .and_then(|stored| values::write(&mut Vec::new(), stored, storage, kind, Dialect::MySql8));
        written += usize::from(outcome.is_ok());
    }
    assert!((20_000..180_000).contains(&written), "{written}");
}

#[test]
fn json_documents() {
    let (mut random, mut written) = (Rng::with_seed(3), 0);
    for _ in 0..100_000 {
        let opaque = [15, [246, 7, 10, 11, 253][random.usize(..5)], random.u8(..12)];
        let stored = [&opaque[..random.usize(..=1) * 3], &noise(&mut random, 40)].concat();
        written += usize::from(json::write(&mut Vec::new(), &stored, Dialect::MySql8).is_ok());
    }
    assert!((10_000..90_000).contains(&written), "{written}");
    let holds_itself_twice = [2, 2, 0, 10, 0, 2, 0, 0, 2, 0, 0];
    assert!(json::write(&mut Vec::new(), &holds_itself_twice, Dialect::MySql8).is_err());
}

#[test]
fn a_checksum_catches_any_flipped_bit_and_any_cut() {
    let event = |kind: u8, body: u8| {
        let mut bytes = [&[0, 0, 0, 0, kind, 1, 0, 0, 0, 24, 0, 0, 0][..], &[0; 6], &[body]].concat();
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    };
    let open = |bytes: &[u8]| {
        let mut checksums = Checksums::default();
        checksums.open(&event(15, 1).into()).unwrap();
        checksums.open(&Bytes::copy_from_slice(bytes)).is_ok()
    };
    let sound = event(16, 7);
    assert!(open(&sound));
    for bit in 0..sound.len() * 8 {
        let mut flipped = sound.clone();
        flipped[bit / 8] ^= 1 << (bit % 8);
        assert!(!open(&flipped) && !open(&sound[..bit / 8]), "bit {bit}");
    }
}
