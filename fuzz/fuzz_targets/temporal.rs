//! Dates and times: what is read can be written and read again, and agrees with jiff where both accept it.
#![no_main]

use destination_sql::fuzzing::value::temporal::{Moment, NANOS_PER_DAY, NANOS_PER_SECOND, write_time};
use destination_sql::fuzzing::value::temporal_text::{parse_date_time, parse_time};
use destination_sql_fuzz::written;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Some(clock) = parse_time(text) {
        let again = parse_time(&written(|out| write_time(clock.nanos, clock.offset, 9, out))).expect("our own form");
        assert_eq!((again.nanos, again.offset), (clock.nanos, clock.offset));
    }
    let Some((days, clock)) = parse_date_time(text) else { return };
    assert!((0..=NANOS_PER_DAY).contains(&clock.nanos));
    if clock.nanos < NANOS_PER_DAY {
        let printed = written(|out| Moment::new(days, clock.nanos).write(9, out));
        let (days_again, again) = parse_date_time(&printed).expect("our own form");
        assert_eq!((days_again, again.nanos), (days, clock.nanos));
    }
    if let (Ok(expected), Some(offset), false) = (text.parse::<jiff::Timestamp>(), clock.offset, clock.inexact) {
        let since_midnight = clock.nanos - i64::from(offset) * NANOS_PER_SECOND;
        assert_eq!(i128::from(days) * i128::from(NANOS_PER_DAY) + i128::from(since_midnight), expected.as_nanosecond());
    }
});
