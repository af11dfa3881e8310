//! The collations that a sink has, and what stands in for those that it lacks.

use std::collections::HashSet;

use super::{foreign, types};
use crate::model::{ColumnType, Encoding, Length, Result, RowBatch};
use crate::mysql::{Connection, catalog, sql};

pub struct Collations(HashSet<String>);

impl Collations {
    /// MariaDB lists a collation that serves several character sets under its full names in one place only.
    pub const QUERY: &str = "SELECT COLLATION_NAME FROM information_schema.COLLATIONS /*M!101001 UNION \
        SELECT FULL_COLLATION_NAME FROM information_schema.COLLATION_CHARACTER_SET_APPLICABILITY */";

    pub fn from_answer(answer: &RowBatch) -> Self {
        Self(answer.rows().map(|row| catalog::modern_name(&row.text(0))).collect())
    }

    /// One under which only equal bytes are equal, as nearly as the server allows.
    pub fn exact(&self, charset: &str) -> Encoding {
        let without_padding = ["0900_bin", "nopad_bin"].map(|rules| format!("{charset}_{rules}"));
        let collation = without_padding.into_iter().find(|name| self.0.contains(name));
        let otherwise = || if charset == "binary" { charset.into() } else { format!("{charset}_bin") };
        Encoding { charset: charset.into(), collation: collation.unwrap_or_else(otherwise) }
    }

    /// The same type, with a collation that the sink lacks replaced by one that merges no values.
    pub fn adapt(&self, kind: &ColumnType) -> ColumnType {
        let kind = foreign::local(kind);
        match kind.encoding().filter(|encoding| !self.0.contains(&encoding.collation)) {
            Some(Encoding { charset, .. }) if self.0.contains(&format!("{charset}_bin")) => self.recode(kind, charset),
            Some(_) => self.recode(kind, "utf8mb4"),
            None => kind.clone(),
        }
    }

    /// The same type with an exact collation of this character set.
    pub fn recode(&self, kind: &ColumnType, charset: &str) -> ColumnType {
        let mut kind = kind.clone();
        if let ColumnType::Text { length: length @ Length::Large(_), encoding } = &mut kind
            && encoding.charset != charset
        {
            *length = types::large(types::size(*length).saturating_mul(4));
        }
        if let Some(encoding) = kind.encoding_mut() {
            *encoding = self.exact(charset);
        }
        kind
    }

    /// The server takes a label for the first that equals it under the collation, as `café` for `cafe`. So a type with
    /// two such labels gets an exact collation. Only the server knows which are equal.
    pub async fn keep_labels_apart(&self, connection: &mut Connection, kind: &mut ColumnType) -> Result<()> {
        let (ColumnType::Enum { labels, encoding } | ColumnType::Set { labels, encoding }) = kind else {
            return Ok(());
        };
        if labels.len() < 2 || encoding.collation.ends_with("_bin") || encoding.charset == "binary" {
            return Ok(());
        }
        let (charset, collation) = (sql::name(&encoding.charset), sql::name(&encoding.collation));
        let rows: Vec<_> = labels.iter().map(|label| format!("SELECT {} AS label", sql::text(label))).collect();
        let query = format!(
            "SELECT COUNT(DISTINCT CONVERT(label USING {charset}) COLLATE {collation}) FROM ({}) labels",
            rows.join(" UNION ALL ")
        );
        if connection.value(query).await? != Some(labels.len()) {
            *encoding = self.exact(&encoding.charset);
        }
        Ok(())
    }
}
