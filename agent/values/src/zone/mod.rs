//! Time zones. Instants and local times are microseconds since 1970; offsets are seconds east of UTC.

mod abbreviations;

use std::sync::Arc;

use chrono::{DateTime, Offset, TimeZone};
use chrono_tz::{Tz, TzOffset};
use gridiron_shared::{Error, Result, SqlState};

pub(crate) use self::abbreviations::Abbreviation;
use crate::calendar::{self, MICROS_PER_DAY, MICROS_PER_SECOND};
use crate::datetime::write_offset;
use crate::string::excerpt;
use crate::{digits, parse_interval};

/// POSIX allows an offset of anything under a week.
const MAX_OFFSET_SECONDS: u32 = 7 * 24 * 3600 - 1;

/// The last year for which chrono-tz lists changes of offset.
const LAST_LISTED_YEAR: i32 = 2099;

/// A time zone, cheap to clone. The default is UTC. `Zone::parse(zone.name())` is the same zone.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Zone(Rules);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Rules {
    Named(Tz),
    Fixed { posix_name: Arc<str>, offset: i32 },
}

impl Default for Zone {
    fn default() -> Self {
        Zone(Rules::Named(Tz::UTC))
    }
}

impl Zone {
    /// Reads the `TimeZone` setting: an IANA name in any case, a number of hours east (`-7`), or a POSIX zone, whose
    /// sign is west (`UTC+3`, `+05:30`). Fails with 22023.
    pub fn parse(name: &str) -> Result<Zone> {
        let invalid = || {
            let message = format!("invalid value for parameter \"TimeZone\": \"{}\"", excerpt(name));
            Error::new(SqlState::INVALID_PARAMETER_VALUE, message)
        };
        let seconds = if let Some(quoted) = name.to_ascii_lowercase().strip_prefix("interval") {
            let interval = parse_interval(quoted.trim().trim_matches('\''), None, None)?;
            (interval.months == 0 && interval.days == 0)
                .then_some(interval.nanoseconds as f64 / 1e9)
                .ok_or_else(invalid)?
        } else if let Some(hours) = name.parse::<f64>().ok().filter(|hours| hours.is_finite()) {
            hours * 3600.0
        } else {
            return Zone::find(name)?.ok_or_else(invalid);
        };
        Zone::from_offset(seconds as i32).map_err(|error| invalid().with_detail(format!("{error}.")))
    }

    /// Reads the zone of `AT TIME ZONE` or `date_trunc`: an abbreviation (`PST`), an IANA name or a POSIX zone.
    pub fn parse_argument(name: &str) -> Result<Zone> {
        match Abbreviation::find(name) {
            Some(abbreviation) => Ok(abbreviation.zone()),
            None => Zone::find(name)?.ok_or_else(|| not_recognized(name)),
        }
    }

    /// The zone of `SET TIME ZONE INTERVAL` and `AT TIME ZONE INTERVAL`.
    pub fn from_offset(seconds_east: i32) -> Result<Zone> {
        if seconds_east.unsigned_abs() > MAX_OFFSET_SECONDS {
            return Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, "UTC timezone offset is out of range"));
        }
        let mut east = Vec::new();
        write_offset(seconds_east, &mut east);
        Ok(Zone::fixed(&format!("<{}>", String::from_utf8_lossy(&east)), seconds_east))
    }

    fn fixed(label: &str, offset: i32) -> Zone {
        let mut west = Vec::new();
        write_offset(offset, &mut west);
        west[0] = if offset < 0 { b'+' } else { b'-' };
        Zone(Rules::Fixed { posix_name: format!("{label}{}", String::from_utf8_lossy(&west)).into(), offset })
    }

    /// Looks for an IANA name, and then a POSIX zone.
    pub(crate) fn find(name: &str) -> Result<Option<Zone>> {
        if let Ok(zone) = Tz::from_str_insensitive(name) {
            return Ok(Some(Zone(Rules::Named(zone))));
        }
        let Some((_, rest)) = split_label(name) else { return Ok(None) };
        let offset_length = rest.find(|character: char| character.is_ascii_alphabetic() || character == '<');
        let (offset, daylight_rule) = rest.split_at(offset_length.unwrap_or(rest.len()));
        let Some(offset) = posix_offset(offset) else { return Ok(None) };
        if !daylight_rule.is_empty() {
            return Err(Error::unsupported("a POSIX time zone with daylight saving time")
                .with_hint("Use a name such as Europe/Berlin."));
        }
        // As a setting, a bare number counts eastwards, so it needs an empty label to keep its meaning.
        let label = if name.parse::<i32>().is_ok() { "<>" } else { "" };
        Ok(Some(Zone(Rules::Fixed { posix_name: format!("{label}{}", name.to_ascii_uppercase()).into(), offset })))
    }

    /// What `SHOW TimeZone` prints.
    pub fn name(&self) -> &str {
        match &self.0 {
            Rules::Named(zone) => zone.name(),
            Rules::Fixed { posix_name, .. } => posix_name,
        }
    }

    /// The offset, where it is known never to change.
    #[inline]
    pub fn fixed_offset(&self) -> Option<i32> {
        match self.0 {
            Rules::Named(Tz::UTC | Tz::Etc__UTC | Tz::GMT | Tz::Etc__GMT) => Some(0),
            Rules::Named(_) => None,
            Rules::Fixed { offset, .. } => Some(offset),
        }
    }

    #[inline]
    pub fn offset_at(&self, instant: i64) -> i32 {
        match (self.fixed_offset(), &self.0) {
            (None, Rules::Named(zone)) => rule_at(*zone, instant).fix().local_minus_utc(),
            (offset, _) => offset.unwrap_or(0),
        }
    }

    /// The offset for a local time: in a gap the one before the change, in an overlap the one after it.
    #[inline]
    pub fn offset_of_local(&self, local: i64) -> i32 {
        // No offset is as much as a day, and no zone changes twice in two days.
        let before = self.offset_at(local.saturating_sub(MICROS_PER_DAY));
        let after = self.offset_at(local.saturating_add(MICROS_PER_DAY));
        let has_changed = || self.offset_at(local.saturating_sub(i64::from(after) * MICROS_PER_SECOND)) == after;
        if before == after || has_changed() { after } else { before }
    }

    /// What `to_char` prints for `TZ`, such as `CEST`.
    pub fn abbreviation_at(&self, instant: i64) -> String {
        match &self.0 {
            Rules::Named(zone) => rule_at(*zone, instant).to_string(),
            Rules::Fixed { posix_name, .. } => split_label(posix_name).map_or("", |(label, _)| label).to_owned(),
        }
    }

    /// The infinities pass through, and a result out of range is 22008.
    #[inline]
    pub fn to_local(&self, instant: i64) -> Result<i64> {
        shift(instant, self.offset_at(instant))
    }

    /// The infinities pass through, and a result out of range is 22008.
    #[inline]
    pub fn to_utc(&self, local: i64) -> Result<i64> {
        shift(local, -self.offset_of_local(local))
    }
}

pub(crate) fn not_recognized(name: &str) -> Error {
    Error::new(SqlState::INVALID_PARAMETER_VALUE, format!("time zone \"{}\" not recognized", excerpt(name)))
}

#[inline]
fn shift(micros: i64, seconds: i32) -> Result<i64> {
    if !calendar::is_finite_timestamp(micros) {
        return Ok(micros);
    }
    calendar::checked_timestamp(i128::from(micros) + i128::from(i64::from(seconds) * MICROS_PER_SECOND))
}

fn rule_at(zone: Tz, instant: i64) -> TzOffset {
    let time = DateTime::from_timestamp_micros(listed_equivalent(instant)).unwrap_or(DateTime::<chrono::Utc>::MIN_UTC);
    zone.offset_from_utc_datetime(&time.naive_utc())
}

/// Moves an instant from past the listed years into one whose weekdays fall on the same dates from March on, so that
/// a zone's last rule goes on for ever.
fn listed_equivalent(instant: i64) -> i64 {
    if instant < const { calendar::days_from_civil(LAST_LISTED_YEAR + 1, 1, 1) * MICROS_PER_DAY } {
        return instant;
    }
    let (year, ..) = calendar::civil_from_days(calendar::split_timestamp(instant).0);
    let days_back = |listed| calendar::days_from_civil(year, 3, 1) - calendar::days_from_civil(listed, 3, 1);
    let whole_weeks = (0..LAST_LISTED_YEAR).rev().map(days_back).find(|days| days % 7 == 0);
    instant - whole_weeks.unwrap_or(0) * MICROS_PER_DAY
}

/// Splits a POSIX zone after its label, which is letters, nothing, or anything plain in angle brackets.
fn split_label(name: &str) -> Option<(&str, &str)> {
    let (label, rest) = match name.strip_prefix('<') {
        Some(rest) => rest.split_once('>')?,
        None => name.split_at(name.find(|character: char| !character.is_ascii_alphabetic())?),
    };
    (label.len() < 64 && label.bytes().all(|byte| byte.is_ascii_graphic())).then_some((label, rest))
}

/// Reads `[+-]hh[:mm[:ss]]`, which counts westwards.
fn posix_offset(text: &str) -> Option<i32> {
    let mut parts = text.strip_prefix(['+', '-']).unwrap_or(text).split(':');
    let mut seconds = 0;
    for (unit, limit) in [(3600, 7 * 24), (60, 60), (1, 60)] {
        let part = parts.next().map_or(Some(0), |part| digits::unsigned(part.as_bytes()));
        seconds += unit * part.filter(|&part| part < limit)? as i32;
    }
    parts.next().is_none().then_some(if text.starts_with('-') { seconds } else { -seconds })
}
