//! Seeded properties: round trips, agreement of the fast paths with the general readers, and no panics.

use gridiron_shared::SqlType;
use proptest::prelude::*;
use proptest::sample::select;

use super::{all_types, forms, in_zone, outcome, seeded};
use crate::{Format, Settings, calendar};

/// Checks that a binary value, if it is in range, is the same after being written as text and read again.
fn check_round_trip(sql_type: SqlType, settings: &Settings, input: &[u8]) {
    let Ok(written) = forms(&sql_type, settings, Format::Binary, input) else { return };
    assert_eq!(forms(&sql_type, settings, Format::Text, written.0.as_bytes()).as_ref(), Ok(&written), "{sql_type}");
}

/// Integers of every magnitude.
fn integers() -> impl Strategy<Value = i64> {
    (any::<i64>(), 0..64).prop_map(|(bits, shift)| bits >> shift)
}

/// An input from the recorded cases, with one character removed, added or both.
fn near_misses() -> impl Strategy<Value = String> {
    let inputs = include_str!("recorded.tsv").lines().map(|line| line.split('\t').nth(1).unwrap());
    (select(inputs.collect::<Vec<_>>()), any::<usize>(), 0..2_usize, "[-+./:,é TZe0-9]?|9{9,20}").prop_map(
        |(input, position, removed, added)| {
            let position = position % (input.len() + 1);
            input.chars().take(position).chain(added.chars()).chain(input.chars().skip(position + removed)).collect()
        },
    )
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn text_keeps_every_number(bits in any::<u64>(), integer in integers()) {
        let settings = Settings::default();
        check_round_trip(SqlType::BigInt, &settings, &integer.to_be_bytes());
        check_round_trip(SqlType::Double, &settings, &bits.to_be_bytes());
        check_round_trip(SqlType::Double, &settings, &(integer as f64 / 100.0).to_be_bytes());
        check_round_trip(SqlType::Real, &settings, &(bits as u32).to_be_bytes());
        check_round_trip(SqlType::Real, &settings, &(integer as f32).to_be_bytes());
    }

    #[test]
    fn text_keeps_every_date_and_time(
        [micros, days, months] in [integers(), integers(), integers()],
        zone in select(&["UTC", "America/St_Johns", "Australia/Lord_Howe", "Europe/Dublin", "-9.5"][..]),
    ) {
        let settings = in_zone(zone);
        check_round_trip(SqlType::Date, &settings, &(days as i32).to_be_bytes());
        for sql_type in [SqlType::Time(None), SqlType::Timestamp(None), SqlType::TimestampTz(None)] {
            check_round_trip(sql_type, &settings, &micros.to_be_bytes());
        }
        let interval = [&micros.to_be_bytes()[..], &(days as i32).to_be_bytes(), &(months as i32).to_be_bytes()].concat();
        check_round_trip(SqlType::Interval, &settings, &interval);
    }

    #[test]
    fn the_calendar_agrees_with_chrono(days in -90_000_000..90_000_000) {
        use chrono::Datelike;
        let date = chrono::NaiveDate::from_epoch_days(days).unwrap();
        prop_assert_eq!(calendar::civil_from_days(days), (date.year(), date.month(), date.day()));
        prop_assert_eq!(calendar::days_from_civil(date.year(), date.month(), date.day()), i64::from(days));
        prop_assert_eq!(calendar::weekday(days), date.weekday().num_days_from_sunday());
    }

    /// A leading space keeps a value off the fast paths, and changes nothing else.
    #[test]
    fn the_fast_paths_agree_with_the_general_readers(
        number in "-?[0-9]{0,11}[-./:*0-9]?[0-9]{0,11}|-?[0-9]{0,4}[./:0-9][0-9]{0,4}",
        moment in "[012][09][0-9]{2}-[01][0-3]-[0-3][0-9]([ T][0-2][0-9]:[0-6][0-9]:[0-6][0-9](\\.[0-9]{0,7})?(Z|[-+][01][0-9](:[0-6][0-9])?)?)?",
    ) {
        use SqlType::*;
        let settings = in_zone("Europe/Berlin");
        let numbers = [SmallInt, Integer, BigInt, Real, Double, Numeric, Decimal { precision: 12, scale: 3 }].map(|kind| (kind, &*number));
        let moments = [Date, Timestamp(None), TimestampTz(None)].map(|kind| (kind, &*moment));
        for (sql_type, input) in numbers.into_iter().chain(moments).chain([(Time(None), moment.get(11..).unwrap_or(""))]) {
            prop_assert_eq!(outcome(&sql_type, &settings, input), outcome(&sql_type, &settings, &format!(" {input}")));
        }
    }
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn whatever_is_accepted_is_written_so_that_it_reads_back(text in near_misses(), bytes in prop::collection::vec(select(&[0_u8, 0, 0, 1, 0x40, 0x7f, 0xff][..]), 0..20)) {
        let settings = in_zone("America/New_York");
        for sql_type in all_types() {
            if let Ok((_, binary)) = forms(&sql_type, &settings, Format::Text, text.as_bytes()) {
                prop_assert_eq!(&forms(&sql_type, &settings, Format::Binary, &binary)?.1, &binary);
                check_round_trip(sql_type.clone(), &settings, &binary);
            }
            check_round_trip(sql_type, &settings, &bytes);
        }
    }
}
