//! Damaged messages and values are refused or read, and never end in a panic or a large allocation.

use std::sync::Arc;

use bytes::BufMut;
use serde_json::json;

use super::charset::Charset;
use super::message::{Message, parse};
use super::rows::Rows;
use crate::model::{Commit, Reason, Result, RowBatch, TableDefinition};
use crate::postgres::values;
use crate::source::RowEvent;

/// A type in the ledger's words, and a value of it as the server prints it.
fn samples() -> Vec<(serde_json::Value, &'static str)> {
    let native = |declared, like| json!({"Native": {"declared": declared, "like": like}});
    let text = |length| json!({"Text": {"length": length, "encoding": {"charset": "utf8mb4", "collation": ""}}});
    vec![
        (native("boolean", json!({"Integer": {"bytes": 1, "unsigned": false}})), "t"),
        (json!({"Integer": {"bytes": 8, "unsigned": false}}), "-42"),
        (json!("Float"), "0.1"),
        (json!({"DateTime": {"digits": 3}}), "0044-03-15 10:00:00.5+00 BC"),
        (json!({"Binary": {"length": {"Large": 9}}}), "\\x00ff"),
        (native("numeric(19,3)", json!({"Decimal": {"precision": 19, "scale": 3}})), "-$1,000.05"),
        (text(json!({"Fixed": 4})), "é   "),
        (native("text[]", text(json!({"Large": 9}))), "[0:2]={a,NULL,\"b \\\"c\"}"),
    ]
}

fn definition() -> TableDefinition {
    let label = json!({"version": 1, "is_original": true});
    let (columns, attributes): (Vec<_>, Vec<_>) = (samples().into_iter().zip(1..))
        .map(|((kind, value), number)| {
            let printing = value.ends_with('}').then(|| json!({"labels": {"a": label, "b \"c": label}}));
            (
                json!({"name": "c", "kind": kind, "nullable": true, "generated": false, "optional": true}),
                json!({"number": number, "name": "c", "type_id": 0, "modifier": 0, "generated": false, "version": 1,
                    "printing": printing}),
            )
        })
        .unzip();
    let lineage = json!({"id": 7, "partitioned": false, "subscription": "", "files": {}, "old_values": [2], "keys": {},
        "attributes": attributes, "former": {"attributes": [], "until": 9, "highest": 8, "added": [9]}});
    let table = json!({"name": {"database": "s", "table": "t"}, "columns": columns, "indexes": [], "collation": "",
        "transactional": true, "lineage": lineage});
    serde_json::from_value(table).unwrap()
}

fn relation() -> Vec<u8> {
    [&b"R\0\0\0\x07s\0t\0f\0\x08"[..], &b"\x01c\0\0\0\0\0\0\0\0\0".repeat(8)].concat()
}

fn change(tag: u8, letters: &[u8]) -> Vec<u8> {
    let mut message = vec![tag, 0, 0, 0, 7];
    for letter in letters {
        message.extend([*letter, 0, 8]);
        for (_, value) in samples() {
            message.put_u8(b't');
            message.put_u32(value.len().try_into().unwrap());
            message.extend(value.as_bytes());
        }
    }
    message
}

fn read(table: &TableDefinition, relation: &[u8], change: &[u8]) -> Option<Result<RowBatch>> {
    let charset = Arc::new(Charset::Unchecked);
    let [relation, change] = [relation, change].map(|message| parse(message.to_vec().into(), &charset));
    let (Message::Relation(description), Message::Change { kind, tuples, .. }) = (relation?, change?) else {
        return None;
    };
    let (mut rows, mut out) = (Rows::new(description.into(), kind, Commit::default(), charset), RowBatch::new(8));
    rows.push(&tuples);
    rows.outdates(table);
    Some(rows.decode(table, &mut out).map(|()| out))
}

fn damage(random: &mut fastrand::Rng, sound: &[u8]) -> Vec<u8> {
    let mut bytes = sound.to_vec();
    for _ in 0..random.usize(1..4) {
        let at = random.usize(..=bytes.len());
        match random.u8(..5) {
            0 => bytes.truncate(at),
            1 => bytes.insert(at, random.u8(..)),
            _ if at == bytes.len() => {}
            2 => bytes[at] = *random.choice(b"\0\xffNKOnutIUD:.\"\\{$").unwrap(),
            _ => bytes[at] ^= 1 << random.u8(..8),
        }
    }
    bytes
}

#[test]
fn damaged_messages_are_refused_or_read_in_bounded_memory() {
    let (table, relation, mut random) = (definition(), relation(), fastrand::Rng::with_seed(1));
    let changes = [change(b'I', b"N"), change(b'U', b"ON"), change(b'U', b"N"), change(b'D', b"K")];
    let others = [[&b"B"[..], &[1; 20]].concat(), [&b"C"[..], &[1; 25]].concat(), b"T\0\0\0\x01\0\0\0\0\x07".to_vec()];
    for sound in &changes {
        read(&table, &relation, sound).unwrap().unwrap();
        for _ in 0..3000 {
            let outcomes = [
                read(&table, &relation, &damage(&mut random, sound)),
                read(&table, &damage(&mut random, &relation), sound),
            ];
            assert!(outcomes.into_iter().flatten().flatten().all(|rows| rows.size() < 4096));
        }
    }
    for sound in &others {
        assert!(parse(sound.clone().into(), &Charset::Converted).is_some());
        assert!((0..sound.len()).all(|end| parse(sound[..end].to_vec().into(), &Charset::Converted).is_none()));
        for _ in 0..1000 {
            parse(damage(&mut random, sound).into(), &Charset::Converted);
        }
    }
    for (tag, letters) in [(b'I', &b"K"[..]), (b'D', b"N"), (b'U', b"O"), (b'U', b"XN")] {
        assert_eq!(read(&table, &relation, &change(tag, letters)).unwrap().unwrap_err().reason, Reason::LogCorrupt);
    }
}

#[test]
fn a_damaged_value_never_becomes_a_default() {
    let (table, mut random) = (definition(), fastrand::Rng::with_seed(2));
    for (column, (_, sound)) in table.columns.iter().zip(samples()) {
        for _ in 0..2000 {
            let (text, mut out) = (damage(&mut random, sound.as_bytes()), Vec::new());
            if values::try_canonical(&column.kind, &text, &mut out).is_some() {
                values::literal(&column.kind, &out);
            }
            assert!(out.len() < 64 && values::elements(&text).len() <= text.len());
        }
    }
    for (column, damaged) in [(0, "x"), (0, ""), (4, "\\x0g"), (4, "\\x0"), (4, "00"), (5, "$1x.00"), (5, "$")] {
        assert_eq!(values::try_canonical(&table.columns[column].kind, damaged.as_bytes(), &mut Vec::new()), None);
    }
}
