//! The words that dates and times may hold, other than the names of zones.

use crate::calendar::{MONTH_NAMES, WEEKDAY_NAMES};

#[derive(Clone, Copy)]
pub(super) enum Keyword {
    Month(i32),
    Weekday,
    Meridiem {
        afternoon: bool,
    },
    Era {
        before_christ: bool,
    },
    Now,
    /// Days from today.
    Today(i32),
    Midnight,
    /// The `T` of ISO 8601.
    TimeFollows,
    JulianDayFollows,
    Noise,
}

impl Keyword {
    pub fn find(word: &str) -> Option<Keyword> {
        let is_name = |name: &&str| word.eq_ignore_ascii_case(name) || word.eq_ignore_ascii_case(&name[..3]);
        Some(match word {
            "t" => Keyword::TimeFollows,
            "am" | "pm" => Keyword::Meridiem { afternoon: word == "pm" },
            "ad" | "bc" => Keyword::Era { before_christ: word == "bc" },
            "now" => Keyword::Now,
            "today" => Keyword::Today(0),
            "tomorrow" => Keyword::Today(1),
            "yesterday" => Keyword::Today(-1),
            "allballs" => Keyword::Midnight,
            "j" | "jd" | "julian" => Keyword::JulianDayFollows,
            "at" | "on" => Keyword::Noise,
            "sept" => Keyword::Month(9),
            "tues" | "weds" | "thur" | "thurs" => Keyword::Weekday,
            _ if WEEKDAY_NAMES.iter().any(is_name) => Keyword::Weekday,
            _ => Keyword::Month(MONTH_NAMES.iter().position(is_name)? as i32 + 1),
        })
    }
}

pub(super) fn is_keyword(word: &str) -> bool {
    Keyword::find(word).is_some()
}
