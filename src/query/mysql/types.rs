//! The types and values of expressions.

use std::borrow::Cow;
use std::sync::Arc;

use super::Facts;
use super::decimal::Decimal;
use super::moment::Moment;
use crate::model::{Problem, Result, Row};
use crate::query::refused;

/// A failure says why a row's value cannot be computed.
pub type Outcome<T = Value> = std::result::Result<T, &'static str>;

#[derive(Clone, Debug)]
pub enum Value {
    Null,
    Exact(Decimal),
    Double(f64),
    Text(String),
    Bytes(Vec<u8>),
    Moment(Moment),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    Null,
    Exact(Exact),
    Double,
    Text(Text),
    Bytes {
        length: u64,
    },
    Date,
    DateTime {
        digits: u8,
    },
    /// BIT and YEAR are numbers in arithmetic and comparisons, and something else in other places.
    Code {
        is_year: bool,
    },
    /// Can only be tested for NULL. Holds the name of its type.
    Opaque(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exact {
    pub class: Class,
    /// The most digits before the point.
    pub whole: u32,
    pub scale: u32,
    /// A quotient carries more digits than its scale, until it is shown.
    pub is_unrounded: bool,
    /// It was chosen from numbers of several scales, which servers print differently.
    pub is_uneven: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Signed,
    Unsigned,
    Decimal,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Text {
    /// The most characters.
    pub length: u64,
    pub charset: Charset,
    /// The smallest character set that holds every value.
    pub repertoire: Charset,
    pub rules: Rules,
    /// The collation of a column or a CAST overrules that of a literal.
    pub is_firm: bool,
}

/// Each holds the characters of those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Charset {
    Ascii,
    Latin1,
    Utf8mb3,
    Utf8mb4,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Rules {
    Session,
    Named(String),
    Mixed,
}

pub struct Scope<'a> {
    pub row: Row<'a>,
    pub facts: &'a Facts,
}

type Compute = dyn Fn(&Scope<'_>) -> Outcome + Send + Sync;

/// An expression whose types have been checked. Its values are NULL or of its kind.
#[derive(Clone)]
pub struct Term {
    pub kind: Kind,
    compute: Arc<Compute>,
    /// Set for a literal other than NULL.
    pub constant: Option<Value>,
    /// The numeric columns whose values it may give unchanged.
    pub shows: Vec<String>,
    /// A NOT NULL date column, whose zero date is NULL to `IS NULL` in some places.
    pub is_required_date: bool,
    /// An ENUM column, or a choice with one.
    pub may_be_label: bool,
    /// A FLOAT column. Some servers round a choice with one to a FLOAT.
    pub is_single: bool,
}

pub const WRONG_TYPE: &str = "a value is not of its column's type";

impl Term {
    pub fn new(kind: Kind, compute: impl Fn(&Scope<'_>) -> Outcome + Send + Sync + 'static) -> Self {
        Self {
            kind,
            compute: Arc::new(compute),
            constant: None,
            shows: Vec::new(),
            is_required_date: false,
            may_be_label: false,
            is_single: false,
        }
    }

    pub fn null() -> Self {
        Self::new(Kind::Null, |_| Ok(Value::Null))
    }

    pub fn literal(kind: Kind, value: Value) -> Self {
        Self { constant: Some(value.clone()), ..Self::new(kind, move |_| Ok(value.clone())) }
    }

    /// A function that gives NULL if any argument is NULL.
    pub fn strict<const N: usize>(
        kind: Kind,
        arguments: [&Self; N],
        compute: impl Fn([Value; N], &Facts) -> Outcome + Send + Sync + 'static,
    ) -> Self {
        let arguments = arguments.map(Self::clone);
        Self::new(kind, move |scope| {
            let mut values = [const { Value::Null }; N];
            for (value, argument) in values.iter_mut().zip(&arguments) {
                *value = argument.value(scope)?;
                if value.is_null() {
                    return Ok(Value::Null);
                }
            }
            compute(values, scope.facts)
        })
    }

    pub fn value(&self, scope: &Scope<'_>) -> Outcome {
        (self.compute)(scope)
    }

    /// The value of an integer literal in this range.
    pub fn whole_literal(&self, function: &str, range: std::ops::RangeInclusive<i64>) -> Result<i64> {
        let number = self.constant.as_ref().filter(|_| self.kind.is_integer()).and_then(|value| value.whole().ok());
        number.filter(|number| range.contains(number)).ok_or_else(|| {
            let remedy = format!("Write a number from {} to {}", range.start(), range.end());
            refused(format_args!("{function} with such a size"), &remedy)
        })
    }

    pub fn text_literal(&self, function: &str) -> Result<&str> {
        match &self.constant {
            Some(Value::Text(text)) => Ok(text),
            _ => Err(refused(format_args!("{function} with a computed argument"), "Write a string there")),
        }
    }

    pub fn integer(&self, function: &str) -> Result<&Self> {
        if self.kind.is_integer() || self.kind == Kind::Null { Ok(self) } else { Err(self.misfit(function)) }
    }

    pub fn misfit(&self, function: &str) -> Problem {
        let remedy = match self.kind {
            _ if self.may_be_label => "CAST the ENUM AS CHAR first",
            Kind::Opaque(_) => "Such a column can only be selected as it is, or tested with IS NULL",
            _ => "Give it another type, as with CAST",
        };
        refused(format_args!("{function} on {}", self.kind), remedy)
    }
}

impl Value {
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn integer(number: impl Into<i128>) -> Self {
        Self::Exact(Decimal::whole(number.into()))
    }

    pub fn of_truth(truth: Option<bool>) -> Self {
        truth.map_or(Self::Null, Self::integer)
    }

    /// For a number.
    pub fn truth(&self) -> Option<bool> {
        match self {
            Self::Exact(number) => Some(!number.is_zero()),
            Self::Double(number) => Some(*number != 0.0),
            _ => None,
        }
    }

    pub fn exact(&self) -> Outcome<&Decimal> {
        if let Self::Exact(number) = self { Ok(number) } else { Err(WRONG_TYPE) }
    }

    /// A count or a position. Servers differ on those beyond 32 bits.
    pub fn whole(&self) -> Outcome<i64> {
        let number = self.exact()?.to_integer().and_then(|number| i32::try_from(number).ok());
        number.map(i64::from).ok_or("a count is out of range")
    }

    pub fn double(&self) -> Outcome<f64> {
        match self {
            Self::Double(number) => Ok(*number),
            _ => self.exact()?.to_string().parse().map_err(|_| WRONG_TYPE),
        }
    }

    pub fn text(&self) -> Outcome<&str> {
        if let Self::Text(text) = self { Ok(text) } else { Err(WRONG_TYPE) }
    }

    pub fn moment(&self) -> Outcome<Moment> {
        if let Self::Moment(moment) = self { Ok(*moment) } else { Err(WRONG_TYPE) }
    }
}

impl Kind {
    pub fn integer(whole: u32) -> Self {
        Self::Exact(Exact::new(Class::Signed, whole, 0))
    }

    pub fn is_integer(&self) -> bool {
        matches!(self, Self::Exact(exact) if exact.class != Class::Decimal)
    }
}

impl std::fmt::Display for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Null => "NULL",
            Self::Exact(Exact { class: Class::Decimal, .. }) => "a DECIMAL",
            Self::Exact(_) => "an integer",
            Self::Double => "a FLOAT or DOUBLE",
            Self::Text(_) => "text",
            Self::Bytes { .. } => "binary data",
            Self::Date => "a DATE",
            Self::DateTime { digits } => return write!(f, "a DATETIME({digits})"),
            Self::Code { is_year: true } => "a YEAR",
            Self::Code { is_year: false } => "a BIT",
            Self::Opaque(name) => name,
        })
    }
}

impl Exact {
    pub fn new(class: Class, whole: u32, scale: u32) -> Self {
        let whole = whole.min(if class == Class::Decimal { 65_u32.saturating_sub(scale) } else { 20 });
        Self { class, whole, scale, is_unrounded: false, is_uneven: false }
    }

    /// Fails where the server would report an overflow, or lose digits.
    pub fn checked(self, number: Decimal) -> Outcome {
        let fits = match self.class {
            Class::Signed => number.to_integer().is_some_and(|number| i64::try_from(number).is_ok()),
            Class::Unsigned => number.to_integer().is_some_and(|number| u64::try_from(number).is_ok()),
            Class::Decimal => number.has_at_most(65) && number.scale() <= 63,
        };
        if fits { Ok(Value::Exact(number)) } else { Err("a number is out of range") }
    }
}

impl Text {
    /// As a literal, or what a function prints.
    pub fn loose(length: u64, repertoire: Charset) -> Self {
        Self { length, charset: Charset::Utf8mb4, repertoire, rules: Rules::Session, is_firm: false }
    }

    /// The type in which the server brings two texts together.
    pub fn merge(&self, other: &Self) -> Result<Self> {
        let rank = |text: &Self| (text.is_firm, text.rules == Rules::Mixed, text.charset);
        let (winner, loser) = if rank(self) >= rank(other) { (self, other) } else { (other, self) };
        if loser.repertoire > winner.charset {
            let what = format_args!("characters that {} lacks", winner.charset.name());
            return Err(refused(what, "CAST the column AS CHAR"));
        }
        let clashes = loser.is_firm && loser.charset == winner.charset && loser.rules != winner.rules;
        Ok(Self {
            length: self.length.max(other.length),
            repertoire: self.repertoire.max(other.repertoire),
            rules: if clashes { Rules::Mixed } else { winner.rules.clone() },
            ..winner.clone()
        })
    }
}

impl Charset {
    const ALL: [Self; 4] = [Self::Ascii, Self::Latin1, Self::Utf8mb3, Self::Utf8mb4];

    pub fn name(self) -> &'static str {
        ["ascii", "latin1", "utf8mb3", "utf8mb4"][self as usize]
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|charset| charset.name() == name)
    }

    pub fn smallest_for(text: &str) -> Self {
        Self::ALL.into_iter().find(|charset| charset.encode(text).is_ok()).unwrap_or(Self::Utf8mb4)
    }

    pub fn encode(self, text: &str) -> Outcome<Cow<'_, [u8]>> {
        let (bytes, is_lossy) = match self {
            Self::Ascii => (text.as_bytes().into(), !text.is_ascii()),
            // MySQL's latin1 is Windows-1252.
            Self::Latin1 => {
                let (bytes, _, is_lossy) = encoding_rs::WINDOWS_1252.encode(text);
                (bytes, is_lossy)
            }
            Self::Utf8mb3 => (text.as_bytes().into(), text.bytes().any(|byte| byte >= 0xf0)),
            Self::Utf8mb4 => (text.as_bytes().into(), false),
        };
        if is_lossy { Err("the text has a character that its character set lacks") } else { Ok(bytes) }
    }

    pub fn decode(self, bytes: &[u8]) -> Outcome<String> {
        if self == Self::Latin1 {
            return Ok(encoding_rs::WINDOWS_1252.decode_without_bom_handling(bytes).0.into_owned());
        }
        let text = std::str::from_utf8(bytes).ok().filter(|text| self != Self::Ascii || text.is_ascii());
        text.map(String::from).ok_or("the text is not valid in its character set")
    }
}
