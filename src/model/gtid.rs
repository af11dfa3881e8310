//! Global transaction ids, in MySQL's form and in MariaDB's.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};
use std::ops::RangeInclusive;

/// What numbers a run of MySQL transactions: a server, and from 8.3 on a tag.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GtidOrigin {
    pub uuid: [u8; 16],
    /// Empty for untagged transactions.
    pub tag: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gtid {
    pub origin: GtidOrigin,
    pub number: u64,
}

/// The origins are sorted, and so are each one's ranges, which neither overlap nor touch. Every table keeps one, and
/// a map would take five times the memory.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GtidSet(Vec<(GtidOrigin, Vec<RangeInclusive<u64>>)>);

impl GtidSet {
    /// Reads the server's form, `uuid:1-5:7:tag:1-2,uuid:3`. The `#thread` suffixes of `gtid_owned` are dropped.
    pub fn parse(text: &str) -> Option<Self> {
        let mut set = Self::default();
        for member in text.split(',').map(str::trim).filter(|member| !member.is_empty()) {
            let (uuid, parts) = member.split_once(':')?;
            let mut origin = GtidOrigin { uuid: [0; 16], tag: String::new() };
            hex::decode_to_slice(uuid.trim().replace('-', ""), &mut origin.uuid).ok()?;
            let mut has_numbers = false;
            for part in parts.split(':').map(str::trim) {
                has_numbers = part.starts_with(|c: char| c.is_ascii_digit());
                if has_numbers {
                    set.add(&origin, parse_range(part)?);
                } else if (1..=32).contains(&part.len()) && part.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
                {
                    origin.tag = part.to_ascii_lowercase();
                } else {
                    return None;
                }
            }
            has_numbers.then_some(())?;
        }
        Some(set)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn origins(&self) -> impl ExactSizeIterator<Item = (&GtidOrigin, &[RangeInclusive<u64>])> {
        self.0.iter().map(|(origin, ranges)| (origin, ranges.as_slice()))
    }

    pub fn contains(&self, gtid: &Gtid) -> bool {
        self.holds(&gtid.origin, &(gtid.number..=gtid.number))
    }

    pub fn covers(&self, other: &Self) -> bool {
        other.origins().all(|(origin, ranges)| ranges.iter().all(|range| self.holds(origin, range)))
    }

    pub fn insert(&mut self, gtid: &Gtid) {
        self.add(&gtid.origin, gtid.number..=gtid.number);
    }

    pub fn merge(&mut self, other: &Self) {
        for (origin, ranges) in other.origins() {
            for range in ranges {
                self.add(origin, range.clone());
            }
        }
    }

    /// The transactions of `self` that `other` lacks.
    pub fn without(&self, other: &Self) -> Self {
        let mut rest = Self::default();
        for (origin, ranges) in self.origins() {
            for range in ranges {
                let mut next = *range.start();
                for taken in other.ranges(origin).iter().filter(|taken| taken.start() <= range.end()) {
                    if *taken.start() > next {
                        rest.add(origin, next..=taken.start() - 1);
                    }
                    next = next.max(taken.end().saturating_add(1));
                }
                if next <= *range.end() {
                    rest.add(origin, next..=*range.end());
                }
            }
        }
        rest
    }

    fn place(&self, origin: &GtidOrigin) -> Result<usize, usize> {
        self.0.binary_search_by(|(own, _)| own.cmp(origin))
    }

    fn ranges(&self, origin: &GtidOrigin) -> &[RangeInclusive<u64>] {
        self.place(origin).map_or(&[], |place| &self.0[place].1)
    }

    fn holds(&self, origin: &GtidOrigin, wanted: &RangeInclusive<u64>) -> bool {
        let ranges = self.ranges(origin);
        let candidate = ranges.get(ranges.partition_point(|range| range.end() < wanted.end()));
        candidate.is_some_and(|range| range.start() <= wanted.start())
    }

    pub fn add(&mut self, origin: &GtidOrigin, added: RangeInclusive<u64>) {
        let ranges = match self.place(origin) {
            Ok(place) => &mut self.0[place].1,
            Err(place) => return self.0.insert(place, (origin.clone(), vec![added])),
        };
        let (mut start, mut end) = added.into_inner();
        let first = ranges.partition_point(|range| range.end().saturating_add(1) < start);
        let after = ranges.partition_point(|range| *range.start() <= end.saturating_add(1));
        for touched in &ranges[first..after] {
            (start, end) = (start.min(*touched.start()), end.max(*touched.end()));
        }
        ranges.splice(first..after, [start..=end]);
    }
}

fn parse_range(text: &str) -> Option<RangeInclusive<u64>> {
    let numbers = text.split('#').next()?;
    let (start, end) = numbers.split_once('-').unwrap_or((numbers, numbers));
    let (start, end) = (start.trim().parse().ok()?, end.trim().parse().ok()?);
    (0 < start && start <= end && end < 1 << 63).then_some(start..=end)
}

impl Display for GtidSet {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut previous = None;
        for (origin, ranges) in self.origins() {
            if previous != Some(origin.uuid) {
                let uuid = hex::encode(origin.uuid);
                let comma = if previous.is_some() { "," } else { "" };
                write!(
                    f,
                    "{comma}{}-{}-{}-{}-{}",
                    &uuid[..8],
                    &uuid[8..12],
                    &uuid[12..16],
                    &uuid[16..20],
                    &uuid[20..]
                )?;
                previous = Some(origin.uuid);
            }
            if !origin.tag.is_empty() {
                write!(f, ":{}", origin.tag)?;
            }
            for range in ranges {
                write!(f, ":{}", range.start())?;
                if range.end() > range.start() {
                    write!(f, "-{}", range.end())?;
                }
            }
        }
        Ok(())
    }
}

/// MariaDB numbers transactions within a domain, whichever server writes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DomainGtid {
    pub domain: u32,
    pub server: u32,
    pub sequence: u64,
}

impl Display for DomainGtid {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}-{}", self.domain, self.server, self.sequence)
    }
}

/// The last transaction of each domain.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DomainSet(BTreeMap<u32, DomainGtid>);

impl DomainSet {
    /// Reads the server's form, `0-1-42,1-2-7`.
    pub fn parse(text: &str) -> Option<Self> {
        let mut set = Self::default();
        for member in text.split(',').map(str::trim).filter(|member| !member.is_empty()) {
            let (domain, rest) = member.split_once('-')?;
            let (server, sequence) = rest.split_once('-')?;
            let (domain, server, sequence) = (domain.parse().ok()?, server.parse().ok()?, sequence.parse().ok()?);
            set.insert(DomainGtid { domain, server, sequence });
        }
        Some(set)
    }

    pub fn last(&self, domain: u32) -> Option<DomainGtid> {
        self.0.get(&domain).copied()
    }

    pub fn members(&self) -> impl Iterator<Item = DomainGtid> {
        self.0.values().copied()
    }

    pub fn contains(&self, gtid: DomainGtid) -> bool {
        self.last(gtid.domain).is_some_and(|last| last.sequence >= gtid.sequence)
    }

    pub fn covers(&self, other: &Self) -> bool {
        other.members().all(|gtid| self.contains(gtid))
    }

    pub fn insert(&mut self, gtid: DomainGtid) {
        if !self.contains(gtid) {
            self.0.insert(gtid.domain, gtid);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        other.members().for_each(|gtid| self.insert(gtid));
    }
}

impl Display for DomainSet {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&self.members().map(|gtid| gtid.to_string()).collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    const UUID: &str = "3e11fa47-71ca-11e1-9e33-c80aa9429562";

    fn gtid(key: u64) -> Gtid {
        let tag = if key % 80 < 40 { "" } else { "batch" };
        Gtid { origin: GtidOrigin { uuid: [u8::from(key >= 80); 16], tag: tag.into() }, number: key % 40 + 1 }
    }

    fn set_of<'a>(keys: impl IntoIterator<Item = &'a u64>) -> GtidSet {
        let mut set = GtidSet::default();
        keys.into_iter().for_each(|key| set.insert(&gtid(*key)));
        set
    }

    #[test]
    fn sets_behave_like_plain_sets() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let mut draw = || (0..random.usize(..300)).map(|_| random.u64(..160)).collect::<Vec<_>>();
            let (first, second) = (draw(), draw());
            let (a, b) = (set_of(&first), set_of(&second));
            let (first, second) = (BTreeSet::from_iter(first), BTreeSet::from_iter(second));
            assert!((0..160).all(|key| a.contains(&gtid(key)) == first.contains(&key)));
            assert_eq!(a.covers(&b), first.is_superset(&second));
            assert_eq!(a.without(&b), set_of(first.difference(&second)));
            assert_eq!(GtidSet::parse(&a.to_string()).as_ref(), Some(&a));
            let mut both = a.clone();
            both.merge(&b);
            assert_eq!(both, set_of(first.union(&second)));
            assert!(both.covers(&a) && both.covers(&b));
        }
    }

    #[test]
    fn the_servers_spellings_are_read_and_nonsense_is_not() {
        let read = |text: &str| GtidSet::parse(&text.replace('U', UUID)).map(|set| set.to_string().replace(UUID, "U"));
        assert_eq!(read("U:7:1-5:Tag:1-2,\nU:6#12:9#13").unwrap(), "U:1-7:9:tag:1-2");
        for wrong in ["U", "U:", "U:0", "U:5-1", "U:tag", "U:1:a'b:1", "0-1-5", "abc:1"] {
            assert_eq!(read(wrong), None, "{wrong}");
        }
    }
}
