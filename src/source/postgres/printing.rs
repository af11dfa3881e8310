//! What decides how a column's stored values print, beside its type: labels, attributes and the currency.

use super::Session;
use crate::model::{Attribute, ColumnType, Printing, Result};
use crate::postgres::catalog;
use crate::postgres::values::PRINTED_MONEY_SCALE;

/// The `Printing` of the column `a`, with the scale that sessions print. Each part of its type has a depth: 0 under
/// domains only, 1 in an array, and 2 where its values cannot be picked out of the text.
pub const PRINTING: &str = "CASE WHEN a.atttypid >= 16384 OR a.atttypid IN ('money'::regtype, 'money[]'::regtype) THEN (\
    WITH RECURSIVE part (id, depth) AS (SELECT a.atttypid, 0 UNION SELECT within.id, least(part.depth + within.step, 2) \
        FROM part JOIN pg_type y ON y.oid = part.id, LATERAL (SELECT y.typbasetype, 0 WHERE y.typtype = 'd' \
        UNION ALL SELECT y.typelem, 1 WHERE y.typtype = 'b' AND y.typelem <> 0 \
        UNION ALL SELECT f.atttypid, 2 FROM pg_attribute f WHERE f.attrelid = y.typrelid AND f.attnum > 0 AND NOT f.attisdropped \
        UNION ALL SELECT rngsubtype, 2 FROM pg_range WHERE y.oid IN (rngtypid, rngmultitypid)) within (id, step)) \
    SELECT json_build_object('labels', (SELECT COALESCE(json_object_agg(e.enumlabel, json_build_object(\
            'version', e.xmin::text::int8, 'is_original', e.xmin = y.xmin AND e.cmin = y.cmin)) FILTER (WHERE e.oid IS NOT NULL), '{}') \
            FROM part JOIN pg_type y ON y.oid = part.id AND y.typtype = 'e' LEFT JOIN pg_enum e ON e.enumtypid = y.oid \
            WHERE depth < 2 HAVING count(*) > 0), \
        'structure', (SELECT hashtextextended(string_agg(fact, ',' ORDER BY fact COLLATE \"C\") COLLATE \"C\", 0) FROM (\
            SELECT concat_ws(' ', f.attrelid, f.attnum, f.attisdropped) FROM part JOIN pg_type y ON y.oid = part.id \
                JOIN pg_attribute f ON f.attrelid = y.typrelid AND f.attnum > 0 \
            UNION ALL SELECT y.oid::text FROM part JOIN pg_type y ON y.oid = part.id AND (y.typtype = 'c' OR y.typtype = 'e' AND depth = 2) \
            UNION ALL SELECT concat_ws(' ', e.oid, e.xmin) FROM part JOIN pg_enum e ON e.enumtypid = part.id WHERE depth = 2) facts (fact)), \
        'money_scale', (SELECT 2 FROM part WHERE id = 'money'::regtype LIMIT 1))) END";

impl Session {
    /// Gives the columns that were read with [`PRINTING`] the scale of the database's money.
    pub async fn settle_printing(&mut self, mut attributes: Vec<&mut Attribute>) -> Result<()> {
        let printings = attributes.iter_mut().filter_map(|attribute| attribute.printing.as_mut());
        let scales: Vec<_> = printings.map(|printing| &mut printing.money_scale).filter(|it| it.is_some()).collect();
        if !scales.is_empty() {
            let scale = catalog::money_scale(&mut self.connection).await?;
            for own in scales {
                *own = (scale != PRINTED_MONEY_SCALE).then_some(scale);
            }
        }
        for attribute in attributes {
            attribute.printing.take_if(|printing| *printing == Printing::default());
        }
        Ok(())
    }
}

/// The type of a column that has `money` which sessions print with the point in the wrong place.
pub fn rescaled(kind: &ColumnType, scale: u8) -> ColumnType {
    match kind {
        ColumnType::Native { declared, .. } if declared == "money" => ColumnType::Native {
            declared: format!("numeric(19,{scale})"),
            like: Box::new(ColumnType::Decimal { precision: 19, scale }),
        },
        _ => ColumnType::Unsupported {
            declared: format!("money inside another type, where lc_monetary has {scale} decimals"),
        },
    }
}
