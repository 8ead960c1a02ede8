//! `extract` and `date_part`.

use gridiron_shared::{Error, Result, SqlState, SqlType};
use gridiron_values::calendar::{self, JULIAN_DAY_OF_EPOCH, MICROS_PER_DAY, MICROS_PER_SECOND};
use gridiron_values::{Numeric, Zone};

use super::{clock, day_of_year, iso_week, iso_weekday, period_number, without_year_zero};
use crate::Typed;
use crate::kernels::{Catalog, Date, Decimal, Declared, Interval, Time, Timestamp, TimestampTz};
use crate::numbers::numeric;

/// `extract` of a field that is a whole number, as a `numeric(p, 0)`, on which grouping is quick.
pub(super) const EXTRACT_WHOLE: &str = "extract_whole";

/// The fields that `date_trunc` takes come first, from the finest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Field {
    Microsecond,
    Millisecond,
    Second,
    Minute,
    Hour,
    Day,
    Week,
    Month,
    Quarter,
    Year,
    Decade,
    Century,
    Millennium,
    Epoch,
    Julian,
    IsoYear,
    DayOfWeek,
    IsoDayOfWeek,
    DayOfYear,
    Zone,
    ZoneHour,
    ZoneMinute,
}

impl Field {
    /// Only the first ten letters count, as in PostgreSQL.
    fn named(name: &str) -> Option<Field> {
        let lower = name.to_ascii_lowercase();
        Some(match lower.get(..10).unwrap_or(&lower) {
            "microsecon" | "us" | "usec" | "usecs" | "usecond" | "useconds" => Field::Microsecond,
            "millisecon" | "ms" | "msec" | "msecs" | "msecond" | "mseconds" => Field::Millisecond,
            "second" | "seconds" | "s" | "sec" | "secs" => Field::Second,
            "minute" | "minutes" | "m" | "mm" | "min" | "mins" => Field::Minute,
            "hour" | "hours" | "h" | "hr" | "hrs" => Field::Hour,
            "day" | "days" | "d" => Field::Day,
            "week" | "weeks" | "w" => Field::Week,
            "month" | "months" | "mon" | "mons" => Field::Month,
            "quarter" | "qtr" => Field::Quarter,
            "year" | "years" | "y" | "yr" | "yrs" => Field::Year,
            "decade" | "decades" | "dec" | "decs" => Field::Decade,
            "century" | "centuries" | "c" | "cent" => Field::Century,
            "millennium" | "millennia" | "mil" | "mils" => Field::Millennium,
            "epoch" => Field::Epoch,
            "julian" | "j" | "jd" => Field::Julian,
            "isoyear" => Field::IsoYear,
            "dow" => Field::DayOfWeek,
            "isodow" => Field::IsoDayOfWeek,
            "doy" => Field::DayOfYear,
            "timezone" => Field::Zone,
            "timezone_h" => Field::ZoneHour,
            "timezone_m" => Field::ZoneMinute,
            _ => return None,
        })
    }

    /// The field of this name, if `takes` it for values of type `T`.
    fn parse<T: Declared>(name: &str, takes: impl Fn(Field) -> bool) -> Result<Field> {
        Field::check::<T>(name, Field::named(name), takes)
    }

    /// As [`Self::parse`], but only among the fields that are also units of time.
    pub fn parse_unit<T: Declared>(name: &str, takes: impl Fn(Field) -> bool) -> Result<Field> {
        let is_unit = |field: &Field| !(Field::Epoch..Field::Zone).contains(field);
        Field::check::<T>(name, Field::named(name).filter(is_unit), takes)
    }

    fn check<T: Declared>(name: &str, field: Option<Field>, takes: impl Fn(Field) -> bool) -> Result<Field> {
        let (state, fault) = match field {
            Some(field) if takes(field) => return Ok(field),
            Some(_) => (SqlState::FEATURE_NOT_SUPPORTED, "not supported"),
            None => (SqlState::INVALID_PARAMETER_VALUE, "not recognized"),
        };
        Err(Error::new(state, format!("unit \"{}\" {fault} for type {}", name.to_lowercase(), T::sql_type())))
    }

    fn never_repeats(self) -> bool {
        (Field::Year..=Field::IsoYear).contains(&self)
    }
}

pub(super) fn is_whole(field: &Typed, source: &Typed) -> bool {
    let has_decimals = |field| matches!(field, Field::Millisecond | Field::Second | Field::Epoch | Field::Julian);
    source.constant().is_none()
        && matches!(source.ty, SqlType::Date | SqlType::Timestamp(_) | SqlType::TimestampTz(_))
        && field.constant_text().and_then(Field::named).is_some_and(|field| !has_decimals(field))
}

pub(super) fn register(catalog: &mut Catalog) {
    macro_rules! for_sources {
        ($($name:literal -> $result:ty, $convert:expr, [$($source:ty),*];)*) => {$($(
            declare! { catalog.function:
                $name(field: &str, source: $source) [zone] <memo> -> $result {
                    let field = *memo.get(field, |name| Field::parse::<$source>(name, <$source>::has))?;
                    $convert(or_null!(source.field(field, zone)?))?
                }
            }
        )*)*};
    }
    for_sources! {
        "extract" -> Numeric, Ok::<_, Error>, [Date, Time, Timestamp, TimestampTz, Interval];
        "extract_whole" -> Decimal, whole, [Date, Timestamp, TimestampTz];
        "date_part" -> f64, float, [Time, Timestamp, TimestampTz, Interval];
    }
    declare! { catalog.function:
        "date_part"(field: &str, date: Date) [zone] <memo> -> f64 {
            let field = *memo.get(field, |name| Field::parse::<Timestamp>(name, Timestamp::has))?;
            or_null!(date.midnight()?.field(field, zone)?).to_f64()
        }
    }
}

fn float(value: Numeric) -> Result<f64> {
    Ok(value.to_f64())
}

#[inline]
fn whole(value: Numeric) -> Result<Decimal> {
    let infinite =
        || Error::unsupported("extracting the year of an infinite date in a column").with_hint("Use date_part.");
    numeric::parts(value).map(|(coefficient, _)| Decimal(coefficient)).ok_or_else(infinite)
}

trait Source: Sized {
    fn has(field: Field) -> bool;
    fn field(self, field: Field, zone: &Zone) -> Result<Option<Numeric>>;
}

fn seconds(micros: impl Into<i128>) -> Result<Option<Numeric>> {
    Numeric::new(micros.into(), 6).map(Some)
}

fn of_infinity(field: Field, is_positive: bool) -> Option<Numeric> {
    field.never_repeats().then_some(if is_positive { Numeric::Infinity } else { Numeric::NegativeInfinity })
}

impl Source for Date {
    fn has(field: Field) -> bool {
        (Field::Day..=Field::DayOfYear).contains(&field)
    }

    #[inline(always)]
    fn field(self, field: Field, _: &Zone) -> Result<Option<Numeric>> {
        let days = self.0;
        if !calendar::is_finite_date(days) {
            return Ok(of_infinity(field, days > 0));
        }
        let (year, month, day) = calendar::civil_from_days(days);
        Ok(Some(Numeric::from(match field {
            Field::Day => day.into(),
            Field::Week => iso_week(days).1,
            Field::Month => month.into(),
            Field::Quarter => month.div_ceil(3).into(),
            Field::Year => without_year_zero(year).into(),
            Field::Decade => year.div_euclid(10).into(),
            Field::Century => period_number(year, 100).into(),
            Field::Millennium => period_number(year, 1000).into(),
            Field::Epoch => i64::from(days) * (MICROS_PER_DAY / MICROS_PER_SECOND),
            Field::Julian => i64::from(days) + JULIAN_DAY_OF_EPOCH,
            Field::IsoYear => without_year_zero(iso_week(days).0).into(),
            Field::DayOfWeek => calendar::weekday(days).into(),
            Field::IsoDayOfWeek => iso_weekday(days).into(),
            _ => day_of_year(days),
        })))
    }
}

impl Source for Time {
    fn has(field: Field) -> bool {
        field <= Field::Hour || field == Field::Epoch
    }

    fn field(self, field: Field, _: &Zone) -> Result<Option<Numeric>> {
        let (hours, minutes, micros) = clock(self.0);
        match field {
            Field::Microsecond => Ok(Some(micros.into())),
            Field::Millisecond => Numeric::new(micros.into(), 3).map(Some),
            Field::Second => seconds(micros),
            Field::Minute => Ok(Some(minutes.into())),
            Field::Hour => Ok(Some(hours.into())),
            _ => seconds(self.0),
        }
    }
}

impl Source for Timestamp {
    fn has(field: Field) -> bool {
        field < Field::Zone
    }

    #[inline]
    fn field(self, field: Field, zone: &Zone) -> Result<Option<Numeric>> {
        let Some(time) = self.time() else { return Ok(of_infinity(field, self.0 > 0)) };
        match field {
            Field::Epoch => seconds(self.0),
            Field::Julian => {
                let fraction = numeric::divide(time.0.into(), MICROS_PER_DAY.into())?;
                numeric::add((i64::from(self.date().0) + JULIAN_DAY_OF_EPOCH).into(), fraction).map(Some)
            }
            _ if field <= Field::Hour => time.field(field, zone),
            _ => self.date().field(field, zone),
        }
    }
}

impl Source for TimestampTz {
    fn has(_: Field) -> bool {
        true
    }

    fn field(self, field: Field, zone: &Zone) -> Result<Option<Numeric>> {
        let offset = || i64::from(zone.offset_at(self.0));
        match field {
            _ if field == Field::Epoch || !calendar::is_finite_timestamp(self.0) => {
                Timestamp(self.0).field(field, zone)
            }
            Field::Zone => Ok(Some(offset().into())),
            Field::ZoneHour => Ok(Some((offset() / 3600).into())),
            Field::ZoneMinute => Ok(Some((offset() / 60 % 60).into())),
            _ => self.local(zone)?.field(field, zone),
        }
    }
}

impl Source for Interval {
    fn has(field: Field) -> bool {
        field <= Field::Epoch && field != Field::Week
    }

    fn field(self, field: Field, zone: &Zone) -> Result<Option<Numeric>> {
        let (years, months) = (self.months / 12, self.months % 12);
        Ok(Some(Numeric::from(i64::from(match field {
            Field::Day => self.days,
            Field::Month => months,
            Field::Quarter => months / 3 + 1,
            Field::Year => years,
            Field::Decade => years / 10,
            Field::Century => years / 100,
            Field::Millennium => years / 1000,
            // A year is 365.25 days here, which is 5.25 more than its twelve months.
            Field::Epoch => return seconds(self.span() + i128::from(years) * i128::from(MICROS_PER_DAY * 21 / 4)),
            _ => return Time(self.micros).field(field, zone),
        }))))
    }
}
