//! Tells the clauses of `ALTER TABLE` that leave rows and columns alone from all others.

use super::altered::AlterTable;
use super::clause;
use super::parser::{Parser, redefined};
use crate::model::Damage;
use crate::mysql::tokens::{Token, Tokens};
use crate::source::Item;

/// Options with one value that say only how rows are stored, or how the statement runs.
const OPTIONS: &[&str] = &[
    "ALGORITHM",
    "LOCK",
    "AUTO_INCREMENT",
    "COMMENT",
    "ROW_FORMAT",
    "KEY_BLOCK_SIZE",
    "COMPRESSION",
    "ENCRYPTION",
    "STATS_AUTO_RECALC",
    "STATS_PERSISTENT",
    "STATS_SAMPLE_PAGES",
    "AVG_ROW_LENGTH",
    "MAX_ROWS",
    "MIN_ROWS",
    "PACK_KEYS",
    "CHECKSUM",
    "DELAY_KEY_WRITE",
    "TABLESPACE",
    "AUTOEXTEND_SIZE",
    "PAGE_COMPRESSED",
];

const RENAMED: &str = "ALTER TABLE has renamed it, or exchanged a partition";

/// With `IGNORE`, MariaDB deletes the rows that a new key or partitioning has no room for.
pub fn effects(parser: &mut Parser<'_>, ignores_errors: bool) -> Option<Vec<Item>> {
    let table = parser.table()?;
    let changes_keys = parser.tokens.clone().any(|token| token.is(&["FOREIGN", "REFERENCES", "CONSTRAINT"]));
    let has = |words: &[&str]| parser.tokens.clone().any(|token| token.is(words));
    let adds = has(&["ADD"]) && has(&["INDEX", "KEY", "UNIQUE", "FULLTEXT", "SPATIAL"]);
    _ = parser.tokens.take_any(&["NOWAIT"]) || parser.tokens.take_any(&["WAIT"]) && parser.tokens.next().is_some();
    let mut items = Vec::from_iter(changes_keys.then(|| Item::ForeignKeysChanged(table.clone())));
    let (mut matters, mut cause) = (ignores_errors, "an ALTER TABLE has a part that cannot be followed");
    let (mut clauses, mut changes) = ((!ignores_errors).then(Vec::new), Vec::new());
    loop {
        skip_options(&mut parser.tokens);
        if drops_index(&mut parser.tokens) {
            parser.skip_condition();
            items.push(Item::IndexDropped(table.clone(), parser.name()?));
        } else if names_other_table(&mut parser.tokens) {
            items.extend(redefined([parser.table()?], RENAMED));
            (matters, clauses, cause) = (true, None, RENAMED);
        } else if take_pair(&mut parser.tokens, &["DROP", "TRUNCATE"], &["PARTITION"]) {
            items.push(Item::Repartitioned(table.clone(), Damage::EXTRA_ROWS));
            break;
        } else if is_partition_upkeep(&mut parser.tokens) {
            // It comes last, and its commas part the names of partitions.
            break;
        } else if !is_harmless(parser.tokens.clone()) {
            matters = true;
            changes.extend(clause::column_changes(parser.tokens.clone()).into_iter().flatten());
            clauses =
                clauses.zip(clause::parse(parser.tokens.clone(), parser.rules)).map(|(all, more)| [all, more].concat());
        }
        if !parser.tokens.skip_clause() {
            break;
        }
    }
    if !changes.is_empty() {
        items.insert(0, Item::ColumnsChanged(table.clone(), changes));
    }
    match clauses {
        Some(clauses) if matters => {
            items.push(Item::Altered(table, Box::new(AlterTable { clauses, is_strict: parser.rules.is_strict() })));
        }
        _ if matters => items.extend(redefined([table], cause)),
        _ => items.extend(adds.then_some(Item::Indexed(table))),
    }
    Some(items)
}

fn skip_options(tokens: &mut Tokens<'_>) {
    loop {
        let mut ahead = tokens.clone();
        let Some(option) = ahead.next() else { return };
        ahead.take_symbol('=');
        let is_innodb = match ahead.next() {
            Some(Token::Word(value) | Token::Text(value)) => value.eq_ignore_ascii_case("InnoDB"),
            _ => false,
        };
        if !(option.is(OPTIONS) || option.is(&["ENGINE"]) && is_innodb) {
            return;
        }
        *tokens = ahead;
    }
}

fn take_pair(tokens: &mut Tokens<'_>, first: &[&str], second: &[&str]) -> bool {
    let mut ahead = tokens.clone();
    let found = ahead.take_any(first) && ahead.take_any(second);
    if found {
        *tokens = ahead;
    }
    found
}

fn drops_index(tokens: &mut Tokens<'_>) -> bool {
    take_pair(tokens, &["DROP", "RENAME"], &["INDEX", "KEY"]) || tokens.take_all(&["DROP", "CONSTRAINT"])
}

/// Goes up to the name of the table that this one becomes, or trades rows with.
fn names_other_table(tokens: &mut Tokens<'_>) -> bool {
    if !tokens.clone().take_all(&["RENAME", "COLUMN"]) && tokens.take_any(&["RENAME"]) {
        _ = tokens.take_any(&["TO", "AS"]) || tokens.take_symbol('=');
        return true;
    }
    tokens.take_all(&["CONVERT", "TABLE"])
        || take_pair(tokens, &["EXCHANGE", "CONVERT"], &["PARTITION"]) && tokens.any(|token| token.is(&["TABLE"]))
}

fn is_partition_upkeep(tokens: &mut Tokens<'_>) -> bool {
    take_pair(tokens, &["ADD", "COALESCE", "ANALYZE", "CHECK", "OPTIMIZE", "REBUILD"], &["PARTITION"])
        || tokens.take_all(&["REMOVE", "PARTITIONING"])
        || tokens.take_all(&["PARTITION", "BY"])
        // New lists may leave out values, whose rows then vanish. New ranges must cover the old ones.
        || !tokens.clone().any(|token| token.is(&["IN"])) && tokens.take_all(&["REORGANIZE", "PARTITION"])
}

fn is_harmless(mut tokens: Tokens<'_>) -> bool {
    const KEYS: &[&str] = &["INDEX", "KEY", "UNIQUE", "FULLTEXT", "SPATIAL", "FOREIGN", "CHECK"];
    if tokens.take_all(&["ADD", "CONSTRAINT"]) {
        return !tokens.take_any(&["PRIMARY"]) && tokens.take(2).any(|token| token.is(KEYS));
    }
    matches!(tokens.peek(), None | Some(Token::Symbol(',' | ';')))
        || take_pair(&mut tokens, &["ADD"], KEYS)
        || take_pair(&mut tokens, &["DROP"], &["FOREIGN", "CHECK"])
        // `ALTER` sets a default, or hides a column or an index from queries that do not name it.
        || tokens.take_any(&["ALTER", "FORCE", "ENABLE", "DISABLE", "WITH", "WITHOUT"])
}
