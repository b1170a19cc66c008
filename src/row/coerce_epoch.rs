//! Numbers that count time since 1970.

use super::coerce::{Fitted, Scratch, coerce, nulled};
use super::coerce_time;
use super::meta::Loss;
use crate::model::column::SqlType;
use crate::model::field_type::EpochUnit;
use crate::model::types::Limits;
use crate::model::value::decimal::Decimal;
use crate::model::value::temporal::{Moment, NANOS_PER_SECOND};

const NANOS_PER_DAY: i128 = 86_400 * NANOS_PER_SECOND as i128;
/// Of nanoseconds: beyond the range of any database's own type, and well within that of `Moment`.
const MOST_DIGITS: i64 = 24;

/// A value that is no number, quoted or not, is read as in any column of this type.
#[inline(never)]
pub fn moment<'a>(
    value: &'a str,
    unit: EpochUnit,
    sql_type: &SqlType,
    limits: &Limits,
    scratch: &'a mut Scratch,
) -> Fitted<'a> {
    let Some(number) = Decimal::parse(value.trim_matches('"').trim_ascii(), &mut scratch.digits) else {
        return coerce(value, sql_type, limits, false, scratch);
    };
    let Some((nanos, is_cut)) = nanos(number, unit) else { return nulled(Loss::TooLarge) };
    let mut text = Vec::new();
    Moment::new(nanos.div_euclid(NANOS_PER_DAY) as i64, nanos.rem_euclid(NANOS_PER_DAY) as i64).write(9, &mut text);
    let (cell, loss) = coerce_time::moment(&String::from_utf8_lossy(&text), sql_type, limits);
    (cell, loss.or(is_cut.then_some(Loss::Cut)))
}

/// Also says whether a part of a nanosecond was left.
fn nanos(number: Decimal, unit: EpochUnit) -> Option<(i128, bool)> {
    let shift = match unit {
        EpochUnit::Seconds => 9,
        EpochUnit::Milliseconds => 6,
        EpochUnit::Microseconds => 3,
        EpochUnit::Nanoseconds => 0,
    };
    let length = if number.digits.is_empty() { 0 } else { number.magnitude().saturating_add(shift).max(0) };
    if length > MOST_DIGITS {
        return None;
    }
    let digits = || number.digits.iter().map(|digit| i128::from(digit - b'0'));
    let nanos = digits().chain(std::iter::repeat(0)).take(length as usize).fold(0, |sum, digit| sum * 10 + digit);
    Some((if number.negative { -nanos } else { nanos }, digits().skip(length as usize).any(|digit| digit != 0)))
}
