//! MySQL compresses whole transactions with zstd. MariaDB compresses single events and values with zlib.

use std::io::Read;

use bytes::buf::Reader;
use bytes::{Buf, Bytes};
use flate2::bufread::{DeflateDecoder, ZlibDecoder};

use super::cursor::{Cursor, Malformed, Parsed, size};
use super::header::{HEADER_SIZE, Header};

/// Gives the events of a compressed transaction one by one, so that only its compressed form is ever held whole.
pub struct Payload(Box<dyn Read + Send>);

impl Payload {
    pub fn open(body: &Bytes) -> Parsed<Self> {
        const END_OF_FIELDS: usize = 0;
        const ALGORITHM: usize = 2;
        let mut input = Cursor(body);
        let mut algorithm = None;
        loop {
            let field = input.packed()?;
            if field == END_OF_FIELDS {
                break;
            }
            let length = input.packed()?;
            let mut value = Cursor(input.take(length)?);
            if field == ALGORITHM {
                algorithm = Some(value.packed()?);
            }
        }
        let content: Reader<Bytes> = body.slice_ref(input.0).reader();
        match algorithm {
            Some(0) => Ok(Self(Box::new(zstd::Decoder::with_buffer(content).map_err(|_| Malformed)?))),
            Some(255) => Ok(Self(Box::new(content))),
            _ => Err(Malformed),
        }
    }

    pub fn next_event(&mut self) -> Parsed<Option<(Header, Bytes)>> {
        let head = self.read_up_to(HEADER_SIZE)?;
        if head.is_empty() {
            return Ok(None);
        }
        let header = Header::parse(&head)?;
        let length = size(header.size.into())?.checked_sub(HEADER_SIZE).ok_or(Malformed)?;
        let body = self.read_up_to(length)?;
        if body.len() == length { Ok(Some((header, body.into()))) } else { Err(Malformed) }
    }

    fn read_up_to(&mut self, length: usize) -> Parsed<Vec<u8>> {
        // A damaged length must not reserve gigabytes.
        let mut bytes = Vec::with_capacity(length.min(1 << 20));
        self.0.by_ref().take(length as u64).read_to_end(&mut bytes).map_err(|_| Malformed)?;
        bytes.shrink_to_fit();
        Ok(bytes)
    }
}

pub fn inflate_event(packed: &[u8]) -> Parsed<Vec<u8>> {
    let mut bytes = Vec::new();
    inflate(packed, &mut bytes).map(|()| bytes)
}

/// Appends the value of a `COMPRESSED` column.
pub fn inflate_value(packed: &[u8], out: &mut Vec<u8>) -> Parsed<()> {
    match packed {
        [] => {}
        [0, plain @ ..] => out.extend(plain),
        _ => inflate(packed, out)?,
    }
    Ok(())
}

/// The first byte gives the algorithm, whether zlib's wrapper is left out, and the width of the plain length.
fn inflate(packed: &[u8], out: &mut Vec<u8>) -> Parsed<()> {
    let mut input = Cursor(packed);
    let form = input.byte()?;
    let length = input.big((form & 7).into())?;
    let read = match form >> 3 {
        0b10000 => ZlibDecoder::new(input.0).take(length + 1).read_to_end(out),
        0b10001 => DeflateDecoder::new(input.0).take(length + 1).read_to_end(out),
        _ => return Err(Malformed),
    };
    if read.ok() == Some(size(length)?) { Ok(()) } else { Err(Malformed) }
}
