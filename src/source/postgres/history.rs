//! What can be known of rows that were logged under an older definition of their table.
//!
//! The log has no DDL. With a row it gives the names and types that the columns had, but not their numbers, and only a
//! column's number is its identity. The worker has two readings of the catalog: one from before the row, and one from
//! after it, since the log describes a table anew after each change and the worker then reads the catalog. Of the time
//! between the two, this much is certain:
//!
//! 1. A row has exactly the columns that existed, in the order of their numbers. It may lack generated ones.
//! 2. Numbers are given in rising order, and never again. So the columns that a row is too old for are the last ones,
//!    and the catalog counts those that were added and dropped in between.
//! 3. A column that both readings have existed all the time. If its version is the same in both, it was never
//!    altered, and had the same name and type all the time.
//! 4. Any other column may have had any name, and one that is gone may have gone at any time. Nor do the ids of
//!    transactions tell their order.
//!
//! Each way to give numbers to a row's columns that keeps 1 to 3 is a history that may have happened. If all of them
//! agree on the columns that exist now, the row is read so. If not, nothing can tell, and the table is copied again.
//! Adding and renaming alone always leave one way. After `ADD c; UPDATE; DROP c; ADD c` there are two.
//!
//! A logged value is right for today's column if the stored value has not changed and prints as it did. [`super::drift`]
//! sees to that for what both readings show. What lay between them is checked here: the type that the row was logged
//! with, and the labels and attributes of types that the first reading does not vouch for. A column that is younger
//! than the row has the value that the catalog keeps for such rows, which no later default changes.

use std::collections::BTreeSet;

use crate::model::{Attribute, Description, Former, Lineage, LoggedColumn};

/// `text` and `varchar`, between which no value changes.
const TEXTS: [u32; 2] = [25, 1043];
/// `character`, whose padding counts only while it has no length.
const PADDED: u32 = 1042;

/// Why rows cannot be followed. It completes "the table is copied again, since".
pub type Doubt = &'static str;

/// Whether a stored value that no rewrite has touched reads the same under both types, each with its modifier.
pub fn prints_alike(was: (u32, i32), is: &Attribute) -> bool {
    was.0 == is.type_id && (was.0 != PADDED || was.1 == is.modifier)
        || TEXTS.contains(&was.0) && TEXTS.contains(&is.type_id)
}

/// A column that the table may have had when a row was logged.
struct Candidate<'a> {
    /// Its place among the present columns.
    position: Option<usize>,
    /// Set if it cannot have had another name or type.
    unaltered: Option<&'a Attribute>,
    may_be_missing: bool,
    may_be_younger: bool,
}

fn candidates<'a>(lineage: &'a Lineage, former: Option<&Former>) -> Vec<Candidate<'a>> {
    let (changed, added) = former.map_or((&[][..], &[][..]), |former| (&former.attributes, &former.added));
    let numbers = lineage.attributes.iter().chain(changed).map(|it| it.number).chain(added.iter().copied());
    let candidate = |number| {
        let position = lineage.attributes.binary_search_by_key(&number, |it| it.number).ok();
        let present = position.map(|position| &lineage.attributes[position]);
        let is_unaltered = |now: &&Attribute| {
            !added.contains(&number) && !changed.iter().any(|was| was.number == number && was.version != now.version)
        };
        Candidate {
            position,
            unaltered: present.filter(is_unaltered),
            may_be_missing: present.is_none_or(|it| it.generated),
            may_be_younger: former.is_some_and(|former| former.highest.is_none_or(|highest| number > highest)),
        }
    };
    numbers.collect::<BTreeSet<_>>().into_iter().map(candidate).collect()
}

/// For each candidate, the places that it has in the possible histories. `None` is that the row lacks it.
fn histories(candidates: &[Candidate<'_>], logged: &[LoggedColumn]) -> Option<Vec<BTreeSet<Option<usize>>>> {
    let spare = candidates.len().checked_sub(logged.len())?;
    // A state is a candidate, and how many before it the row lacks. These are the steps from it to the next.
    let steps = |at: usize, lacking: usize| {
        let (candidate, column) = (&candidates[at], logged.get(at - lacking));
        let is_logged = column.is_some_and(|column| candidate.unaltered.is_none_or(|it| it.is(column)));
        let is_lacking = lacking < spare && (candidate.may_be_missing || candidate.may_be_younger && column.is_none());
        [is_logged.then_some((lacking, Some(at - lacking))), is_lacking.then_some((lacking + 1, None))]
            .into_iter()
            .flatten()
    };
    let mut can_end = vec![vec![false; spare + 1]; candidates.len() + 1];
    can_end[candidates.len()][spare] = true;
    for at in (0..candidates.len()).rev() {
        for lacking in 0..=spare.min(at) {
            can_end[at][lacking] = steps(at, lacking).any(|(next, _)| can_end[at + 1][next]);
        }
    }
    let mut states = BTreeSet::from([0]);
    let places = (0..candidates.len()).map(|at| {
        let taken = states.iter().flat_map(|lacking| steps(at, *lacking)).filter(|(next, _)| can_end[at + 1][*next]);
        let (next, places): (BTreeSet<_>, BTreeSet<_>) = taken.unzip();
        states = next;
        places
    });
    can_end[0][0].then(|| places.collect())
}

/// For each of the table's columns, its place in the logged rows. `former` is set if they may be older than a change.
pub fn places(lineage: &Lineage, former: Option<&Former>, table: &Description) -> Result<Vec<Option<usize>>, Doubt> {
    if lineage.id != table.id {
        return Err("the log has rows of another table of its name");
    }
    let is_plain = |(attribute, column): (&Attribute, &LoggedColumn)| attribute.is(column);
    if former.is_none()
        && lineage.attributes.len() == table.columns.len()
        && lineage.attributes.iter().zip(&table.columns).all(is_plain)
    {
        return Ok((0..table.columns.len()).map(Some).collect());
    }
    let candidates = candidates(lineage, former);
    let histories = histories(&candidates, &table.columns).ok_or("the log has its rows with other columns")?;
    let present =
        candidates.iter().zip(histories).filter_map(|(candidate, places)| Some((candidate.position?, places)));
    let place = |(position, places): (usize, BTreeSet<Option<usize>>)| match Vec::from_iter(places)[..] {
        [Some(place)] => {
            let column = &table.columns[place];
            let is_alike = prints_alike((column.type_id, column.modifier), &lineage.attributes[position]);
            is_alike.then_some(Some(place)).ok_or("rows were written while a column had another type")
        }
        [None] => Ok(None),
        _ => Err("columns were dropped among other changes, and the log does not say which of them a value is of"),
    };
    present.map(place).collect()
}

/// Which logged values of one column can be taken as they are.
pub enum Trust<'a> {
    All,
    /// Those that have only these labels.
    Labels(BTreeSet<&'a [u8]>),
    /// Only NULL.
    Nothing,
}

/// The log prints a label as it was named then. A name that the type has now was that same label's if at most one
/// label may have had another name.
pub fn trust<'a>(attribute: &'a Attribute, former: Option<&Former>) -> Trust<'a> {
    let Some(printing) = &attribute.printing else { return Trust::All };
    let is_added = former.is_some_and(|former| former.added.contains(&attribute.number));
    if is_added && printing.structure.is_some() {
        return Trust::Nothing;
    }
    let Some(labels) = &printing.labels else { return Trust::All };
    let before = former.and_then(|former| former.attributes.iter().find(|it| it.number == attribute.number));
    let was_known = |name: &str| !is_added && before.and_then(Attribute::labels).is_none_or(|it| it.contains_key(name));
    let (steady, new): (Vec<_>, Vec<_>) = labels.iter().partition(|(name, it)| it.is_original || was_known(name));
    let sure = steady.iter().chain(new.iter().filter(|_| new.len() == 1));
    Trust::Labels(sure.map(|(name, _)| name.as_bytes()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Commit, TableName};
    use crate::source::postgres::drift;

    fn lineage(attributes: &[Attribute], highest: i16) -> Lineage {
        let table = serde_json::json!({"id": 1, "partitioned": false, "subscription": "1", "files": {},
            "old_values": [], "keys": {}, "attributes": attributes, "dropped_last": highest});
        serde_json::from_value(table).unwrap()
    }

    fn logged(attributes: &[Attribute]) -> Description {
        let column =
            |it: &Attribute| LoggedColumn { name: it.name.clone(), type_id: 0, modifier: 0, has_old_value: true };
        let (name, columns) = (TableName::new("s", "t"), attributes.iter().map(column).collect());
        Description { id: 1, name, columns, partition: None, commit: Commit::default() }
    }

    /// Columns are added, renamed and dropped at random, with few names, and the catalog is read now and then.
    #[test]
    fn a_row_is_read_as_it_was_written_or_not_at_all() {
        let (mut followed, mut doubted) = (0, 0);
        for seed in 0..2000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let new =
                |number, name: char, version| Attribute { number, name: name.into(), version, ..Attribute::default() };
            let (mut columns, mut highest) = (vec![new(1, 'a', 0), new(2, 'b', 0), new(3, 'c', 0)], 3);
            let (mut known, mut forms, mut drops) = (lineage(&columns, highest), vec![columns.clone()], 0);
            for version in (1..=random.u32(1..7)).rev() {
                let free = ('a'..='j').filter(|name| columns.iter().all(|it| !it.name.starts_with(*name)));
                let (name, at) = (free.take(2).nth(random.usize(..2)).unwrap(), random.usize(..columns.len()));
                match random.u8(..3) {
                    0 if columns.len() > 1 && seed % 2 == 0 => (_, drops) = (columns.remove(at), drops + 1),
                    1 => columns[at] = new(columns[at].number, name, version),
                    _ if columns.len() < 8 => {
                        highest += 1;
                        columns.push(new(highest, name, version));
                    }
                    _ => {}
                }
                forms.push(columns.clone());
                if version == 1 || random.u8(..4) == 0 {
                    let present = lineage(&columns, highest);
                    known = Lineage { former: Some(drift::former(&known, &present, 0, 9, None)), ..present };
                }
            }
            for form in &forms {
                let place = |column: &Attribute| form.iter().position(|it| it.number == column.number);
                if let Ok(places) = places(&known, known.former.as_ref(), &logged(form)) {
                    assert_eq!(places, columns.iter().map(place).collect::<Vec<_>>(), "seed {seed}");
                    followed += 1;
                } else {
                    assert!(drops > 0, "seed {seed}");
                    doubted += 1;
                }
            }
        }
        assert!(followed > 3 * doubted && doubted > 0, "{followed} {doubted}");
    }
}
