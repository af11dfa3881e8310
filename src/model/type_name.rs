//! A type as SQL names it. What passes here is safe to put into a statement.

use std::fmt;
use std::sync::LazyLock;

use regex::Regex;

/// An optional schema, a name, sizes and array brackets. Only PostgreSQL's own names have words after the sizes.
static FORM: LazyLock<Regex> = LazyLock::new(|| {
    let name = r#"[\p{L}_][\w$]*|"(?:[^"\x00]|"")+""#;
    let words = "(?: (?i:precision|varying|unsigned|with time zone|without time zone))?";
    Regex::new(&format!(r"^(?:({name})\.)?({name})({words}) ?(\([A-Za-z0-9, ]+\))?({words})(\[\])?$"))
        .expect("the pattern is valid")
});

/// Other names of a type, beside the one that PostgreSQL prints.
const ALIASES: [(&str, &[&str]); 14] = [
    ("boolean", &["bool"]),
    ("smallint", &["int2"]),
    ("integer", &["int", "int4"]),
    ("integer unsigned", &["int unsigned"]),
    ("bigint", &["int8"]),
    ("numeric", &["decimal"]),
    ("real", &["float4"]),
    ("double precision", &["double", "float8"]),
    ("character", &["char"]),
    ("character varying", &["varchar"]),
    ("time without time zone", &["time"]),
    ("time with time zone", &["timetz"]),
    ("timestamp without time zone", &["timestamp"]),
    ("timestamp with time zone", &["timestamptz"]),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TypeName {
    pub schema: Option<String>,
    /// Unquoted, and never an alias.
    pub name: String,
    /// Empty, or like `(9,2)`.
    pub sizes: String,
    pub is_array: bool,
}

impl TypeName {
    pub fn parse(text: &str) -> Option<Self> {
        let parts = FORM.captures(text.trim())?;
        let part = |at| parts.get(at).map_or("", |it| it.as_str());
        let unquoted = |name: &str| match name.strip_prefix('"').and_then(|it| it.strip_suffix('"')) {
            Some(inner) => inner.replace("\"\"", "\""),
            None => name.to_ascii_lowercase(),
        };
        let name = unquoted(part(2)) + &[part(3), part(5)].concat().to_ascii_lowercase();
        let alias = ALIASES.iter().find(|(_, aliases)| aliases.contains(&name.as_str()));
        Some(Self {
            schema: parts.get(1).map(|schema| unquoted(schema.as_str())),
            name: alias.map_or(name, |(printed, _)| (*printed).into()),
            sizes: part(4).replace(' ', ""),
            is_array: !part(6).is_empty(),
        })
    }

    /// All that follows the name.
    pub fn suffix(&self) -> String {
        format!("{}{}", self.sizes, if self.is_array { "[]" } else { "" })
    }

    /// Whether it names `other`, perhaps leaving out its schema and its sizes.
    pub fn covers(&self, other: &Self) -> bool {
        (&self.name, self.is_array) == (&other.name, other.is_array)
            && (self.sizes.is_empty() || self.sizes.eq_ignore_ascii_case(&other.sizes))
            && (self.schema.is_none() || other.schema.is_none() || self.schema == other.schema)
    }
}

/// For messages.
impl fmt::Display for TypeName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.schema.iter().try_for_each(|schema| write!(f, "{schema}."))?;
        write!(f, "{}{}", self.name, self.suffix())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_type_reads_the_same() {
        for (text, expected) in [
            ("TIMESTAMPTZ(3)", "timestamp with time zone(3)"),
            ("timestamp(3) with time zone", "timestamp with time zone(3)"),
            ("Decimal (9, 2)", "numeric(9,2)"),
            ("character varying(9)[]", "character varying(9)[]"),
            (r#"App."Ro""le"[]"#, r#"app.Ro"le[]"#),
            ("public.geometry(Point,4326)", "public.geometry(Point,4326)"),
        ] {
            assert_eq!(TypeName::parse(text).unwrap().to_string(), expected);
        }
    }

    #[test]
    fn nothing_but_a_type_passes() {
        for text in ["", "int; DROP TABLE t", "int DEFAULT 1", "text) --", "a.b.c", "vector('1')", "int\nnull"] {
            assert_eq!(TypeName::parse(text), None, "{text}");
        }
    }
}
