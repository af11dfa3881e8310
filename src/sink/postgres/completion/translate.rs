//! MySQL's defaults, checks, formulas and key expressions in PostgreSQL's words. `None` is for all that is not known to
//! mean the same there. Types that do not go together are left for the server to refuse.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::Planner;
use crate::model::{Column, ColumnType, Constraint, Length};
use crate::mysql::shown::unquoted;
use crate::postgres::sql;
use crate::query::{Expr, Item, Query};
use crate::sink::postgres::names;
use crate::sink::postgres::types::Type;
use crate::sink::postgres::values::Codec;
use crate::sink::{LACKS_COLUMN, UNTRANSLATABLE};

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

static CLOCK: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)^\(?(?:current_timestamp|now)(?:\(([0-6]?)\))?\)?$"));
/// A quoted name, or a string with its character set.
static QUOTED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?s)(`(?:[^`]|``)*`)|(?:\b_[a-z0-9]+)?('(?:[^'\\]|''|\\.)*')"));
static LITERAL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?s)^(?:('(?:[^'\\]|''|\\.)*')|b'([01]+)'|(?:0x|[Xx]')([0-9A-Fa-f]*)'?|(-?[0-9][0-9.e+-]*))$")
});
/// Escapes and groups that the two engines of regular expressions read differently.
static FOREIGN_PATTERN: LazyLock<Regex> = LazyLock::new(|| pattern(r"\\[[:alnum:]&&[^dswDSW]]|\(\?[^:]"));

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Exact,
    Float,
    Text(Collation),
    Time,
    Truth,
    Other,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Collation {
    folds_case: bool,
    ignores_padding: bool,
}

struct Term {
    sql: String,
    kind: Kind,
}

pub fn clock(sql: &str) -> Option<String> {
    let found = CLOCK.captures(sql)?;
    let digits = found.get(1).and_then(|it| it.as_str().parse::<i32>().ok()).unwrap_or(0);
    // PostgreSQL would round it, which puts half of all rows into the future.
    Some(match digits {
        0 => "date_trunc('second', CURRENT_TIMESTAMP)".into(),
        1..6 => format!(
            "date_bin('{} microseconds', CURRENT_TIMESTAMP, '2000-01-01')",
            10_i32.pow((6 - digits).unsigned_abs())
        ),
        _ => "CURRENT_TIMESTAMP".into(),
    })
}

pub fn default(planner: &Planner<'_>, column: &Column, sql: &str) -> Option<String> {
    let Some(found) = LITERAL.captures(sql) else {
        let is_bytes = matches!(column.kind, ColumnType::Binary { .. } | ColumnType::Bit { .. });
        return clock(sql).or_else(|| value(planner, column, sql).filter(|_| !is_bytes));
    };
    let mut bytes = match [1, 2, 3, 4].map(|at| found.get(at).map(|it| it.as_str())) {
        [Some(text), ..] => unquoted(text.as_bytes()),
        [_, Some(bits), ..] => u64::from_str_radix(bits, 2).ok()?.to_string().into(),
        [_, _, Some(digits), _] => hex::decode(digits).ok()?,
        [.., number] => number?.into(),
    };
    if let ColumnType::Binary { length: Length::Fixed(size) } = column.kind {
        bytes.resize(size as usize, 0);
    }
    if let ColumnType::Binary { .. } | ColumnType::Bit { .. } = column.kind {
        bytes = Codec::new(&column.kind, planner.type_of(column)).write(&bytes).ok()?.into_owned();
    }
    String::from_utf8(bytes).ok().filter(|text| !text.contains('\0')).map(|text| sql::text(&text))
}

pub fn condition(planner: &Planner<'_>, sql: &str) -> Option<String> {
    term(planner, &parse(sql)?)?.truth()
}

/// For this column.
pub fn value(planner: &Planner<'_>, column: &Column, sql: &str) -> Option<String> {
    let term = term(planner, &parse(sql)?)?;
    match planner.type_of(column) {
        Type::Boolean => term.truth(),
        own => Some(format!("CAST({} AS {})", term.plain(), own.without_size())),
    }
}

/// The terms of an index that takes the same rows for equal as this unique key, unless its plain columns do.
pub fn key(planner: &Planner<'_>, key: &Constraint) -> Result<Option<String>, &'static str> {
    let mut terms = Vec::new();
    if key.parts.is_empty() {
        let list = key.definition.split_once("` (").map(|(_, list)| format!("CONCAT({list}"));
        let Some(Expr::Call(_, parts)) = list.as_deref().and_then(parse) else { return Err(UNTRANSLATABLE) };
        for part in &parts {
            let term = term(planner, part).ok_or(UNTRANSLATABLE)?;
            terms.push(format!("({})", term.compared(collation_of(std::slice::from_ref(&term)))));
        }
        return Ok(Some(terms.join(", ")));
    }
    let mut is_plain = true;
    for part in &key.parts {
        let column = planner.table.column(&part.column).ok_or(LACKS_COLUMN)?;
        let (name, mut term) = (names::in_target(planner.table.target, &column.name), column_term(planner, column));
        let is_text =
            matches!((&column.kind, planner.type_of(column)), (ColumnType::Text { .. }, Type::Char(_) | Type::Text(_)));
        let collation = collation_of(std::slice::from_ref(&term));
        let is_padded = collation.ignores_padding && matches!(planner.type_of(column), Type::Text(_));
        if let Some(prefix) = part.prefix {
            term.sql = format!("substr({}, 1, {prefix})", term.sql);
        }
        let is_same = part.prefix.is_none() && !(is_text && (collation.folds_case || is_padded));
        terms.push(if is_same { name } else { term.compared(collation) });
        is_plain &= is_same;
    }
    Ok((!is_plain).then(|| terms.join(", ")))
}

fn parse(sql: &str) -> Option<Expr> {
    let sql = QUOTED
        .replace_all(sql, |found: &Captures<'_>| found.get(1).or(found.get(2)).map_or("", |it| it.as_str()).to_owned());
    match Query::parse(&format!("SELECT {sql} AS v FROM t")).ok()?.items.pop()? {
        Item::One { expr, .. } => Some(expr),
        Item::All => None,
    }
}

impl Term {
    fn truth(&self) -> Option<String> {
        match self.kind {
            Kind::Truth => Some(self.sql.clone()),
            Kind::Exact | Kind::Float => Some(format!("({} <> 0)", self.sql)),
            Kind::Text(_) | Kind::Time | Kind::Other => None,
        }
    }

    /// MySQL's truth is a number.
    fn plain(&self) -> String {
        if self.kind == Kind::Truth { format!("{}::int", self.sql) } else { self.sql.clone() }
    }

    fn compared(&self, collation: Collation) -> String {
        let sql = if collation.ignores_padding { format!("rtrim({})", self.sql) } else { self.plain() };
        if collation.folds_case { format!("lower({sql})") } else { sql }
    }

    fn is_number(&self) -> bool {
        matches!(self.kind, Kind::Exact | Kind::Float | Kind::Truth)
    }

    fn is_text(&self) -> bool {
        matches!(self.kind, Kind::Text(_))
    }
}

/// A column's collation beats a literal's.
fn collation_of(terms: &[Term]) -> Collation {
    let mut collations =
        terms.iter().filter_map(|term| if let Kind::Text(collation) = term.kind { Some(collation) } else { None });
    collations.find(|collation| *collation != Collation::default()).unwrap_or_default()
}

fn column_term(planner: &Planner<'_>, column: &Column) -> Term {
    use ColumnType as T;
    let name = names::in_target(planner.table.target, &column.name);
    let (sql, kind) = match &column.kind {
        _ if planner.type_of(column) == Type::Boolean => (name, Kind::Truth),
        T::Integer { .. } | T::Decimal { .. } | T::Year => (name, Kind::Exact),
        T::Float | T::Double => (name, Kind::Float),
        T::Date | T::DateTime { .. } | T::Timestamp { .. } | T::Time { .. } => (name, Kind::Time),
        T::Text { encoding, .. } | T::Enum { encoding, .. } | T::Set { encoding, .. } => {
            let has = |word| encoding.collation.contains(word);
            let collation = Collation { folds_case: has("_ci"), ignores_padding: !has("_0900_") && !has("nopad") };
            (format!("{name}::text"), Kind::Text(collation))
        }
        _ => (name, Kind::Other),
    };
    Term { sql, kind }
}

fn term(planner: &Planner<'_>, expr: &Expr) -> Option<Term> {
    let (sql, kind) = match expr {
        Expr::Column(name) => return Some(column_term(planner, planner.table.column(name)?)),
        Expr::Null => ("NULL".into(), Kind::Other),
        Expr::Number(digits) if digits.starts_with('-') => (format!("({digits})"), Kind::Exact),
        Expr::Number(digits) => (digits.clone(), Kind::Exact),
        Expr::Text(text) if text.contains('\0') => return None,
        Expr::Text(text) => (sql::text(text), Kind::Text(Collation::default())),
        Expr::Call(name, arguments) => {
            let terms: Vec<_> = arguments.iter().map(|it| term(planner, it)).collect::<Option<_>>()?;
            // Text has other bytes in UTF-8.
            let is_recoded = |column: &Column| {
                column.kind.encoding().is_some_and(|it| !it.charset.starts_with("utf8") && it.charset != "ascii")
            };
            if name.ends_with("LENGTH")
                && name != "CHAR_LENGTH"
                && planner.table.columns().any(|(_, it)| is_recoded(it))
            {
                return None;
            }
            match predicate(name, arguments, &terms) {
                Some(sql) => (format!("({sql})"), Kind::Truth),
                None => function(name, arguments, &terms)?,
            }
        }
    };
    Some(Term { sql, kind })
}

fn predicate(name: &str, arguments: &[Expr], terms: &[Term]) -> Option<String> {
    let collation = collation_of(terms);
    let all: Vec<_> = terms.iter().map(|term| term.compared(collation)).collect();
    // Collations order text in their own ways.
    let is_ordered = !terms.iter().all(Term::is_text);
    Some(match (name, terms) {
        ("AND" | "OR", [a, b]) => format!("{} {name} {}", a.truth()?, b.truth()?),
        ("NOT", [a]) => format!("NOT {}", a.truth()?),
        ("IS TRUE" | "IS FALSE", [a]) => format!("{} {name}", a.truth()?),
        ("ISNULL", [a]) => format!("{} IS NULL", a.sql),
        ("=" | "<>", [_, _]) => all.join(&format!(" {name} ")),
        ("<=>", [_, _]) => all.join(" IS NOT DISTINCT FROM "),
        ("<" | "<=" | ">" | ">=", [_, _]) if is_ordered => all.join(&format!(" {name} ")),
        ("BETWEEN", [_, _, _]) if is_ordered => format!("{} BETWEEN {} AND {}", all[0], all[1], all[2]),
        ("IN", [_, _, ..]) => format!("{} IN ({})", all[0], all[1..].join(", ")),
        ("LIKE", [a, b, escape]) if a.is_text() => {
            format!("{} {}LIKE {} ESCAPE {}", a.sql, if collation.folds_case { "I" } else { "" }, b.sql, escape.sql)
        }
        ("REGEXP_LIKE", [a, b])
            if a.is_text() && matches!(&arguments[1], Expr::Text(it) if !FOREIGN_PATTERN.is_match(it)) =>
        {
            format!("{} {} {}", a.sql, if collation.folds_case { "~*" } else { "~" }, b.sql)
        }
        // The cast fails where MySQL's answer is no.
        ("JSON_VALID", [a]) => format!("length({}::json::text) > 0", a.sql),
        _ => return None,
    })
}

fn function(name: &str, arguments: &[Expr], terms: &[Term]) -> Option<(String, Kind)> {
    let text = Kind::Text(collation_of(terms));
    let is_count = |at: usize| matches!(arguments.get(at), Some(Expr::Number(digits)) if digits.parse::<u16>().is_ok());
    Some(match (name, terms) {
        ("+" | "-" | "*", [a, b]) if a.is_number() && b.is_number() => {
            // MySQL computes in 64 bits, however small the columns.
            let (wide, kind) = if [a.kind, b.kind].contains(&Kind::Float) {
                ("float8", Kind::Float)
            } else {
                ("numeric", Kind::Exact)
            };
            (format!("({}::{wide} {name} {})", a.plain(), b.plain()), kind)
        }
        ("%" | "MOD", [a, b]) if [a.kind, b.kind] == [Kind::Exact; 2] => {
            (format!("({} % NULLIF({}, 0))", a.sql, b.sql), Kind::Exact)
        }
        ("NEGATE", [a]) if a.is_number() && a.kind != Kind::Truth => (format!("(- {})", a.sql), a.kind),
        ("ABS", [a]) if a.is_number() && a.kind != Kind::Truth => (format!("abs({})", a.sql), a.kind),
        ("ROUND", [a, b]) if a.kind == Kind::Exact && is_count(1) => {
            (format!("round({}::numeric, {})", a.sql, b.sql), a.kind)
        }
        ("LOWER" | "LCASE", [a]) if a.is_text() => (format!("lower({})", a.sql), text),
        ("UPPER" | "UCASE", [a]) if a.is_text() => (format!("upper({})", a.sql), text),
        ("TRIM", [a, b]) if a.is_text() && b.sql == "' '" => (format!("btrim({})", a.sql), text),
        ("LEFT" | "RIGHT", [a, b]) if a.is_text() && is_count(1) => (format!("{name}({}, {})", a.sql, b.sql), text),
        ("CHAR_LENGTH", [a]) if a.is_text() => (format!("char_length({})", a.sql), Kind::Exact),
        ("LENGTH" | "OCTET_LENGTH", [a]) => (format!("octet_length({})", a.sql), Kind::Exact),
        ("CONCAT", [_, ..]) if terms.iter().all(|it| it.is_text() || it.kind == Kind::Exact) => {
            (format!("({})", terms.iter().map(|it| format!("{}::text", it.sql)).collect::<Vec<_>>().join(" || ")), text)
        }
        ("COALESCE" | "IFNULL", [_, ..]) => (
            format!("COALESCE({})", terms.iter().map(Term::plain).collect::<Vec<_>>().join(", ")),
            kind_of(terms.iter()),
        ),
        ("IF" | "CASE", [branches @ .., otherwise]) => {
            let (branches, []) = branches.as_chunks() else { return None };
            let whens =
                branches.iter().map(|[when, then]| Some(format!("WHEN {} THEN {} ", when.truth()?, then.plain())));
            let sql = format!("(CASE {}ELSE {} END)", whens.collect::<Option<String>>()?, otherwise.plain());
            (sql, kind_of(branches.iter().map(|[_, then]| then).chain([otherwise])))
        }
        ("UUID", []) => ("gen_random_uuid()::text".into(), text),
        ("CURDATE", []) => ("CURRENT_DATE".into(), Kind::Time),
        ("JSON_OBJECT", []) => ("'{}'".into(), Kind::Other),
        ("JSON_ARRAY", []) => ("'[]'".into(), Kind::Other),
        _ => return None,
    })
}

/// Of a choice between these.
fn kind_of<'t>(choices: impl Iterator<Item = &'t Term>) -> Kind {
    let rank = |kind: &Kind| match kind {
        Kind::Other => 0,
        Kind::Text(collation) if *collation == Collation::default() => 1,
        Kind::Exact | Kind::Truth => 2,
        Kind::Float | Kind::Time | Kind::Text(_) => 3,
    };
    match choices.map(|term| term.kind).max_by_key(rank) {
        Some(Kind::Truth) => Kind::Exact,
        kind => kind.unwrap_or(Kind::Other),
    }
}
