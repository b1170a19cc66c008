//! Decimals, against the standard library's parsers.
#![no_main]

use destination_sql::fuzzing::value::decimal::Decimal;
use destination_sql_fuzz::written;

libfuzzer_sys::fuzz_target!(|input: (i8, &str)| {
    let (scale, text) = (i64::from(input.0), input.1);
    let (mut digits, mut digits_again, mut rounded_digits) = (Vec::new(), Vec::new(), Vec::new());
    let float = text.parse::<f64>().ok().filter(|_| text.contains(|character: char| character.is_ascii_digit()));
    let number = Decimal::parse(text, &mut digits);
    assert_eq!(number.is_some(), float.is_some());
    let (Some(number), Some(float)) = (number, float) else { return };

    let printed = written(|out| number.write(out));
    serde_json::from_str::<&serde_json::value::RawValue>(&printed).expect("a JSON number");
    assert_eq!(printed.parse::<f64>(), Ok(float));
    if number.exponent.abs() < 1 << 30 {
        assert_eq!(Decimal::parse(&printed, &mut digits_again).unwrap().normalized(), number.normalized());
    }
    assert_eq!(number.to_i64(), written(|out| number.normalized().write(out)).parse().ok());

    let rounded = number.round(scale, &mut rounded_digits);
    assert!(rounded.exponent >= -scale && rounded.digits.first() != Some(&b'0'));
    let error = written(|out| rounded.write(out)).parse::<f64>().unwrap() - float;
    let half_a_step = 0.5 * 10_f64.powi(-scale as i32);
    assert!(float.is_infinite() || error.abs() <= half_a_step + (half_a_step + float.abs()) * 1e-12);
});
