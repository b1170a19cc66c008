//! Reads the spellings of dates and times that have only one meaning.

use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, TimeZone};

use super::temporal::{NANOS_PER_DAY, NANOS_PER_SECOND, days_from_date};

/// The dates and timestamps that SQL can read from text, as a pattern that databases understand too.
pub const ISO_8601: &str = "^[0-9]{4}-(0[1-9]|1[0-2])-[0-3][0-9]\
    ([T ]([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]+)?(Z|[+-][0-9]{2}(:?[0-9]{2})?)?)?$";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Clock {
    /// Since midnight; a whole day for `24:00`.
    pub nanos: i64,
    /// Seconds east of UTC.
    pub offset: Option<i32>,
    /// Digits past the nanosecond, or a leap second, were lost.
    pub inexact: bool,
}

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// Days since 1970-01-01 and the time of day, which is midnight if the text has none.
pub fn parse_date_time(text: &str) -> Option<(i64, Clock)> {
    usual_date_time(text.as_bytes()).or_else(|| any_date_time(text))
}

/// `2024-01-31`, or `2024-01-31T10:00:00` with a fraction and `Z` at most: nearly all that sources send.
#[inline]
fn usual_date_time(text: &[u8]) -> Option<(i64, Clock)> {
    let pair = |tens: u8, ones: u8| (tens.is_ascii_digit() & ones.is_ascii_digit()).then(|| value_of(&[tens, ones]));
    let &[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2, ref time @ ..] = text else { return None };
    let days = days_from_date(pair(y1, y2)? * 100 + pair(y3, y4)?, pair(m1, m2)? as i8, pair(d1, d2)? as i8)?;
    let &[b'T', h1, h2, b':', m1, m2, b':', s1, s2, ref rest @ ..] = time else {
        return time.is_empty().then_some((days, Clock::default()));
    };
    let (hour, minute, second) = (pair(h1, h2)?, pair(m1, m2)?, pair(s1, s2)?);
    let (rest, offset) = rest.strip_suffix(b"Z").map_or((rest, None), |rest| (rest, Some(0)));
    let fraction = match rest {
        [] => 0,
        [b'.', digits @ ..] if (1..=9).contains(&digits.len()) && digits.iter().all(u8::is_ascii_digit) => {
            value_of(digits) * 10_i64.pow(9 - digits.len() as u32)
        }
        _ => return None,
    };
    let nanos = (hour * 3600 + minute * 60 + second) * NANOS_PER_SECOND + fraction;
    (hour < 24 && minute < 60 && second < 60).then_some((days, Clock { nanos, offset, inexact: false }))
}

fn any_date_time(text: &str) -> Option<(i64, Clock)> {
    let mut text = Scanner(text.trim_ascii().as_bytes());
    let (mut year, month, day) = text.date()?;
    // The era may follow the date or the time.
    let mut before_christ = text.era();
    let mut clock = Clock::default();
    if !text.0.is_empty() {
        text.eat(b",");
        text.eat(b"Tt ")?;
        text.spaces();
        clock = text.clock()?;
        before_christ |= text.era();
        if clock.offset.is_none() && !text.0.is_empty() {
            clock.offset = Some(text.named_zone_offset((year, month, day), clock.nanos)?);
        }
    }
    if before_christ {
        year = (year > 0).then_some(1 - year)?;
    }
    text.0.is_empty().then_some((days_from_date(year, month, day)?, clock))
}

pub fn parse_time(text: &str) -> Option<Clock> {
    let mut text = Scanner(text.trim_ascii().as_bytes());
    let clock = text.clock()?;
    (text.0.is_empty() && clock.nanos < NANOS_PER_DAY).then_some(clock)
}

#[derive(Clone, Copy)]
struct Scanner<'a>(&'a [u8]);

fn value_of(digits: &[u8]) -> i64 {
    digits.iter().fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0'))
}

impl<'a> Scanner<'a> {
    fn take_while(&mut self, wanted: impl Fn(&u8) -> bool) -> &'a [u8] {
        let (taken, rest) = self.0.split_at(self.0.iter().take_while(|byte| wanted(byte)).count());
        self.0 = rest;
        taken
    }

    fn eat(&mut self, any_of: &[u8]) -> Option<u8> {
        let (first, rest) = self.0.split_first().filter(|(first, _)| any_of.contains(first))?;
        self.0 = rest;
        Some(*first)
    }

    fn spaces(&mut self) {
        self.take_while(|&byte| byte == b' ');
    }

    fn number(&mut self, fewest: usize, most: usize) -> Option<i64> {
        let digits = self.take_while(u8::is_ascii_digit);
        (fewest..=most).contains(&digits.len()).then(|| value_of(digits))
    }

    /// Takes the next word if it is one of `words` or the first three letters of one, and says which.
    fn word(&mut self, words: &[&str]) -> Option<usize> {
        let mut ahead = *self;
        ahead.spaces();
        let found = ahead.take_while(|&byte| byte.is_ascii_alphabetic());
        let index = words.iter().position(|word| {
            let word = word.as_bytes();
            found.eq_ignore_ascii_case(word) || word.get(..3).is_some_and(|short| found.eq_ignore_ascii_case(short))
        })?;
        *self = ahead;
        Some(index)
    }

    fn month_name(&mut self) -> Option<i64> {
        self.word(&MONTHS).map(|index| index as i64 + 1)
    }

    fn era(&mut self) -> bool {
        self.0.starts_with(b" ") && matches!(self.word(&["bc", "bce", "ad", "ce"]), Some(0 | 1))
    }

    fn date(&mut self) -> Option<(i64, i8, i8)> {
        let start = *self;
        let (year, month, day) = self.year_first_date().or_else(|| {
            *self = start;
            self.year_last_date()
        })?;
        Some((year, month as i8, day as i8))
    }

    fn year_first_date(&mut self) -> Option<(i64, i64, i64)> {
        let sign = self.eat(b"+-");
        let digits = self.take_while(u8::is_ascii_digit);
        if digits.len() == 8 && sign.is_none() && !self.0.starts_with(b"-") {
            return Some((value_of(&digits[..4]), value_of(&digits[4..6]), value_of(&digits[6..])));
        }
        let year = (4..=12).contains(&digits.len()).then(|| value_of(digits))?;
        let separator = self.eat(b"-/. ")?;
        let month = self.number(1, 2).or_else(|| self.month_name())?;
        self.eat(&[separator])?;
        Some((if sign == Some(b'-') { -year } else { year }, month, self.number(1, 2)?))
    }

    /// Only with the month's name: `01/02/2024` has two meanings.
    fn year_last_date(&mut self) -> Option<(i64, i64, i64)> {
        if self.word(&WEEKDAYS).is_some() {
            self.eat(b",");
            self.spaces();
        }
        let (month, day) = if let Some(month) = self.month_name() {
            self.spaces();
            (month, self.number(1, 2)?)
        } else {
            let day = self.number(1, 2)?;
            self.eat(b"-/ ")?;
            (self.month_name()?, day)
        };
        self.eat(b",");
        self.eat(b"-/ ")?;
        Some((self.number(4, 4)?, month, day))
    }

    fn clock(&mut self) -> Option<Clock> {
        let digits = self.take_while(u8::is_ascii_digit);
        let (mut hour, minute, second) = match digits.len() {
            6 => (value_of(&digits[..2]), value_of(&digits[2..4]), Some(value_of(&digits[4..]))),
            1 | 2 => {
                self.eat(b":")?;
                let minute = self.number(2, 2)?;
                (value_of(digits), minute, if self.eat(b":").is_some() { Some(self.number(2, 2)?) } else { None })
            }
            _ => return None,
        };
        let (mut fraction, mut inexact) = (0, false);
        if second.is_some() && self.eat(b".,").is_some() {
            let digits @ [_, ..] = self.take_while(u8::is_ascii_digit) else { return None };
            let (kept, lost) = digits.split_at(digits.len().min(9));
            fraction = value_of(kept) * 10_i64.pow(9 - kept.len() as u32);
            inexact = lost.iter().any(|&digit| digit != b'0');
        }
        if self.0.len() > 1
            && let Some(half) = self.word(&["am", "pm"])
        {
            hour = (1..=12).contains(&hour).then_some(hour % 12 + 12 * half as i64)?;
        }
        let mut second = second.unwrap_or(0);
        if second == 60 {
            (second, fraction, inexact) = (59, NANOS_PER_SECOND - 1, true);
        }
        let nanos = (hour * 3600 + minute * 60 + second) * NANOS_PER_SECOND + fraction;
        (minute < 60 && second < 60 && nanos <= NANOS_PER_DAY).then_some(())?;
        Some(Clock { nanos, offset: self.offset()?, inexact })
    }

    /// The outer `None` is a malformed offset, the inner one an absent offset.
    fn offset(&mut self) -> Option<Option<i32>> {
        let mut offset = self.word(&["z", "utc", "gmt"]).map(|_| 0);
        let mut ahead = *self;
        ahead.spaces();
        if let Some(sign) = ahead.eat(b"+-") {
            let digits = ahead.take_while(u8::is_ascii_digit);
            let mut part = || if ahead.eat(b":").is_some() { ahead.number(2, 2) } else { Some(0) };
            let (hours, minutes, seconds) = match digits.len() {
                1 | 2 => (value_of(digits), part()?, part()?),
                4 => (value_of(&digits[..2]), value_of(&digits[2..]), 0),
                _ => return None,
            };
            let size =
                (hours <= 18 && minutes < 60 && seconds < 60).then_some(hours * 3600 + minutes * 60 + seconds)?;
            offset = Some(if sign == b'-' { -size } else { size } as i32);
            *self = ahead;
        }
        // Java adds the zone's name, as in `+01:00[Europe/Paris]`; the offset already says all.
        if offset.is_some() && self.0.starts_with(b"[") && self.0.ends_with(b"]") {
            self.0 = &[];
        }
        Some(offset)
    }

    /// For `Europe/Paris`. Abbreviations such as `CST` have several meanings, as has the hour when clocks go back.
    fn named_zone_offset(&mut self, (year, month, day): (i64, i8, i8), nanos: i64) -> Option<i32> {
        let name = str::from_utf8(std::mem::take(&mut self.0)).ok()?.trim_matches([' ', '[', ']']);
        let zone = TimeZone::get(name).ok().filter(|_| name.contains('/'))?;
        let midnight = DateTime::new(year.try_into().ok()?, month, day, 0, 0, 0, 0).ok()?;
        let local = midnight.checked_add(jiff::SignedDuration::from_nanos(nanos)).ok()?;
        match zone.to_ambiguous_timestamp(local).offset() {
            AmbiguousOffset::Unambiguous { offset } => Some(offset.seconds()),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::{Index, select};

    use super::*;
    use crate::model::value::temporal::{write_date, write_time};

    fn read(text: &str) -> Option<String> {
        let (days, clock) = parse_date_time(text)?;
        let mut out = Vec::new();
        write_date(days, &mut out);
        out.push(b' ');
        write_time(clock.nanos, clock.offset, 1, &mut out);
        String::from_utf8(out).ok()
    }

    #[test]
    fn reads_forms_with_one_meaning() {
        for text in [
            "2024-01-31",
            "2024/1/31",
            "20240131",
            "2024.Jan.31",
            "31 January 2024",
            "Jan 31, 2024",
            "2024-01-31 12:00 AM",
        ] {
            assert_eq!(read(text).as_deref(), Some("2024-01-31 00:00:00.0"), "{text}");
        }
        for (text, expected) in [
            ("2024-01-31t10:00:00.5z", "2024-01-31 10:00:00.5+00:00"),
            ("2024-01-31 10:00 +0530", "2024-01-31 10:00:00.0+05:30"),
            ("Wed, 31 Jan 2024 10:00:00 GMT", "2024-01-31 10:00:00.0+00:00"),
            ("2024-07-01T10:00+02:00[Europe/Paris]", "2024-07-01 10:00:00.0+02:00"),
            ("2024-07-01 10:00 America/New_York", "2024-07-01 10:00:00.0-04:00"),
            ("0044-03-15T00:00:00-08 BC", "-0043-03-15 00:00:00.0-08:00"),
            ("+10000-01-01T00:00:00", "+10000-01-01 00:00:00.0"),
        ] {
            assert_eq!(read(text).as_deref(), Some(expected));
        }
    }

    proptest! {
        #![proptest_config(crate::property::seeded(2_000))]

        #[test]
        fn the_short_way_agrees_with_the_long(
            length in 10..=30_usize,
            is_zoned: bool,
            changed: Index,
            byte in select(&b"01234569-:.TZ "[..]),
        ) {
            let mut text = b"2024-02-29T23:59:59.1234567891"[..length].to_vec();
            text.extend(is_zoned.then_some(b'Z'));
            *changed.get_mut(&mut text) = byte;
            let short = usual_date_time(&text);
            prop_assume!(short.is_some());
            prop_assert_eq!(short, any_date_time(str::from_utf8(&text).unwrap()));
        }
    }

    #[test]
    fn refuses_ambiguous_and_impossible_forms() {
        for text in [
            "01/02/2024",
            "24-01-02",
            "2023-02-29",
            "0000-00-00",
            "2024-01-31T25:00",
            "2024-01-31 10:00 CST",
            "2024-11-03 01:30 America/New_York",
            "1700000000",
            "",
        ] {
            assert_eq!(read(text), None, "{text}");
        }
        assert_eq!(parse_time("24:00:00"), None);
    }
}
