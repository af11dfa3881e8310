//! Names that the server can keep. It would cut a long one short, and so make two of them the same.

use std::borrow::Cow;

use sha2::{Digest, Sha256};

use crate::postgres::sql;
use crate::sink::Target;

const LONGEST: usize = 63;
/// Every table has these columns already.
const SYSTEM_COLUMNS: [&str; 6] = ["tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"];

/// As much of `start` as fits before a digest of `whole`.
fn digested(start: &str, whole: &str) -> String {
    let (start, digest) = (start.replace('\0', ""), hex::encode(&Sha256::digest(whole)[..6]));
    format!("{}_{digest}", &start[..start.floor_char_boundary(LONGEST - digest.len() - 1)])
}

pub fn table_name(name: &str) -> Cow<'_, str> {
    if name.len() > LONGEST || name.contains('\0') { digested(name, name).into() } else { name.into() }
}

pub fn column_name(name: &str) -> Cow<'_, str> {
    if SYSTEM_COLUMNS.contains(&name) { digested(name, name).into() } else { table_name(name) }
}

/// Indexes share their names with the schema's tables, and with each other's.
pub fn index_name(table: &str, index: &str) -> String {
    digested(&format!("{table}_{index}"), &format!("{table}\0{index}"))
}

/// Whether the name has the form of those that `index_name` gives for the table.
pub fn is_own_index(table: &str, name: &str) -> bool {
    name.rsplit_once('_').is_some_and(|(start, digest)| {
        (start.starts_with(table) || table.starts_with(start)) && hex::decode(digest).is_ok_and(|it| it.len() == 6)
    })
}

/// As SQL.
pub fn column(name: &str) -> String {
    sql::name(&column_name(name))
}

/// As SQL. The target may spell it in another case.
pub fn in_target(target: &Target, name: &str) -> String {
    column(target.table.column(name).map_or(name, |own| &own.name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_fit_and_stay_apart() {
        let [a, b] = ["a", "b"].map(|end| table_name(&("名".repeat(21) + end)).into_owned());
        assert!(a != b && a.len() <= LONGEST && a.starts_with("名名"));
        assert_eq!(table_name(&a), a);
        assert_ne!(index_name("a_b", "c"), index_name("a", "b_c"));
    }
}
