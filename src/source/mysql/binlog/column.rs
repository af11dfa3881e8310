//! Reads a column's definition in an `ALTER TABLE`. Any word that is not known here gives `None`.

use super::charsets::Charsets;
use super::defaults;
use crate::model::{ColumnType, Encoding, Length};
use crate::mysql::catalog::modern_name;
use crate::mysql::tokens::{Token, Tokens};

const REAL_AS_FLOAT: u64 = 1;
/// `ORACLE` and `MAXDB` give some types another meaning.
const FOREIGN_MODES: u64 = 1 << 9 | 1 << 12;
const STRICT: u64 = 1 << 21 | 1 << 22;

#[derive(Clone, Copy)]
pub struct Rules<'a> {
    pub sql_mode: u64,
    pub mariadb: bool,
    pub charsets: &'a Charsets,
    /// Of the session's time zone, in seconds. Absent where it may depend on the date.
    pub utc_offset: Option<i32>,
}

impl Rules<'_> {
    /// The server then refuses a value that does not fit, where it would otherwise change it.
    pub fn is_strict(self) -> bool {
        self.sql_mode & STRICT != 0
    }
}

#[derive(Clone, Debug)]
#[allow(clippy::struct_excessive_bools, reason = "they are independent")]
pub struct Declared {
    pub name: String,
    /// An empty character set stands for the table's, and then the collation `bin` for its binary one.
    pub kind: ColumnType,
    pub nullable: bool,
    pub default: Fill,
    /// It is a `TIMESTAMP` that does not say `NULL`, so a session's setting may have made it `NOT NULL`.
    pub may_be_required: bool,
    pub counts: bool,
    /// It is a signed `TINYINT(1)`.
    pub is_flag: bool,
    pub place: Option<Place>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fill {
    Implicit,
    Null,
    Number(String),
    /// A `TIMESTAMP`'s is in UTC.
    Text(String),
    /// Written in hexadecimal or binary digits.
    Bytes(Vec<u8>),
    /// By the clock, by an expression, or in a spelling that is not read here.
    Computed,
}

#[derive(Clone, Debug)]
pub enum Place {
    First,
    After(String),
}

pub fn name(tokens: &mut Tokens<'_>) -> Option<String> {
    tokens.name().filter(|name| !name.contains(char::REPLACEMENT_CHARACTER)).map(Into::into)
}

/// Stops before the comma or parenthesis that ends it.
pub fn parse(tokens: &mut Tokens<'_>, rules: Rules<'_>) -> Option<Declared> {
    let (name, is_flag) = (name(tokens)?, is_flag(tokens.clone()));
    let kind = kind(tokens, rules).filter(|_| rules.sql_mode & FOREIGN_MODES == 0)?;
    let mut column = Declared {
        name,
        kind,
        nullable: true,
        default: Fill::Implicit,
        may_be_required: false,
        counts: false,
        is_flag,
        place: None,
    };
    let (mut charset, mut collation, mut says_null) = (None, None, false);
    while !matches!(tokens.peek(), None | Some(Token::Symbol(',' | ')' | ';'))) {
        match word(tokens)?.as_str() {
            "NULL" => says_null = true,
            "NOT" => column.nullable = !tokens.take_any(&["NULL"]).then_some(true)?,
            "DEFAULT" => column.default = defaults::parse(tokens, rules)?,
            "ON" => _ = (tokens.take_any(&["UPDATE"]).then_some(())?, defaults::parse(tokens, rules)?),
            "AUTO_INCREMENT" => (column.counts, column.nullable) = (true, false),
            "COMMENT" => _ = tokens.next(),
            "VISIBLE" | "INVISIBLE" | "SIGNED" | "ENFORCED" => {}
            "UNIQUE" => _ = tokens.take_any(&["KEY"]),
            "CONSTRAINT" => _ = tokens.peek()?.is(&["CHECK"]) || tokens.name().is_some(),
            "CHECK" => _ = (tokens.skip_parentheses().then_some(())?, tokens.take_all(&["NOT", "ENFORCED"])),
            "UNSIGNED" | "ZEROFILL" => {
                if let ColumnType::Integer { unsigned, .. } = &mut column.kind {
                    (*unsigned, column.is_flag) = (true, false);
                }
            }
            "CHARACTER" => charset = Some(tokens.take_any(&["SET"]).then(|| label(tokens))??),
            "CHARSET" => charset = Some(label(tokens)?),
            "COLLATE" => collation = Some(label(tokens)?),
            "BINARY" => collation = Some("bin".into()),
            "FIRST" => column.place = Some(Place::First),
            "AFTER" => column.place = Some(Place::After(self::name(tokens)?)),
            _ => return None,
        }
    }
    match &mut column.kind {
        ColumnType::Text { encoding, .. } | ColumnType::Enum { encoding, .. } | ColumnType::Set { encoding, .. }
            if charset.is_some() || collation.is_some() =>
        {
            *encoding = resolve(charset, collation, rules)?;
        }
        ColumnType::Timestamp { .. } => {
            column.may_be_required = !says_null && column.default != Fill::Null;
            column.default = match column.default {
                // The same setting may have it follow the clock.
                Fill::Implicit if column.may_be_required => Fill::Computed,
                Fill::Text(local) => defaults::in_utc(&local, rules.utc_offset).map_or(Fill::Computed, Fill::Text),
                other => other,
            };
        }
        _ => {}
    }
    Some(column)
}

fn is_flag(mut tokens: Tokens<'_>) -> bool {
    tokens.take_any(&["BOOL", "BOOLEAN"])
        || tokens.take_any(&["TINYINT"]) && tokens.take_symbol('(') && word(&mut tokens).is_some_and(|size| size == "1")
}

fn resolve(charset: Option<String>, collation: Option<String>, rules: Rules<'_>) -> Option<Encoding> {
    let of_collation = collation.as_ref().and_then(|name| name.split_once('_')).map(|(charset, _)| charset.to_owned());
    let charset = charset.or(of_collation).unwrap_or_default();
    let collation = match collation {
        Some(name) if name == "bin" && !charset.is_empty() => format!("{charset}_bin"),
        Some(name) => name,
        None => rules.charsets.default_collation(&charset)?,
    };
    let is_known = collation == "bin" || collation.starts_with(&format!("{charset}_")) && !charset.starts_with("uca");
    is_known.then_some(Encoding { charset, collation })
}

fn kind(tokens: &mut Tokens<'_>, rules: Rules<'_>) -> Option<ColumnType> {
    let name = word(tokens)?;
    let encoding = Encoding { charset: String::new(), collation: String::new() };
    if name == "ENUM" || name == "SET" {
        let labels = list(tokens, |tokens| Some(text(&tokens.next()?)?.trim_end_matches(' ').to_owned()))?;
        // The catalog shows other characters as question marks.
        labels.iter().flat_map(|label| label.chars()).all(|c| c.len_utf8() < 4).then_some(())?;
        return Some(if name == "ENUM" {
            ColumnType::Enum { labels, encoding }
        } else {
            ColumnType::Set { labels, encoding }
        });
    }
    tokens.take_any(&["PRECISION"]);
    let sizes: Vec<u32> = match tokens.peek() {
        Some(Token::Symbol('(')) => list(tokens, |tokens| word(tokens)?.parse().ok())?,
        _ => Vec::new(),
    };
    let small = |position: usize, default| u8::try_from(*sizes.get(position).unwrap_or(&default)).ok();
    let integer = |bytes| ColumnType::Integer { bytes, unsigned: false };
    let large = Length::Large(match name.as_bytes()[0] {
        _ if name.starts_with("TINY") => 0xff,
        b'M' => 0xff_ffff,
        b'L' | b'J' => u32::MAX,
        _ => 0xffff,
    });
    Some(match (name.as_str(), sizes.as_slice()) {
        ("TINYINT" | "BOOL" | "BOOLEAN", _) => integer(1),
        ("SMALLINT", _) => integer(2),
        ("MEDIUMINT", _) => integer(3),
        ("INT" | "INTEGER", _) => integer(4),
        ("BIGINT", _) => integer(8),
        ("DECIMAL" | "NUMERIC" | "DEC" | "FIXED", [] | [(1..), ..]) => {
            ColumnType::Decimal { precision: small(0, 10)?, scale: small(1, 0)? }
        }
        ("REAL", []) if rules.sql_mode & REAL_AS_FLOAT != 0 => ColumnType::Float,
        ("FLOAT", [] | [..=24]) => ColumnType::Float,
        ("DOUBLE" | "REAL", []) | ("FLOAT", [_]) => ColumnType::Double,
        ("BIT", _) => ColumnType::Bit { bits: small(0, 1)? },
        ("YEAR", [] | [4]) => ColumnType::Year,
        ("DATE", []) => ColumnType::Date,
        ("TIME", _) => ColumnType::Time { digits: small(0, 0)? },
        ("DATETIME", _) => ColumnType::DateTime { digits: small(0, 0)? },
        ("TIMESTAMP", _) => ColumnType::Timestamp { digits: small(0, 0)? },
        ("CHAR", _) => ColumnType::Text { length: Length::Fixed(*sizes.first().unwrap_or(&1)), encoding },
        // A longer one may become TEXT, depending on its character set.
        ("VARCHAR", [size @ ..=16_383]) => ColumnType::Text { length: Length::Varying(*size), encoding },
        ("TINYTEXT" | "TEXT" | "MEDIUMTEXT" | "LONGTEXT", []) => ColumnType::Text { length: large, encoding },
        ("BINARY", _) => ColumnType::Binary { length: Length::Fixed(*sizes.first().unwrap_or(&1)) },
        ("VARBINARY", [size @ ..=65_532]) => ColumnType::Binary { length: Length::Varying(*size) },
        ("TINYBLOB" | "BLOB" | "MEDIUMBLOB" | "LONGBLOB", []) => ColumnType::Binary { length: large },
        ("JSON", []) if rules.mariadb => ColumnType::Text {
            length: large,
            encoding: Encoding { charset: "utf8mb4".into(), collation: "utf8mb4_bin".into() },
        },
        ("JSON", []) => ColumnType::Json,
        _ => return None,
    })
}

pub fn list<'a, T>(tokens: &mut Tokens<'a>, mut item: impl FnMut(&mut Tokens<'a>) -> Option<T>) -> Option<Vec<T>> {
    let mut items = vec![tokens.take_symbol('(').then(|| item(tokens))??];
    while tokens.take_symbol(',') {
        items.push(item(tokens)?);
    }
    tokens.take_symbol(')').then_some(items)
}

/// In capitals.
pub fn word(tokens: &mut Tokens<'_>) -> Option<String> {
    let Token::Word(word) = tokens.next()? else { return None };
    Some(word.to_ascii_uppercase())
}

/// The name of a character set or a collation.
pub fn label(tokens: &mut Tokens<'_>) -> Option<String> {
    let label = match tokens.next()? {
        Token::Word(label) | Token::Text(label) => label.to_ascii_lowercase(),
        Token::Name(label) => label.to_ascii_lowercase(),
        Token::Symbol(_) => return None,
    };
    (label != "binary").then(|| modern_name(&label))
}

/// A string with no escapes in it.
fn text(token: &Token<'_>) -> Option<String> {
    let Token::Text(text) = token else { return None };
    (!text.contains(['\\', '\'', '"', char::REPLACEMENT_CHARACTER])).then(|| (*text).to_owned())
}
