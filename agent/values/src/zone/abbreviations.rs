//! The common abbreviations of time zones, each with the meaning that PostgreSQL gives it by default.

use chrono_tz::Tz;

use super::{Rules, Zone};

/// What an abbreviation stands for.
#[derive(Clone, Copy)]
pub(crate) enum Abbreviation {
    Offset(i32),
    /// One whose offset has changed over the years, and follows this zone's.
    Follows(Tz),
}

impl Abbreviation {
    pub fn find(name: &str) -> Option<Abbreviation> {
        let mut buffer = [0; 6];
        let lowercase = buffer.get_mut(..name.len())?;
        lowercase.copy_from_slice(name.as_bytes());
        lowercase.make_ascii_lowercase();
        let minutes = match &*lowercase {
            b"hst" => -600,
            b"akst" => -540,
            b"akdt" | b"pst" => -480,
            b"mst" | b"pdt" => -420,
            b"cst" | b"mdt" => -360,
            b"cdt" | b"cot" | b"est" | b"pet" => -300,
            b"ast" | b"bot" | b"edt" => -240,
            b"nst" => -210,
            b"adt" | b"brt" | b"clst" | b"uyt" => -180,
            b"ndt" => -150,
            b"brst" => -120,
            b"gmt" | b"uct" | b"ut" | b"utc" | b"wet" | b"z" | b"zulu" => 0,
            b"bst" | b"cet" | b"met" | b"mez" | b"wat" => 60,
            b"cest" | b"cetdst" | b"eet" | b"ist" | b"mest" | b"mesz" | b"sast" => 120,
            b"eat" | b"eest" | b"fet" | b"idt" => 180,
            b"irt" => 210,
            b"msd" => 240,
            b"aft" => 270,
            b"pkt" | b"uzt" => 300,
            b"npt" => 345,
            b"bdt" => 360,
            b"mmt" => 390,
            b"ict" => 420,
            b"awst" | b"hkt" | b"myt" | b"pht" => 480,
            b"jst" | b"kst" => 540,
            b"acst" => 570,
            b"aest" => 600,
            b"acdt" => 630,
            b"aedt" => 660,
            b"nzst" => 720,
            b"nzdt" => 780,
            b"msk" => return Some(Abbreviation::Follows(Tz::Europe__Moscow)),
            b"sgt" => return Some(Abbreviation::Follows(Tz::Asia__Singapore)),
            b"vet" => return Some(Abbreviation::Follows(Tz::America__Caracas)),
            _ => return None,
        };
        Some(Abbreviation::Offset(minutes * 60))
    }

    pub fn zone(self) -> Zone {
        match self {
            Abbreviation::Offset(0) => Zone::default(),
            Abbreviation::Offset(offset) => Zone::fixed("UTC", offset),
            Abbreviation::Follows(zone) => Zone(Rules::Named(zone)),
        }
    }
}
