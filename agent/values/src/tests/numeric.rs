//! The stored form of `numeric`, and its conversions.

use arrow::datatypes::i256;
use gridiron_shared::SqlType;
use gridiron_shared::types::NUMERIC_VALUE_BYTES;
use proptest::prelude::*;

use super::{forms, seeded};
use crate::limits::MAX_NUMERIC_SCALE_DIGITS;
use crate::{Format, Numeric, Settings};

fn number(text: &str) -> Numeric {
    Numeric::parse(text).unwrap()
}

/// Coefficients of every length, many with trailing zeros.
fn coefficients() -> impl Strategy<Value = i128> {
    (any::<i128>(), 0..=38_u32, 0..=38_u32)
        .prop_map(|(bits, digits, zeros)| bits % 10_i128.pow(digits) * 10_i128.pow(zeros % (39 - digits)))
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn every_form_keeps_the_value_and_the_scale(coefficient in coefficients(), scale in 0..=MAX_NUMERIC_SCALE_DIGITS) {
        let value = Numeric::new(coefficient, scale).unwrap();
        prop_assert_eq!(Numeric::decode(&value.encode()), value);
        let (text, binary) = forms(&SqlType::Numeric, &Settings::default(), Format::Text, value.to_string().as_bytes())?;
        prop_assert_eq!(number(&text), value);
        prop_assert_eq!(forms(&SqlType::Numeric, &Settings::default(), Format::Binary, &binary)?.0, text);
    }

    #[test]
    fn the_value_bytes_alone_give_the_least_scale(coefficient in coefficients(), scale in 1..=MAX_NUMERIC_SCALE_DIGITS) {
        let value = Numeric::new(coefficient, scale).unwrap();
        let least = Numeric::decode(&value.encode()[..NUMERIC_VALUE_BYTES]);
        let text = value.to_string();
        prop_assert_eq!(least.to_string(), text.trim_end_matches('0').trim_end_matches('.'));
        prop_assert!(least.compare(value).is_eq());
    }

    #[test]
    fn stored_bytes_sort_as_the_numbers_do(left in (coefficients(), 0..=38_u8), right in (coefficients(), 0..=38_u8)) {
        let exact = |(coefficient, scale): (i128, u8)| i256::from_i128(coefficient) * i256::from_i128(10_i128.pow(38 - u32::from(scale)));
        let found = Numeric::new(left.0, left.1)?.compare(Numeric::new(right.0, right.1)?);
        prop_assert_eq!(found, exact(left).cmp(&exact(right)));
    }

    #[test]
    fn any_bytes_decode_to_a_number_within_the_limits(bytes in any::<[u8; 18]>()) {
        let value = Numeric::decode(&bytes);
        prop_assert_eq!(number(&value.to_string()), value);
    }
}

#[test]
fn the_extremes_are_in_order() {
    let nines = "9".repeat(38);
    let ascending =
        ["-Infinity", &format!("-{nines}"), "-1e-200", "0.00", "1e-200", "9", "10", &nines, "Infinity", "NaN"];
    let stored = ascending.map(|text| number(text).encode());
    assert!(stored.is_sorted_by(|left, right| left[..NUMERIC_VALUE_BYTES] < right[..NUMERIC_VALUE_BYTES]));
    assert_eq!(stored.map(|bytes| Numeric::decode(&bytes)), ascending.map(number));
}

#[test]
fn conversions_round_as_postgresql_does() {
    assert_eq!(
        ["2.5", "-2.5", "0.49", "1e-100", "NaN"].map(|text| number(text).to_integer()),
        [Some(3), Some(-3), Some(0), Some(0), None]
    );
    assert_eq!(
        ["0.1", "-123456789012345678901.5", "-Infinity"].map(|text| number(text).to_f64()),
        [0.1, -1.2345678901234568e20, f64::NEG_INFINITY]
    );
    assert!(number("1e-100").to_f32().is_err());
    for (float, text) in
        [(0.1 + 0.2, "0.3"), (-1e20, "-100000000000000000000"), (2.0 / 3.0, "0.666666666666667"), (-0.0, "0")]
    {
        assert_eq!(Numeric::from_f64(float), Ok(number(text)));
    }
    assert_eq!(Numeric::from_f32(1234567.0), Ok(number("1234570")));
    assert!(Numeric::from_f64(1e38).is_err() && Numeric::from_f64(1e-300).is_err());
}
