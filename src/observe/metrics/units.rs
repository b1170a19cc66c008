//! Figures as people read them.

use super::{Figures, Metric};

pub fn count(number: i64) -> String {
    format!("{}{}", if number < 0 { "-" } else { "" }, indicatif::HumanCount(number.unsigned_abs()))
}

pub fn counted(number: i64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

pub fn bytes(bytes: f64) -> String {
    let (mut size, mut unit) = (bytes, "B");
    for larger in ["KiB", "MiB", "GiB", "TiB", "PiB"] {
        if size >= 999.5 {
            (size, unit) = (size / 1024.0, larger);
        }
    }
    format!("{size:.*} {unit}", usize::from(unit != "B" && size < 99.95))
}

pub fn duration(seconds: f64) -> String {
    let whole = seconds.round() as i64;
    match seconds {
        0.0 => "0 s".to_owned(),
        ..0.00095 => "<1 ms".to_owned(),
        ..0.9995 => format!("{:.0} ms", seconds * 1e3),
        ..59.95 => format!("{seconds:.1} s"),
        ..3599.5 => format!("{}m {:02}s", whole / 60, whole % 60),
        _ => format!("{}h {:02}m", whole / 3600, whole / 60 % 60),
    }
}

/// Only all is 100%, and only nothing 0%.
pub fn percent(part: f64, whole: f64) -> String {
    match 100.0 * (part / whole) {
        _ if part <= 0.0 || whole <= 0.0 => "0%".to_owned(),
        ..0.1 => "<0.1%".to_owned(),
        share @ ..0.95 => format!("{share:.1}%"),
        share @ ..100.0 => format!("{:.0}%", share.min(99.0)),
        _ => "100%".to_owned(),
    }
}

/// `value` is in the metric's unit.
pub fn amount(metric: Metric, value: f64) -> String {
    match metric {
        Metric::WrittenBytes | Metric::LargestRecord => bytes(value),
        Metric::WriteTime => duration(value),
        _ => count(value.round() as i64),
    }
}

pub fn figure(figures: &Figures, metric: Metric) -> String {
    amount(metric, figures.value(metric))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_carries_into_the_next_unit() {
        assert_eq!([999.0, 1000.0, 102_360.0, 1_048_575.0].map(bytes), ["999 B", "1.0 KiB", "100 KiB", "1.0 MiB"]);
        assert_eq!(
            [0.0, 0.0002, 0.25, 0.9999, 59.99, 3599.9].map(duration),
            ["0 s", "<1 ms", "250 ms", "1.0 s", "1m 00s", "1h 00m"]
        );
        assert_eq!(
            [0.0, 0.5, 8.0, 9.9, 500.0, 999.0, 1000.0].map(|part| percent(part, 1000.0)),
            ["0%", "<0.1%", "0.8%", "1%", "50%", "99%", "100%"]
        );
        assert_eq!([count(-1234), counted(1, "row"), counted(0, "row")], ["-1,234", "1 row", "0 rows"]);
    }

    #[test]
    fn the_whole_is_always_100_percent() {
        for seconds in (1..1000).map(|micros| f64::from(micros) / 1e6) {
            assert_eq!(percent(seconds, seconds), "100%");
        }
    }
}
