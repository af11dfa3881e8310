//! What every event starts with.

use super::cursor::{Cursor, Parsed};

pub const HEADER_SIZE: usize = 19;
const FLAG_ARTIFICIAL: u16 = 0x20;

#[derive(Clone, Copy, Debug)]
pub struct Header {
    /// Unix seconds.
    pub time: u32,
    pub kind: u8,
    pub server: u32,
    pub size: u32,
    /// The low 32 bits of the offset at which the event ends, or 0 if the server did not note it.
    pub end: u32,
    pub flags: u16,
}

impl Header {
    pub fn parse(bytes: &[u8]) -> Parsed<Self> {
        let mut input = Cursor(bytes);
        let (time, kind, server) = (input.u32()?, input.byte()?, input.u32()?);
        Ok(Self { time, kind, server, size: input.u32()?, end: input.u32()?, flags: input.u16()? })
    }

    /// The server made it up for this reader: it is in no file.
    pub fn is_artificial(self) -> bool {
        self.flags & FLAG_ARTIFICIAL != 0 || self.end == 0
    }
}
