//! Calendar arithmetic for any year, and ISO 8601 output.

use jiff::SignedDuration;
use jiff::civil::Date;

pub const NANOS_PER_SECOND: i64 = 1_000_000_000;
const SECONDS_PER_DAY: i64 = 86_400;
pub const NANOS_PER_DAY: i64 = SECONDS_PER_DAY * NANOS_PER_SECOND;

// jiff stops at the year 9999 and databases do not. The calendar repeats every 400 years, so any date
// is a whole number of cycles away from one that jiff holds.
const CYCLE_YEARS: i64 = 400;
const CYCLE_DAYS: i64 = 146_097;
const EPOCH: Date = Date::constant(1970, 1, 1);

/// Days since 1970-01-01, if the date exists. The year before 1 is 0.
pub fn days_from_date(year: i64, month: i8, day: i8) -> Option<i64> {
    let date = Date::new(year.rem_euclid(CYCLE_YEARS) as i16, month, day).ok()?;
    Some(date.duration_since(EPOCH).as_secs() / SECONDS_PER_DAY + year.div_euclid(CYCLE_YEARS) * CYCLE_DAYS)
}

pub fn date_from_days(days: i64) -> (i64, i8, i8) {
    let date = EPOCH + SignedDuration::from_secs(days.rem_euclid(CYCLE_DAYS) * SECONDS_PER_DAY);
    (i64::from(date.year()) + days.div_euclid(CYCLE_DAYS) * CYCLE_YEARS, date.month(), date.day())
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Moment {
    pub days: i64,
    /// Since midnight.
    pub nanos: i64,
}

impl Moment {
    /// `nanos` may be negative, or more than a day.
    pub fn new(days: i64, nanos: i64) -> Self {
        Self { days: days + nanos.div_euclid(NANOS_PER_DAY), nanos: nanos.rem_euclid(NANOS_PER_DAY) }
    }

    pub fn from_epoch_millis(millis: i64) -> Self {
        const MILLIS_PER_DAY: i64 = SECONDS_PER_DAY * 1000;
        Self { days: millis.div_euclid(MILLIS_PER_DAY), nanos: millis.rem_euclid(MILLIS_PER_DAY) * 1_000_000 }
    }

    pub fn write(self, fraction_digits: u8, out: &mut Vec<u8>) {
        write_date(self.days, out);
        out.push(b'T');
        write_time(self.nanos, None, fraction_digits, out);
    }
}

fn write_padded(number: i64, width: usize, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(number).as_bytes();
    out.resize(out.len() + width.saturating_sub(digits.len()), b'0');
    out.extend_from_slice(digits);
}

/// Years outside 0 to 9999 carry a sign.
pub fn write_date(days: i64, out: &mut Vec<u8>) {
    let (year, month, day) = date_from_days(days);
    match year {
        ..0 => out.push(b'-'),
        10_000.. => out.push(b'+'),
        _ => {}
    }
    write_padded(year.abs(), 4, out);
    for part in [month, day] {
        out.push(b'-');
        write_padded(part.into(), 2, out);
    }
}

fn write_clock(seconds: i64, with_seconds: bool, out: &mut Vec<u8>) {
    write_padded(seconds / 3600, 2, out);
    out.push(b':');
    write_padded(seconds / 60 % 60, 2, out);
    if with_seconds {
        out.push(b':');
        write_padded(seconds % 60, 2, out);
    }
}

/// The fraction always has the same width, so the text sorts as the time does.
pub fn write_time(nanos: i64, offset: Option<i32>, fraction_digits: u8, out: &mut Vec<u8>) {
    write_clock(nanos / NANOS_PER_SECOND, true, out);
    if fraction_digits > 0 {
        out.push(b'.');
        write_padded(nanos % NANOS_PER_SECOND / tick(fraction_digits), fraction_digits.into(), out);
    }
    if let Some(offset) = offset {
        out.push(if offset < 0 { b'-' } else { b'+' });
        write_clock(offset.abs().into(), offset % 60 != 0, out);
    }
}

/// The nanoseconds in the last of so many fraction digits.
pub fn tick(fraction_digits: u8) -> i64 {
    10_i64.pow(9 - u32::from(fraction_digits.min(9)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_survive_the_round_trip_far_beyond_four_digit_years() {
        assert_eq!(days_from_date(2000, 1, 1), Some(10_957));
        assert_eq!(days_from_date(10_100, 2, 29), None);
        for days in (-100_000_000..100_000_000).step_by(99_991) {
            let (year, month, day) = date_from_days(days);
            assert_eq!(days_from_date(year, month, day), Some(days));
        }
    }

    #[test]
    fn writes_iso_8601() {
        let mut out = Vec::new();
        Moment::new(days_from_date(-43, 3, 15).unwrap(), -1_000).write(6, &mut out);
        write_time(0, Some(-19_800), 0, &mut out);
        assert_eq!(out, b"-0043-03-14T23:59:59.99999900:00:00-05:30");
    }
}
