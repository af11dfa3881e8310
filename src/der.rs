//! Just enough of DER to look into a certificate or a public key. Nothing here decides whom to trust.

/// The tag and the content of each element in turn, up to the first that is damaged.
pub fn elements(mut bytes: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    std::iter::from_fn(move || {
        let [tag, first, ref rest @ ..] = *bytes else { return None };
        let (length, rest) = match first {
            ..=0x7f => (first.into(), rest),
            0x81..=0x83 => {
                let (digits, rest) = rest.split_at_checked(usize::from(first - 0x80))?;
                (digits.iter().fold(0, |length, digit| length << 8 | usize::from(*digit)), rest)
            }
            _ => return None,
        };
        let (content, rest) = rest.split_at_checked(length)?;
        bytes = rest;
        Some((tag, content))
    })
}

/// The content that is reached by taking the element at each of these places, one inside the other.
pub fn descend<'a>(bytes: &'a [u8], places: &[usize]) -> Option<&'a [u8]> {
    places.iter().try_fold(bytes, |bytes, place| Some(elements(bytes).nth(*place)?.1))
}
