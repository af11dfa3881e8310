//! PostgreSQL's types in the model's words.

use serde::Deserialize;

use crate::model::{ColumnType, Length};

/// The most characters that MySQL can index. A longer VARCHAR counts as large text.
const LONGEST_VARYING: u32 = 768;

/// A column's type, with any domain replaced by what it is made of.
#[derive(Debug, Deserialize)]
pub struct Type {
    /// As in `pg_type`, such as `int4`.
    pub name: String,
    /// As in SQL, such as `numeric(9,2)[]`.
    pub declared: String,
    pub modifier: i32,
    /// Every server has it.
    pub built_in: bool,
    pub is_enum: bool,
    pub is_array: bool,
}

/// Equal only where the bytes are, as text in PostgreSQL is.
pub fn text(length: Length) -> ColumnType {
    ColumnType::unicode(length)
}

impl Type {
    pub fn column_type(&self) -> ColumnType {
        let native = |declared: &str, like| ColumnType::Native { declared: declared.into(), like: Box::new(like) };
        let (large, own) = (|| text(Length::Large(u32::MAX)), |like| native(&self.declared, like));
        let digits = u8::try_from(self.modifier).unwrap_or(6);
        // The modifiers of these types count a header of four bytes.
        let size = u32::try_from(self.modifier - 4).ok();
        match (self.name.as_str(), size) {
            _ if self.is_enum => native("text", text(Length::Varying(63))),
            _ if !self.built_in => native(if self.is_array { "text[]" } else { "text" }, large()),
            // Their values name objects of this one database.
            (name, _) if name.trim_start_matches('_').starts_with("reg") || name.ends_with("aclitem") => {
                native("text", large())
            }
            ("bool", _) => own(ColumnType::Integer { bytes: 1, unsigned: false }),
            ("int2", _) => ColumnType::Integer { bytes: 2, unsigned: false },
            ("int4", _) => ColumnType::Integer { bytes: 4, unsigned: false },
            ("int8", _) => ColumnType::Integer { bytes: 8, unsigned: false },
            ("oid", _) => own(ColumnType::Integer { bytes: 4, unsigned: true }),
            ("numeric", Some(size)) => match (u8::try_from(size >> 16), u8::try_from(size & 0xffff)) {
                (Ok(precision @ ..=65), Ok(scale @ ..=30)) if scale <= precision => {
                    ColumnType::Decimal { precision, scale }
                }
                _ => own(large()),
            },
            ("float4", _) => ColumnType::Float,
            ("float8", _) => ColumnType::Double,
            ("date", _) => ColumnType::Date,
            ("time", _) => own(ColumnType::Time { digits }),
            ("timestamp", _) => ColumnType::DateTime { digits },
            ("timestamptz", _) => own(ColumnType::DateTime { digits }),
            ("bpchar", Some(size @ ..=255)) => text(Length::Fixed(size)),
            ("varchar", Some(size @ ..=LONGEST_VARYING)) => text(Length::Varying(size)),
            ("varchar" | "text", _) => large(),
            ("bytea", _) => ColumnType::Binary { length: Length::Large(u32::MAX) },
            ("jsonb", _) => own(ColumnType::Json),
            ("uuid", _) => own(text(Length::Fixed(36))),
            ("inet" | "cidr" | "macaddr" | "macaddr8" | "timetz" | "money" | "pg_lsn" | "name" | "char", _) => {
                own(text(Length::Varying(63)))
            }
            ("interval", _) => own(text(Length::Varying(127))),
            _ => own(large()),
        }
    }
}
