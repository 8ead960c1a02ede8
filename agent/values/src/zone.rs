//! Time zones. Instants and local times are microseconds since 1970; offsets are seconds east of UTC.

use gridiron_shared::Result;

/// A time zone, cheap to clone. The default is UTC. `Zone::parse(zone.name())` is the same zone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Zone {}

impl Zone {
    /// Reads the `TimeZone` setting: an IANA name in any case, a number of hours east (`-7`), or a POSIX zone, whose
    /// sign is west (`UTC+3`, `+05:30`). Fails with 22023.
    pub fn parse(name: &str) -> Result<Zone> {
        todo!()
    }

    /// Reads the zone of `AT TIME ZONE` or `date_trunc`: an abbreviation (`PST`), an IANA name or a POSIX zone.
    pub fn parse_argument(name: &str) -> Result<Zone> {
        todo!()
    }

    /// The zone of `SET TIME ZONE INTERVAL` and `AT TIME ZONE INTERVAL`.
    pub fn from_offset(seconds_east: i32) -> Result<Zone> {
        todo!()
    }

    /// What `SHOW TimeZone` prints.
    pub fn name(&self) -> &str {
        todo!()
    }

    /// The offset, where it never changes.
    pub fn fixed_offset(&self) -> Option<i32> {
        todo!()
    }

    pub fn offset_at(&self, instant: i64) -> i32 {
        todo!()
    }

    /// The offset for a local time: in a gap the one before the change, in an overlap the one after it.
    pub fn offset_of_local(&self, local: i64) -> i32 {
        todo!()
    }

    /// What `to_char` prints for `TZ`, such as `CEST`.
    pub fn abbreviation_at(&self, instant: i64) -> String {
        todo!()
    }

    /// The infinities pass through, and a result out of range is 22008.
    pub fn to_local(&self, instant: i64) -> Result<i64> {
        todo!()
    }

    /// The infinities pass through, and a result out of range is 22008.
    pub fn to_utc(&self, local: i64) -> Result<i64> {
        todo!()
    }
}
