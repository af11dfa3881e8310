//! MariaDB's types that read as text, but are logged as bytes.

use std::io::Write;
use std::net::Ipv4Addr;

use super::cursor::{Malformed, Parsed};
use crate::model::{ColumnType, Length};

#[derive(Clone, Copy)]
pub enum Packed {
    Uuid,
    Inet4,
    Inet6,
}

impl Packed {
    /// The catalog gives them as text of a length that these few bytes could not hold.
    pub fn of(bytes: u16, kind: &ColumnType) -> Option<Self> {
        let ColumnType::Text { length, .. } = kind else { return None };
        match (bytes, length) {
            (16, Length::Fixed(36)) => Some(Self::Uuid),
            (4, Length::Varying(15)) => Some(Self::Inet4),
            (16, Length::Varying(39)) => Some(Self::Inet6),
            _ => None,
        }
    }

    /// The log drops zero bytes at the end.
    pub fn write(self, out: &mut Vec<u8>, stored: &[u8]) -> Parsed<()> {
        let mut bytes = [0; 16];
        bytes.get_mut(..stored.len()).ok_or(Malformed)?.copy_from_slice(stored);
        match self {
            Self::Uuid => bytes.iter().enumerate().try_for_each(|(index, byte)| {
                write!(out, "{}{byte:02x}", if matches!(index, 4 | 6 | 8 | 10) { "-" } else { "" })
            }),
            Self::Inet4 => write!(out, "{}", Ipv4Addr::new(bytes[0], bytes[1], bytes[2], bytes[3])),
            Self::Inet6 => inet6(out, bytes),
        }
        .map_err(|_| Malformed)
    }
}

/// Unlike the standard form, MariaDB's also shortens a single zero group.
fn inet6(out: &mut Vec<u8>, bytes: [u8; 16]) -> std::io::Result<()> {
    let groups = std::net::Ipv6Addr::from(bytes).segments();
    let zeros_at = |start: usize| groups[start..].iter().take_while(|group| **group == 0).count();
    let gap = (0..8).rev().max_by_key(|start| zeros_at(*start)).unwrap_or(0);
    let gap = gap..gap + zeros_at(gap);
    if gap == (0..6) || gap == (0..5) && groups[5] == 0xffff {
        let prefix = if gap.len() == 5 { "::ffff:" } else { "::" };
        return write!(out, "{prefix}{}", Ipv4Addr::new(bytes[12], bytes[13], bytes[14], bytes[15]));
    }
    for (index, group) in groups.iter().enumerate() {
        if !gap.contains(&index) {
            write!(out, "{}{group:x}", if index == 0 || index == gap.end { "" } else { ":" })?;
        } else if index == gap.start {
            out.extend(b"::");
        }
    }
    Ok(())
}
