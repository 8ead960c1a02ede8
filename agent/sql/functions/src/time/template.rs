//! The templates of `to_char`, `to_date` and `to_timestamp`.

use gridiron_shared::Result;

use crate::kernels::check_size;
use crate::text::quoted_in_template;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Pattern {
    Hour24,
    Hour12,
    Minute,
    Second,
    /// This many decimals of the second.
    Fraction(u32),
    SecondOfDay,
    Meridiem {
        has_dots: bool,
    },
    Era {
        has_dots: bool,
    },
    /// This many last digits of the year, or with 4 all of them.
    Year(u32),
    YearWithComma,
    IsoYear(u32),
    Century,
    Quarter,
    MonthName {
        is_short: bool,
    },
    RomanMonth,
    Month,
    WeekOfYear,
    IsoWeek,
    WeekOfMonth,
    DayName {
        is_short: bool,
    },
    DayOfYear,
    IsoDayOfYear,
    Day,
    DayOfWeek,
    IsoDayOfWeek,
    Julian,
    ZoneName,
    ZoneHour,
    ZoneMinute,
    Offset,
}

/// Longer spellings come before those that they start with.
const SPELLINGS: &[(&str, Pattern)] = &[
    ("HH24", Pattern::Hour24),
    ("HH12", Pattern::Hour12),
    ("HH", Pattern::Hour12),
    ("MI", Pattern::Minute),
    ("SSSSS", Pattern::SecondOfDay),
    ("SSSS", Pattern::SecondOfDay),
    ("SS", Pattern::Second),
    ("MS", Pattern::Fraction(3)),
    ("US", Pattern::Fraction(6)),
    ("FF1", Pattern::Fraction(1)),
    ("FF2", Pattern::Fraction(2)),
    ("FF3", Pattern::Fraction(3)),
    ("FF4", Pattern::Fraction(4)),
    ("FF5", Pattern::Fraction(5)),
    ("FF6", Pattern::Fraction(6)),
    ("AM", Pattern::Meridiem { has_dots: false }),
    ("PM", Pattern::Meridiem { has_dots: false }),
    ("A.M.", Pattern::Meridiem { has_dots: true }),
    ("P.M.", Pattern::Meridiem { has_dots: true }),
    ("AD", Pattern::Era { has_dots: false }),
    ("BC", Pattern::Era { has_dots: false }),
    ("A.D.", Pattern::Era { has_dots: true }),
    ("B.C.", Pattern::Era { has_dots: true }),
    ("Y,YYY", Pattern::YearWithComma),
    ("YYYY", Pattern::Year(4)),
    ("YYY", Pattern::Year(3)),
    ("YY", Pattern::Year(2)),
    ("Y", Pattern::Year(1)),
    ("IYYY", Pattern::IsoYear(4)),
    ("IYY", Pattern::IsoYear(3)),
    ("IY", Pattern::IsoYear(2)),
    ("IDDD", Pattern::IsoDayOfYear),
    ("ID", Pattern::IsoDayOfWeek),
    ("IW", Pattern::IsoWeek),
    ("I", Pattern::IsoYear(1)),
    ("CC", Pattern::Century),
    ("Q", Pattern::Quarter),
    ("MONTH", Pattern::MonthName { is_short: false }),
    ("MON", Pattern::MonthName { is_short: true }),
    ("RM", Pattern::RomanMonth),
    ("MM", Pattern::Month),
    ("WW", Pattern::WeekOfYear),
    ("W", Pattern::WeekOfMonth),
    ("DAY", Pattern::DayName { is_short: false }),
    ("DY", Pattern::DayName { is_short: true }),
    ("DDD", Pattern::DayOfYear),
    ("DD", Pattern::Day),
    ("D", Pattern::DayOfWeek),
    ("J", Pattern::Julian),
    ("TZH", Pattern::ZoneHour),
    ("TZM", Pattern::ZoneMinute),
    ("TZ", Pattern::ZoneName),
    ("OF", Pattern::Offset),
];

pub(super) const ROMAN_MONTHS: [&str; 12] = ["I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X", "XI", "XII"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LetterCase {
    Upper,
    Lower,
    Capitalized,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Element {
    pub pattern: Pattern,
    pub spelling: &'static str,
    pub case: LetterCase,
    /// `FM`: no padding.
    pub is_compact: bool,
    /// `TH` or `th`, and whether it is the first.
    pub ordinal: Option<bool>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Token {
    Element(Element),
    /// Spaces and punctuation, which need not match exactly when text is read.
    Separator(char),
    Literal(char),
    /// `FX`: the rest is read exactly.
    Exact,
}

pub(super) fn parse(template: &str) -> Result<Vec<Token>> {
    check_size(template.len().saturating_mul(size_of::<Token>()))?;
    let mut tokens = Vec::new();
    let mut rest = template;
    while !rest.is_empty() {
        let is_compact = take(&mut rest, "FM").is_some();
        let is_translated = !is_compact && take(&mut rest, "TM").is_some();
        if take(&mut rest, "FX").is_some() {
            tokens.push(Token::Exact);
        } else if let Some(mut element) = take_element(&mut rest) {
            let is_name = matches!(element.pattern, Pattern::MonthName { .. } | Pattern::DayName { .. });
            element.is_compact = is_compact || is_translated && is_name;
            tokens.push(Token::Element(element));
        } else if rest.starts_with('"') {
            let (quoted, after) = quoted_in_template(rest);
            tokens.extend(quoted.chars().map(Token::Literal));
            rest = after;
        } else {
            let mut characters = if rest.starts_with("\\\"") { rest[1..].chars() } else { rest.chars() };
            let is_separator = |next: char| next.is_ascii_punctuation() || next.is_ascii_whitespace();
            tokens.extend(
                characters
                    .next()
                    .map(|next| if is_separator(next) { Token::Separator(next) } else { Token::Literal(next) }),
            );
            rest = characters.as_str();
        }
    }
    Ok(tokens)
}

/// Takes a word that is all in upper case or all in lower case.
fn take(rest: &mut &str, word: &str) -> Option<LetterCase> {
    take_cased(rest, word, false)
}

fn take_cased(rest: &mut &str, word: &str, may_be_capitalized: bool) -> Option<LetterCase> {
    let (written, after) =
        rest.split_at_checked(word.len()).filter(|(written, _)| written.eq_ignore_ascii_case(word))?;
    let is_lower = |letters: &str| !letters.bytes().any(|letter| letter.is_ascii_uppercase());
    let case = match written {
        _ if written == word => LetterCase::Upper,
        _ if is_lower(written) => LetterCase::Lower,
        _ if may_be_capitalized && is_lower(&written[1..]) => LetterCase::Capitalized,
        _ => return None,
    };
    *rest = after;
    Some(case)
}

fn take_element(rest: &mut &str) -> Option<Element> {
    SPELLINGS.iter().find_map(|&(spelling, pattern)| {
        let case = take_cased(rest, spelling, matches!(pattern, Pattern::MonthName { .. } | Pattern::DayName { .. }))?;
        let ordinal = take(rest, "TH").map(|case| case == LetterCase::Upper);
        Some(Element { pattern, spelling, case, is_compact: false, ordinal })
    })
}
