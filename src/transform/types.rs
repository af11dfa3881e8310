//! Which of the types in `sink.types` and `tables[].types` a column gets.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::{Column, ColumnType, Dialect, FLAG_TYPE, Length, Problem, Reason, TypeName, same_name};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Types {
    pub by_type: BTreeMap<String, String>,
    pub by_column: BTreeMap<String, String>,
}

impl Types {
    pub fn is_empty(&self) -> bool {
        self.by_type.is_empty() && self.by_column.is_empty()
    }

    /// Names a column that is not among these. That is a fault before the first copy. Later, it may be about to come.
    pub fn idle_entry(&self, columns: &[Column], has_started: bool) -> Option<Problem> {
        let name = self.by_column.keys().find(|name| !columns.iter().any(|it| same_name(&it.name, name)))?;
        let reason = if has_started { Reason::NoTablesMatch } else { Reason::TargetIncompatible };
        Some(
            reason
                .because(format!("types names the column {name}, which the table lacks or leaves out. Correct types")),
        )
    }

    /// A column's own entry comes first, then one for its type with sizes, then one without.
    pub fn choose(&self, columns: &[Column], dialect: Dialect) -> Vec<(String, TypeName)> {
        if self.is_empty() {
            return Vec::new();
        }
        let from = |text: &str| match TypeName::parse(text)? {
            from if from.name == "boolean" && dialect == Dialect::MySql => TypeName::parse(FLAG_TYPE),
            from => Some(from),
        };
        let mut rules: Vec<_> = self.by_type.iter().filter_map(|(text, to)| Some((from(text)?, to))).collect();
        rules.sort_by_key(|(from, _)| from.sizes.is_empty());
        let choose = |column: &Column| {
            let by_type = || {
                // A domain also goes by its base. An enum's or an extension's type only travels as text.
                let has_base = column.type_name.is_none() || !column.kind.is_stand_in();
                let names = column.type_name.clone().into_iter().chain(has_base.then(|| source_type(column, dialect)));
                let rule = |own: TypeName| rules.iter().find(|(from, _)| from.covers(&own)).map(|(_, to)| *to);
                names.filter_map(|name| TypeName::parse(&name)).find_map(rule)
            };
            let by_column = self.by_column.iter().find(|(name, _)| same_name(name, &column.name)).map(|(_, to)| to);
            Some((column.name.clone(), TypeName::parse(by_column.or_else(by_type)?)?))
        };
        columns.iter().filter_map(choose).collect()
    }
}

/// As the source would spell it.
fn source_type(column: &Column, dialect: Dialect) -> String {
    use ColumnType as T;
    let is_postgres = dialect == Dialect::Postgres;
    let large = |size: u32, name: &str| match size {
        ..=0xff => format!("tiny{name}"),
        0x100..=0xffff => name.to_owned(),
        0x1_0000..=0xff_ffff => format!("medium{name}"),
        _ => format!("long{name}"),
    };
    match column.kind {
        T::Integer { bytes, unsigned } => {
            let name = ["tinyint", "smallint", "mediumint", "int"].get(usize::from(bytes) - 1).unwrap_or(&"bigint");
            format!("{name}{}", if unsigned { " unsigned" } else { "" })
        }
        T::Decimal { precision, scale } => format!("decimal({precision},{scale})"),
        T::Float if is_postgres => "real".into(),
        T::Float => "float".into(),
        T::Double => "double".into(),
        T::Bit { bits } => format!("bit({bits})"),
        T::Year => "year".into(),
        T::Date => "date".into(),
        T::Time { digits } => format!("time({digits})"),
        T::DateTime { digits } if !is_postgres => format!("datetime({digits})"),
        T::DateTime { digits } | T::Timestamp { digits } => format!("timestamp({digits})"),
        T::Text { length: Length::Fixed(size), .. } => format!("char({size})"),
        T::Text { length: Length::Varying(size), .. } => format!("varchar({size})"),
        T::Text { .. } if is_postgres => "text".into(),
        T::Text { length: Length::Large(size), .. } => large(size, "text"),
        T::Binary { .. } if is_postgres => "bytea".into(),
        T::Binary { length: Length::Fixed(size) } => format!("binary({size})"),
        T::Binary { length: Length::Varying(size) } => format!("varbinary({size})"),
        T::Binary { length: Length::Large(size) } => large(size, "blob"),
        T::Enum { .. } => "enum".into(),
        T::Set { .. } => "set".into(),
        T::Json => "json".into(),
        T::Geometry { shape: ref name, .. }
        | T::Native { declared: ref name, .. }
        | T::Unsupported { declared: ref name } => name.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_most_particular_entry_wins() {
        let column = |name: &str, type_name: Option<&str>| {
            let kind = ColumnType::Integer { bytes: 1, unsigned: false };
            let (name, type_name) = (name.into(), type_name.map(Into::into));
            Column { name, kind, nullable: true, generated: false, optional: true, type_name }
        };
        let types = json!({"by_type": {"TINYINT": "int", "tinyint(1)": "bool"}, "by_column": {"C": "int8"}});
        let columns = [column("a", None), column("b", Some(FLAG_TYPE)), column("c", Some(FLAG_TYPE))];
        let chosen = serde_json::from_value::<Types>(types).unwrap().choose(&columns, Dialect::MySql);
        assert_eq!(chosen.iter().map(|(_, it)| it.to_string()).collect::<Vec<_>>(), ["integer", "boolean", "bigint"]);
    }
}
