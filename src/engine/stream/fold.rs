//! Folds a table's changes into the fewest deletes and upserts.

use std::cmp::Ordering;

use crate::model::Row;

#[derive(Clone, Copy, Debug)]
pub enum Step<'a> {
    Remove(Row<'a>),
    Put(Row<'a>),
}

impl<'a> Step<'a> {
    pub fn row(self) -> Row<'a> {
        let (Self::Remove(row) | Self::Put(row)) = self;
        row
    }
}

/// A step as the log had it.
#[derive(Clone, Copy)]
pub struct LoggedRow<'a> {
    pub step: Step<'a>,
    /// The transaction's number in the batch.
    pub transaction: u64,
    /// It is of an update, and the filter has dropped no row between it and the one before.
    pub follows_directly: bool,
}

/// Apply the deletes first. Two spellings of one key, such as `bob` and `BOB`, are two keys here, and at most one of
/// them can end in an upsert.
#[derive(Default)]
pub struct Folded<'a> {
    pub deletes: Vec<Row<'a>>,
    pub upserts: Vec<Row<'a>>,
    /// What was last put on each key that ends up deleted.
    pub last_values: Vec<Row<'a>>,
}

/// The net effect of one transaction, removals first. Where no index enforces the key, a statement can move one row
/// onto a key before it moves another off it, so the order of its steps says nothing.
pub fn net<'a>(steps: impl IntoIterator<Item = Step<'a>>) -> Vec<Step<'a>> {
    let mut steps: Vec<_> = steps.into_iter().collect();
    steps.sort_by(|a, b| a.row().values().cmp(b.row().values()));
    let left = steps.chunk_by(|a, b| a.row().values().eq(b.row().values())).filter_map(|equal| {
        let puts = equal.iter().filter(|step| matches!(step, Step::Put(_))).count();
        match (2 * puts).cmp(&equal.len()) {
            Ordering::Less => Some(Step::Remove(equal[0].row())),
            Ordering::Equal => None,
            Ordering::Greater => Some(Step::Put(equal[0].row())),
        }
    });
    let mut left: Vec<_> = left.collect();
    left.sort_by_key(|step| matches!(step, Step::Put(_)));
    left
}

/// The last step of each key wins.
pub fn fold<'a>(steps: &[Step<'a>], key: &[usize]) -> Folded<'a> {
    let parts = |step: usize| key.iter().map(move |column| steps[step].row().get(*column).map(|it| (it.len(), it)));
    // Rows lie all over the memory, so the sort looks at them only where the starts of their keys do not decide.
    let order = |(a, first): &(Start, usize), (b, second): &(Start, usize)| match a.cmp(b) {
        Ordering::Equal if key.len() > 1 || !a.is_whole() => parts(*first).cmp(parts(*second)),
        order => order,
    };
    let start = |step: &Step<'a>| Start::of(key.first().and_then(|column| step.row().get(*column)));
    let mut sorted: Vec<_> = steps.iter().map(start).zip(0..).collect();
    sorted.sort_by(order);
    let mut folded = Folded::default();
    for same_key in sorted.chunk_by(|a, b| order(a, b).is_eq()) {
        match same_key.last().map(|(_, last)| steps[*last]) {
            Some(Step::Remove(row)) => {
                let mut earlier = same_key.iter().rev().map(|(_, at)| steps[*at]);
                folded.last_values.extend(earlier.find(|step| matches!(step, Step::Put(_))).map(Step::row));
                folded.deletes.push(row);
            }
            Some(Step::Put(row)) => folded.upserts.push(row),
            None => {}
        }
    }
    folded
}

/// A value's length, and then its first bytes. Shorter comes first, which puts integers in the order of an index.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Start(u128);

impl Start {
    const BYTES: usize = 15;

    fn of(value: Option<&[u8]>) -> Self {
        let (mut start, value) = ([0; 16], value.unwrap_or_default());
        start[0] = value.len().try_into().unwrap_or(u8::MAX);
        start[1..].iter_mut().zip(value).for_each(|(to, from)| *to = *from);
        Self(u128::from_be_bytes(start))
    }

    /// NULL and the empty value start alike.
    fn is_whole(self) -> bool {
        (1..=Self::BYTES).contains(&self.0.to_be_bytes()[0].into())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::model::RowBatch;

    type Table = BTreeMap<String, (String, String)>;

    /// Applies `(is_put, key, value)` steps, folded, to a table whose key ignores letter case.
    fn apply(table: &mut Table, log: &[(bool, String, String)], is_enforced: bool) {
        let mut rows = RowBatch::new(2);
        for (_, key, value) in log {
            rows.push(Some(key.as_bytes()));
            rows.push(Some(value.as_bytes()));
        }
        let steps =
            log.iter().zip(rows.rows()).map(|(step, row)| if step.0 { Step::Put(row) } else { Step::Remove(row) });
        let folded = fold(&if is_enforced { steps.collect() } else { net(steps) }, &[0]);
        for row in folded.deletes {
            table.remove(&row.text(0).to_lowercase());
        }
        for row in folded.upserts {
            table.insert(row.text(0).to_lowercase(), (row.text(0), row.text(1)));
        }
    }

    #[test]
    fn folding_gives_what_the_steps_give_one_by_one() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut source, mut target) = (Table::new(), Table::new());
            for _ in 0..5 {
                let mut log = Vec::new();
                for number in 0..random.usize(..30) {
                    let alike = ["fifteen letters1", "fifteen letters2", "fifteen letters"];
                    let key = random
                        .choice([&["bob", "BOB", "Bob", "al", "AL", "9", "10", ""][..], &alike].concat())
                        .unwrap();
                    log.extend(source.remove(&key.to_lowercase()).map(|(key, value)| (false, key, value)));
                    if random.bool() {
                        source.insert(key.to_lowercase(), (key.into(), (number % 2).to_string()));
                        log.push((true, key.into(), (number % 2).to_string()));
                    }
                }
                apply(&mut target, &log, seed % 2 == 0);
                assert_eq!(target, source, "seed {seed}");
            }
        }
    }

    #[test]
    fn shifting_a_key_that_no_index_enforces_keeps_every_row() {
        for [a, b] in [["a", "b"], ["same", "same"]] {
            let log = [(false, "1", a), (true, "2", a), (false, "2", b), (true, "3", b)];
            let row = |key: &str, value: &str| (key.to_owned(), (key.to_owned(), value.to_owned()));
            let mut table = Table::from([row("1", a), row("2", b)]);
            apply(&mut table, &log.map(|(is_put, key, value)| (is_put, key.into(), value.into())), false);
            assert_eq!(table, Table::from([row("2", a), row("3", b)]));
        }
    }
}
