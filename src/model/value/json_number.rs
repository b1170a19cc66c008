//! Whether a database's JSON type keeps a number. A float keeps one that is its shortest decimal form.

use super::decimal::Decimal;

/// A number of at most this many characters, with no exponent, survives everywhere.
pub const SAFE_LENGTH: usize = f64::DIGITS as usize;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JsonNumbers {
    Exact,
    /// Decimals of up to so many digits, written with no exponent. Any other becomes the nearest float.
    Decimals(usize),
    /// Integers, as long as the type accepts them. Any other becomes the nearest float.
    Integers,
    /// 64-bit integers. Any other becomes the float that RapidJSON's fast parser finds, which may not be the nearest.
    RapidJson,
}

impl JsonNumbers {
    /// `number` is valid JSON.
    pub fn keeps(self, number: &str) -> bool {
        let has_exponent = || number.contains(['e', 'E']);
        let digits = || number.bytes().filter(u8::is_ascii_digit).count();
        let stored = match self {
            Self::Exact => return true,
            _ if number.len() <= SAFE_LENGTH && !has_exponent() => return true,
            Self::Decimals(most) if !has_exponent() && digits() <= most => return true,
            Self::Integers if !has_exponent() && !number.contains('.') => return true,
            Self::RapidJson if number.parse::<i64>().is_ok() || number.parse::<u64>().is_ok() => return true,
            Self::RapidJson => read_as_rapidjson(number),
            Self::Decimals(_) | Self::Integers => number.parse().ok(),
        };
        Decimal::parse(number, &mut Vec::new())
            .zip(stored)
            .is_some_and(|(sent, stored)| sent.is_shortest_form_of(stored))
    }
}

/// The digits are summed, in a float once they are many, and scaled by a power of ten. Each step may round.
fn read_as_rapidjson(number: &str) -> Option<f64> {
    let is_negative = number.starts_with('-');
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = |text| str::bytes(text).filter(u8::is_ascii_digit).map(|digit| digit - b'0').peekable();
    let (mut whole, mut fraction) = (digits(whole), digits(fraction));
    let mut exponent = i64::from(exponent.parse::<i32>().ok()?);

    let largest = if is_negative { 1 << 63 } else { u128::from(u64::MAX) };
    let (mut integer, mut significant) = (u128::from(whole.next()?), 0);
    while let Some(digit) = whole.next_if(|&digit| integer * 10 + u128::from(digit) <= largest) {
        integer = integer * 10 + u128::from(digit);
        significant += 1;
    }
    while let Some(digit) = fraction.next_if(|_| whole.peek().is_none() && integer < 1 << f64::MANTISSA_DIGITS) {
        integer = integer * 10 + u128::from(digit);
        significant += usize::from(integer != 0);
        exponent -= 1;
    }
    let mut sum = whole.fold(integer as f64, |sum, digit| sum * 10.0 + f64::from(digit));
    for digit in fraction.take(17_usize.saturating_sub(significant)) {
        sum = sum * 10.0 + f64::from(digit);
        exponent -= 1;
    }

    let power = |exponent: i64| format!("1e{exponent}").parse::<f64>().ok();
    let size = match exponent {
        0.. => sum * power(exponent)?,
        -308..0 => sum / power(-exponent)?,
        _ => sum / power(308)? / power(-exponent - 308)?,
    };
    Some(if is_negative { -size } else { size })
}

#[cfg(test)]
mod tests {
    use super::JsonNumbers::*;

    #[test]
    fn each_type_keeps_its_own_numbers() {
        for (number, kept) in [
            ("0.1", [true, true, true]),
            ("1.50e3", [true, true, true]),
            ("18446744073709551615", [true, true, true]),
            ("18446744073709551617", [true, true, false]),
            ("0.1234567890123456789", [true, false, false]),
            ("1234567890123456789e-19", [false, false, false]),
            ("51.032645289143964", [true, true, false]),
            ("1e-400", [false, false, false]),
            ("1e99999999999999999999", [false, false, false]),
        ] {
            assert_eq!([Decimals(38), Integers, RapidJson].map(|numbers| numbers.keeps(number)), kept, "{number}");
        }
    }
}
