//! From stored values to those of expressions, and back.

use super::Needs;
use super::decimal::Decimal;
use super::moment::Moment;
use super::types::{Charset, Class, Exact, Kind, Outcome, Rules, Term, Text, Value, WRONG_TYPE};
use crate::model::{Column, ColumnType, Encoding, Length, Result, parse};
use crate::query::refused;

/// The most characters of utf8mb4 that fit in an index.
const LONGEST_VARYING: u64 = 768;

pub fn read(column: &Column, position: usize, needs: &mut Needs) -> Term {
    let kind = kind_of(&column.kind);
    let (own, labels) = match &column.kind {
        ColumnType::Enum { labels, .. } => (kind.clone(), Some(labels.clone())),
        _ => (kind.clone(), None),
    };
    let mut term = Term::new(kind, move |scope| {
        scope.row.get(position).map_or(Ok(Value::Null), |stored| value_of(stored, &own, labels.as_deref()))
    });
    match column.kind {
        ColumnType::Integer { unsigned: true, .. } | ColumnType::Decimal { .. } => term.shows.push(column.name.clone()),
        ColumnType::Float | ColumnType::Double => {
            term.is_single = column.kind == ColumnType::Float;
            needs.floating.insert(column.name.clone());
        }
        ColumnType::Date | ColumnType::DateTime { .. } | ColumnType::Timestamp { .. } => {
            term.is_required_date = !column.nullable;
        }
        ColumnType::Enum { .. } => term.may_be_label = true,
        _ => {}
    }
    term
}

fn kind_of(stored: &ColumnType) -> Kind {
    let size = |(Length::Fixed(size) | Length::Varying(size) | Length::Large(size))| u64::from(size);
    let text = |length, Encoding { charset, collation }: &Encoding| match Charset::named(charset) {
        Some(charset) => Kind::Text(Text {
            length,
            charset,
            repertoire: charset,
            rules: Rules::Named(collation.clone()),
            is_firm: true,
        }),
        None => Kind::Opaque(format!("text in the character set {charset}")),
    };
    match stored {
        ColumnType::Integer { bytes, unsigned } => {
            let whole = (u64::MAX >> (64 - 8 * bytes)).ilog10() + 1;
            Kind::Exact(Exact::new(if *unsigned { Class::Unsigned } else { Class::Signed }, whole, 0))
        }
        ColumnType::Decimal { precision, scale } => {
            Kind::Exact(Exact::new(Class::Decimal, (precision - scale).into(), (*scale).into()))
        }
        ColumnType::Float | ColumnType::Double => Kind::Double,
        ColumnType::Bit { .. } => Kind::Code { is_year: false },
        ColumnType::Year => Kind::Code { is_year: true },
        ColumnType::Date => Kind::Date,
        ColumnType::DateTime { digits } | ColumnType::Timestamp { digits } => Kind::DateTime { digits: *digits },
        ColumnType::Text { length, encoding } => text(size(*length), encoding),
        ColumnType::Binary { length } => Kind::Bytes { length: size(*length) },
        // The catalog shows a question mark for each character that it cannot store.
        ColumnType::Enum { labels, encoding } if labels.iter().all(|label| !label.contains('?')) => {
            text(labels.iter().map(|label| label.chars().count() as u64).max().unwrap_or(0), encoding)
        }
        ColumnType::Enum { .. } => Kind::Opaque("an ENUM with ? in a label".into()),
        ColumnType::Set { .. } => Kind::Opaque("a SET".into()),
        ColumnType::Time { .. } => Kind::Opaque("a TIME".into()),
        ColumnType::Json => Kind::Opaque("JSON".into()),
        ColumnType::Geometry { .. } => Kind::Opaque("a geometry".into()),
        // These are bool, oid, timestamptz and enums. The text of others, such as a number's, would compare wrongly.
        ColumnType::Native { declared, like } => match like.as_ref() {
            ColumnType::Integer { .. } | ColumnType::DateTime { .. } => kind_of(like),
            ColumnType::Text { length: Length::Varying(_), .. } if declared == "text" => kind_of(like),
            _ => Kind::Opaque(declared.clone()),
        },
        ColumnType::Unsupported { declared } => Kind::Opaque(declared.clone()),
    }
}

fn value_of(stored: &[u8], kind: &Kind, labels: Option<&[String]>) -> Outcome {
    let value = match (kind, labels) {
        (Kind::Null | Kind::Opaque(_), _) => Some(Value::Bytes(Vec::new())),
        (Kind::Exact(_) | Kind::Code { .. }, _) => {
            str::from_utf8(stored).ok().and_then(Decimal::parse).map(Value::Exact)
        }
        (Kind::Double, _) => parse(stored).map(Value::Double),
        (Kind::Text(_), Some(labels)) => parse::<usize>(stored).and_then(|number| {
            number.checked_sub(1).map_or(Some(String::new()), |at| labels.get(at).cloned()).map(Value::Text)
        }),
        (Kind::Text(text), None) => Some(Value::Text(text.charset.decode(stored)?)),
        (Kind::Bytes { .. }, _) => Some(Value::Bytes(stored.into())),
        (Kind::Date | Kind::DateTime { .. }, _) => Moment::parse(stored).map(Value::Moment),
    };
    value.ok_or(WRONG_TYPE)
}

/// The type of a computed column.
pub fn stored_type(kind: &Kind) -> Result<ColumnType> {
    let small = |digits: u32| u8::try_from(digits).unwrap_or(u8::MAX);
    let length = |length: u64, bytes: u64| match u32::try_from(length) {
        Ok(size) if length <= LONGEST_VARYING => Length::Varying(size.max(1)),
        _ if length.saturating_mul(bytes) <= 0xffff => Length::Large(0xffff),
        _ if length.saturating_mul(bytes) <= 0xff_ffff => Length::Large(0xff_ffff),
        _ => Length::Large(u32::MAX),
    };
    Ok(match kind {
        Kind::Exact(Exact { class: Class::Decimal, whole, scale, .. }) => {
            ColumnType::Decimal { precision: small(whole + scale).max(1), scale: small(*scale) }
        }
        Kind::Exact(Exact { class, whole, .. }) => {
            ColumnType::Integer { bytes: if *whole <= 9 { 4 } else { 8 }, unsigned: *class == Class::Unsigned }
        }
        Kind::Double => ColumnType::Double,
        Kind::Text(text) => {
            let charset = text.charset.name().to_owned();
            let collation = if let Rules::Named(name) = &text.rules { name.clone() } else { format!("{charset}_bin") };
            ColumnType::Text { length: length(text.length, 4), encoding: Encoding { charset, collation } }
        }
        Kind::Bytes { length: size } => ColumnType::Binary { length: length(*size, 1) },
        Kind::Date => ColumnType::Date,
        Kind::DateTime { digits } => ColumnType::DateTime { digits: *digits },
        Kind::Null | Kind::Code { .. } | Kind::Opaque(_) => {
            return Err(refused(format_args!("{kind} as a computed column"), "Give it a type with CAST"));
        }
    })
}

/// The canonical form of a value that is not NULL.
pub fn stored(value: Value, kind: &Kind) -> Outcome<Vec<u8>> {
    Ok(match (value, kind) {
        (Value::Exact(number), Kind::Exact(exact)) => {
            let shown = Some(number.shown(exact.scale)).filter(|shown| shown.has_at_most(65));
            shown.ok_or("a number is out of range")?.to_string().into()
        }
        (Value::Double(number), _) => format!("{number:e}").into(),
        (Value::Text(text), Kind::Text(kind)) => kind.charset.encode(&text)?.into_owned(),
        (Value::Bytes(bytes), _) => bytes,
        (Value::Moment(moment), Kind::DateTime { digits }) => moment.print(Some(*digits)).into(),
        (Value::Moment(moment), _) => moment.print(None).into(),
        _ => return Err(WRONG_TYPE),
    })
}
