//! Decimal numbers of any size, never held in a float.

use std::io::Write;

use serde::Serialize;

/// `digits` × 10^`exponent`. The digits are ASCII with no leading zero, so zero has none.
/// Trailing zeros are kept: 1.50 stays 1.50 in a column that remembers scale.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Decimal<'a> {
    pub negative: bool,
    pub digits: &'a [u8],
    pub exponent: i64,
}

/// Far beyond any column, and far from overflowing the sums made with it.
const EXPONENT_CAP: i64 = 1 << 40;

fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] => (false, rest),
        _ => (false, text),
    }
}

fn split_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count())
}

impl<'a> Decimal<'a> {
    /// Reads a JSON number, or the looser `+1`, `007`, `.5` and `5.`.
    pub fn parse(text: &str, digits: &'a mut Vec<u8>) -> Option<Self> {
        let (negative, rest) = split_sign(text.as_bytes());
        let (whole, rest) = split_digits(rest);
        let (fraction, rest) = rest.strip_prefix(b".").map_or((&[][..], rest), split_digits);
        if whole.is_empty() && fraction.is_empty() {
            return None;
        }
        let power = match rest {
            [] => 0,
            [b'e' | b'E', rest @ ..] => {
                let (negative, rest) = split_sign(rest);
                let (power @ [_, ..], []) = split_digits(rest) else { return None };
                let power = power.iter().fold(0, |sum, digit| (sum * 10 + i64::from(digit - b'0')).min(EXPONENT_CAP));
                if negative { -power } else { power }
            }
            _ => return None,
        };
        digits.clear();
        digits.extend_from_slice(whole);
        digits.extend_from_slice(fraction);
        let digits = &digits[digits.iter().take_while(|&&digit| digit == b'0').count()..];
        let exponent = power - fraction.len() as i64;
        let is_zero = digits.is_empty();
        Some(Self {
            negative: negative && !is_zero,
            digits,
            exponent: if is_zero { exponent.min(0) } else { exponent },
        })
    }

    /// The same value without trailing zeros: equal numbers have equal normal forms.
    pub fn normalized(self) -> Self {
        let zeros = self.digits.iter().rev().take_while(|&&digit| digit == b'0').count();
        let digits = &self.digits[..self.digits.len() - zeros];
        Self { digits, exponent: if digits.is_empty() { 0 } else { self.exponent + zeros as i64 }, ..self }
    }

    /// Whether a float prints as this number. Of two forms as short, databases print the even one, as JSON writers do
    /// and `Display` does not.
    pub fn is_shortest_form_of(self, float: impl Serialize) -> bool {
        let printed = serde_json::to_string(&float).unwrap_or_default();
        Decimal::parse(&printed, &mut Vec::new()).is_some_and(|printed| printed.normalized() == self.normalized())
    }

    /// Digits before the point; negative for the zeros that follow it, as in 0.001.
    pub fn magnitude(self) -> i64 {
        self.digits.len() as i64 + self.exponent
    }

    pub fn is_integer(self) -> bool {
        self.normalized().exponent >= 0
    }

    pub fn to_i64(self) -> Option<i64> {
        let normal = self.normalized();
        if normal.exponent < 0 || normal.magnitude() > 19 {
            return None;
        }
        let digits = normal.digits.iter().fold(0, |sum, digit| sum * 10 + i128::from(digit - b'0'));
        let size = digits * 10_i128.pow(normal.exponent as u32);
        i64::try_from(if normal.negative { -size } else { size }).ok()
    }

    /// Rounds half away from zero to at most `scale` digits after the point. `digits` holds the result.
    pub fn round(self, scale: i64, digits: &'a mut Vec<u8>) -> Self {
        let excess = -self.exponent - scale;
        if excess <= 0 {
            return self;
        }
        let kept = usize::try_from(self.digits.len() as i64 - excess).ok();
        digits.clear();
        digits.extend_from_slice(&self.digits[..kept.unwrap_or(0)]);
        if kept.is_some_and(|kept| self.digits[kept] >= b'5') {
            let nines = digits.iter().rev().take_while(|&&digit| digit == b'9').count();
            let carry_at = digits.len() - nines;
            digits[carry_at..].fill(b'0');
            match carry_at {
                0 => digits.insert(0, b'1'),
                _ => digits[carry_at - 1] += 1,
            }
        }
        Self { negative: self.negative && !digits.is_empty(), digits, exponent: -scale }
    }

    /// Writes a JSON number, with an exponent only where plain digits would be very long.
    pub fn write(self, out: &mut Vec<u8>) {
        const MOST_PADDING: i64 = 80;
        let pad = |out: &mut Vec<u8>, zeros: i64| out.resize(out.len() + zeros as usize, b'0');
        if self.digits.is_empty() {
            return out.push(b'0');
        }
        if self.negative {
            out.push(b'-');
        }
        let magnitude = self.magnitude();
        if self.exponent > MOST_PADDING || magnitude < -MOST_PADDING {
            out.extend_from_slice(self.digits);
            let _ = write!(out, "e{}", self.exponent);
        } else if self.exponent >= 0 {
            out.extend_from_slice(self.digits);
            pad(out, self.exponent);
        } else if magnitude > 0 {
            let (whole, fraction) = self.digits.split_at(magnitude as usize);
            out.extend_from_slice(whole);
            out.push(b'.');
            out.extend_from_slice(fraction);
        } else {
            out.extend_from_slice(b"0.");
            pad(out, -magnitude);
            out.extend_from_slice(self.digits);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(number: Decimal) -> String {
        let mut out = Vec::new();
        number.write(&mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn reads_every_spelling_of_a_number() {
        let cases = [
            ("+007.50", "7.50"),
            (".5", "0.5"),
            ("5.", "5"),
            ("-1E3", "-1000"),
            ("-0.0", "0"),
            ("12e-5", "0.00012"),
            ("1e400", "1e400"),
        ];
        for (input, expected) in cases {
            assert_eq!(text(Decimal::parse(input, &mut Vec::new()).unwrap()), expected);
        }
        for input in ["", "-", ".", "1e", "1e+", "1,5", "NaN", "0x10", "1.2.3", "1e2x"] {
            assert_eq!(Decimal::parse(input, &mut Vec::new()), None, "{input}");
        }
    }

    #[test]
    fn converts_only_whole_numbers_within_64_bits() {
        let to_i64 = |input| Decimal::parse(input, &mut Vec::new()).unwrap().to_i64();
        assert_eq!(to_i64("-9223372036854775808.00"), Some(i64::MIN));
        assert_eq!(to_i64("0e99999999999999999999"), Some(0));
        for input in ["9223372036854775808", "1.5", "1e99999999999999999999"] {
            assert_eq!(to_i64(input), None);
        }
    }

    #[test]
    fn rounds_half_away_from_zero() {
        let cases = [
            ("9.995", 2, "10.00"),
            ("-1.244", 2, "-1.24"),
            ("0.005", 2, "0.01"),
            ("-0.0005", 2, "0"),
            ("150", -2, "200"),
            ("1.5", 3, "1.5"),
        ];
        for (input, scale, expected) in cases {
            assert_eq!(text(Decimal::parse(input, &mut Vec::new()).unwrap().round(scale, &mut Vec::new())), expected);
        }
    }
}
