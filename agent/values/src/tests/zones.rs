//! Time zones by name. The expected values are PostgreSQL's.

use gridiron_shared::{SqlState, SqlType};

use super::{in_zone, outcome};
use crate::Zone;

/// 2024-07-01 00:00 UTC.
const JULY: i64 = 1_719_792_000_000_000;

#[test]
fn the_setting_is_read_and_shown() {
    for (input, name, abbreviation, printed) in [
        ("utc", "UTC", "UTC", "2024-07-01 00:00:00+00"),
        ("europe/berlin", "Europe/Berlin", "CEST", "2024-07-01 02:00:00+02"),
        ("pst8pdt", "PST8PDT", "PDT", "2024-06-30 17:00:00-07"),
        ("Asia/Kathmandu", "Asia/Kathmandu", "+0545", "2024-07-01 05:45:00+05:45"),
        ("-7", "<-07>+07", "-07", "2024-06-30 17:00:00-07"),
        ("0", "<+00>-00", "+00", "2024-07-01 00:00:00+00"),
        ("5.5", "<+05:30>-05:30", "+05:30", "2024-07-01 05:30:00+05:30"),
        ("interval '2 hours'", "<+02>-02", "+02", "2024-07-01 02:00:00+02"),
        ("+05:30", "+05:30", "", "2024-06-30 18:30:00-05:30"),
        ("gmt-01:00", "GMT-01:00", "GMT", "2024-07-01 01:00:00+01"),
        ("utc+167", "UTC+167", "UTC", "2024-06-24 01:00:00-167"),
    ] {
        let settings = in_zone(input);
        assert_eq!((settings.zone.name(), settings.zone.abbreviation_at(JULY).as_str()), (name, abbreviation));
        assert_eq!(outcome(&SqlType::TimestampTz(None), &settings, "2024-07-01 00:00Z"), printed);
        assert_eq!(Zone::parse(name), Ok(settings.zone));
    }
    for input in ["PST", "Z", "+0530", "200", "", "nowhere", "utc+168", "interval '1 day'"] {
        assert_eq!(Zone::parse(input).unwrap_err().state, SqlState::INVALID_PARAMETER_VALUE, "{input}");
    }
}

#[test]
fn an_argument_may_be_an_abbreviation_and_its_sign_is_west() {
    for (input, hours) in [("PST", -8), ("cet", 1), ("Z", 0), ("MSK", 3), ("-7", 7), ("UTC+3", -3), ("Europe/Paris", 2)]
    {
        let zone = Zone::parse_argument(input).unwrap();
        assert_eq!(zone.to_local(JULY), Ok(JULY + hours * 3_600_000_000), "{input}");
        assert_eq!(zone.to_utc(JULY + hours * 3_600_000_000), Ok(JULY), "{input}");
        assert_eq!(zone.to_local(i64::MAX), Ok(i64::MAX));
        assert_eq!(Zone::parse(zone.name()).unwrap().offset_at(JULY), zone.offset_at(JULY), "{input}");
    }
    assert_eq!(Zone::parse_argument("foo").unwrap_err().message, "time zone \"foo\" not recognized");
}
