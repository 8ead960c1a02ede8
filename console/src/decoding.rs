//! Turns a file's bytes into UTF-8.

use std::io::Read;

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// A byte-order mark wins over `encoding`. UTF-8 passes through untouched, so that a bad byte in it is reported
/// where it is, and not replaced.
pub fn decode(bytes: impl Read, encoding: Option<&'static Encoding>) -> impl Read {
    let encoding = encoding.filter(|&encoding| encoding != UTF_8);
    DecodeReaderBytesBuilder::new()
        .encoding(encoding)
        .bom_override(true)
        .utf8_passthru(true)
        .strip_bom(true)
        .build(bytes)
}
