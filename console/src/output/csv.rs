//! CSV as PostgreSQL's COPY writes it: NULL is a bare field, and the empty string is quoted.

pub fn write_row<'a>(output: &mut Vec<u8>, values: impl Iterator<Item = Option<&'a [u8]>>) {
    for (position, value) in values.enumerate() {
        if position > 0 {
            output.push(b',');
        }
        if let Some(value) = value {
            write_value(output, value, b',');
        }
    }
    output.push(b'\n');
}

pub fn write_value(output: &mut Vec<u8>, value: &[u8], delimiter: u8) {
    let has_special = value
        .iter()
        .fold(false, |found, &byte| found | (byte == delimiter) | (byte == b'"') | (byte == b'\n') | (byte == b'\r'));
    // A line of `\.` alone would end a COPY.
    if !has_special && !value.is_empty() && value != b"\\." {
        return output.extend_from_slice(value);
    }
    output.push(b'"');
    for part in value.split_inclusive(|&byte| byte == b'"') {
        output.extend_from_slice(part);
        output.extend(part.ends_with(b"\"").then_some(b'"'));
    }
    output.push(b'"');
}
