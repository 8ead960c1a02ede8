//! What a connection has chosen that changes how values are read and written.

use crate::Zone;

/// The settings that reading and writing depend on. `DateStyle` is always `ISO, MDY`, `IntervalStyle` is `postgres`
/// and `bytea_output` is `hex`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Settings {
    pub zone: Zone,
    /// Above zero, a float has the fewest digits that read back exactly. Otherwise it has this many more than 15 or 6.
    pub extra_float_digits: i8,
    /// What `'now'` and `'today'` refer to, in microseconds since 1970.
    pub transaction_time: i64,
    /// Whether to refuse a date such as `01/02/2024`, which is otherwise read month first.
    pub strict_dates: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Settings { zone: Zone::default(), extra_float_digits: 1, transaction_time: 0, strict_dates: false }
    }
}

/// The two forms that a value has in the protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Text,
    Binary,
}
