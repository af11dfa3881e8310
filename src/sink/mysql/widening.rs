//! The type that holds the values of two others.

use super::collations::Collations;
use super::types::{self, Fit, large};
use crate::model::{ColumnType, Encoding, Length};

impl Collations {
    /// See [`crate::sink::TypeRules::union`].
    pub fn union(&self, source: &ColumnType, target: &ColumnType, in_key: bool) -> Option<ColumnType> {
        let holds = |from: &ColumnType, to: &ColumnType| {
            types::fit(from, to) == Fit::Whole && (!in_key || types::keeps_apart(from, to))
        };
        if holds(source, target) {
            return Some(target.clone());
        }
        let own = self.adapt(source);
        // Labels keep their positions, which the other workers go by.
        let candidates = [self.between(&own, target, in_key), (own.encoding().is_none()).then_some(own)];
        candidates.into_iter().flatten().find(|wider| holds(source, wider) && holds(target, wider))
    }

    fn between(&self, a: &ColumnType, b: &ColumnType, in_key: bool) -> Option<ColumnType> {
        use ColumnType as T;
        let decimal = |kind: &T| match *kind {
            T::Integer { bytes, .. } => Some((types::digits(bytes), 0)),
            T::Decimal { precision, scale } => Some((precision - scale, scale)),
            _ => None,
        };
        let signed_bytes = |bytes: u8, unsigned: bool| if unsigned { bytes + 1 } else { bytes };
        Some(match (a, b) {
            (T::Integer { bytes: a, unsigned: a_unsigned }, T::Integer { bytes: b, unsigned })
                if a_unsigned == unsigned =>
            {
                T::Integer { bytes: *a.max(b), unsigned: *unsigned }
            }
            (T::Integer { bytes: a, unsigned: a_unsigned }, T::Integer { bytes: b, unsigned }) => {
                match signed_bytes(*a, *a_unsigned).max(signed_bytes(*b, *unsigned)) {
                    bytes @ ..=4 => T::Integer { bytes, unsigned: false },
                    ..=8 => T::Integer { bytes: 8, unsigned: false },
                    _ => T::Decimal { precision: 20, scale: 0 },
                }
            }
            (T::Integer { .. } | T::Decimal { .. }, _) => {
                let ((a_whole, a_scale), (b_whole, b_scale)) = (decimal(a)?, decimal(b)?);
                let scale = a_scale.max(b_scale);
                T::Decimal { precision: Some(a_whole.max(b_whole) + scale).filter(|digits| *digits <= 65)?, scale }
            }
            (T::DateTime { digits: a } | T::Timestamp { digits: a }, T::DateTime { digits: b }) => {
                T::DateTime { digits: *a.max(b) }
            }
            (T::Text { length: a, encoding: from }, T::Text { length: b, encoding: to }) => {
                let encoding = self.shared(from, to, in_key);
                let grows = |side: &Encoding| side.charset != encoding.charset && side.charset != "utf8mb3";
                let bytes = |length: &Length, side: &Encoding| match *length {
                    Length::Large(bytes) if !grows(side) => bytes,
                    other => types::size(other).saturating_mul(4),
                };
                let length = match (a, b) {
                    (Length::Fixed(a), Length::Fixed(b)) => Length::Fixed(*a.max(b)),
                    (Length::Large(_), _) | (_, Length::Large(_)) => large(bytes(a, from).max(bytes(b, to))),
                    _ => Length::Varying(types::size(*a).max(types::size(*b))),
                };
                T::Text { length, encoding }
            }
            (T::Text { .. }, T::Json) => a.clone(),
            (T::Binary { length: a }, T::Binary { length: b }) => {
                let size = types::size(*a).max(types::size(*b));
                let is_large = matches!(a, Length::Large(_)) || matches!(b, Length::Large(_));
                T::Binary { length: if is_large { large(size) } else { Length::Varying(size) } }
            }
            (T::Enum { labels: more, encoding: from }, T::Enum { labels, encoding }) => {
                T::Enum { labels: joined(labels, more, u16::MAX.into())?, encoding: self.shared(from, encoding, false) }
            }
            (T::Set { labels: more, encoding: from }, T::Set { labels, encoding }) => {
                T::Set { labels: joined(labels, more, 64)?, encoding: self.shared(from, encoding, false) }
            }
            (T::Geometry { srid: a, .. }, T::Geometry { srid: b, .. }) => {
                T::Geometry { shape: "geometry".into(), srid: a.filter(|_| a == b) }
            }
            _ => return None,
        })
    }

    /// A character set only ever changes to `utf8mb4`.
    fn shared(&self, source: &Encoding, target: &Encoding, in_key: bool) -> Encoding {
        let same_rules =
            source.collation.replace("utf8mb3", "utf8mb4") == target.collation.replace("utf8mb3", "utf8mb4");
        match (source.charset.as_str(), target.charset.as_str()) {
            (from, to) if in_key && !same_rules => self.exact(if from == to { to } else { "utf8mb4" }),
            (from, to) if from == to || to == "utf8mb4" => target.clone(),
            ("utf8mb4", _) => source.clone(),
            _ => self.exact("utf8mb4"),
        }
    }
}

fn joined(labels: &[String], more: &[String], most: usize) -> Option<Vec<String>> {
    let new = more.iter().filter(|label| !labels.contains(label));
    Some(labels.iter().chain(new).cloned().collect::<Vec<_>>()).filter(|all| all.len() <= most)
}
