//! `uuid`.

use gridiron_shared::Result;
use uuid::Uuid;

use crate::string::invalid_syntax;

/// Reads 32 hexadecimal digits, perhaps in braces, with a hyphen allowed after any group of four but the last.
pub(crate) fn parse(text: &str) -> Result<[u8; 16]> {
    let inner = text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).unwrap_or(text);
    read_groups(inner.as_bytes()).ok_or_else(|| invalid_syntax("uuid", text))
}

fn read_groups(mut rest: &[u8]) -> Option<[u8; 16]> {
    let mut digits = [[0; 4]; 8];
    for (index, group) in digits.iter_mut().enumerate() {
        if index > 0 {
            rest = rest.strip_prefix(b"-").unwrap_or(rest);
        }
        (*group, rest) = rest.split_first_chunk().map(|(group, rest)| (*group, rest))?;
    }
    Uuid::try_parse_ascii(digits.as_flattened()).ok().filter(|_| rest.is_empty()).map(Uuid::into_bytes)
}

pub(crate) fn write(bytes: [u8; 16], out: &mut Vec<u8>) {
    out.extend_from_slice(Uuid::from_bytes(bytes).hyphenated().encode_lower(&mut Uuid::encode_buffer()).as_bytes());
}
