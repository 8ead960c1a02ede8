//! Booleans.

use gridiron_shared::Result;

use crate::string::{invalid_syntax, trim};

/// Reads `true`, `yes`, `on`, `1`, their opposites, or any start of one that is not ambiguous.
pub fn parse_boolean(text: &str) -> Result<bool> {
    let word = trim(text);
    let starts = |whole: &str| whole.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
    match (["true", "yes", "on", "1"].into_iter().any(starts), ["false", "no", "off", "0"].into_iter().any(starts)) {
        (true, false) => Ok(true),
        (false, true) => Ok(false),
        _ => Err(invalid_syntax("boolean", text)),
    }
}
