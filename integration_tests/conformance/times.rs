//! Dates, times and timestamps.

use crate::support::*;

every_dialect!(
    dates_are_read_in_forms_with_one_meaning,
    instants_are_read_with_any_offset,
    zoneless_timestamps_never_shift,
    times_of_day_are_read,
    a_fraction_of_any_length_is_exact_or_flagged,
    an_ambiguous_or_impossible_date_is_never_guessed,
    distant_years_are_stored_or_flagged_and_never_replaced,
    the_time_zone_of_the_machine_changes_nothing,
);

fn quoted(text: &str) -> String {
    json!(text).to_string()
}

fn read_as(cases: &mut Cases, stored: &str, spellings: &[&str]) {
    for spelling in [stored].iter().chain(spellings) {
        cases.read_as(&quoted(stored), &[&quoted(spelling)]);
    }
}

fn dates_are_read_in_forms_with_one_meaning(db: &Db) {
    let mut cases = Cases::new();
    cases.of(Kind::Date).kept(&[
        r#""2024-02-29""#,
        r#""1969-12-31""#,
        r#""1582-10-10""#,
        r#""1000-01-01""#,
        r#""9999-12-31""#,
    ]);
    let spellings = ["2024/01/31", "2024.1.31", "20240131", "31 Jan 2024", "January 31, 2024", "2024-01-31T00:00:00Z"];
    read_as(&mut cases, "2024-01-31", &spellings);
    cases.changed(r#""2024-01-31T23:30:00-08:00""#, r#""2024-01-31""#, ALTERED);
    cases.check(db);
}

fn instants_are_read_with_any_offset(db: &Db) {
    let mut cases = Cases::new();
    let spellings = [
        "2024-01-01T00:00:00+05:30",
        "2024-01-01T00:00:00+0530",
        "2024-01-01 00:00 +05:30",
        "2023-12-31T10:30:00-08",
        "2023-12-31T18:30:00+0000",
        "2023-12-31 18:30:00.000 UTC",
        "2023-12-31t18:30:00z",
        "2023-12-31T18:30:00",
        "2023-12-31T19:30:00+01:00[Europe/Paris]",
        "Sun, 31 Dec 2023 18:30:00 GMT",
    ];
    read_as(cases.of(Kind::TimestampTz), "2023-12-31T18:30:00Z", &spellings);
    read_as(&mut cases, "2024-01-31T00:00:00Z", &["2024-01-31", "2024/01/31"]);
    cases.kept(&[r#""1969-12-31T23:59:59.999999Z""#, r#""2038-01-19T03:14:08Z""#, r#""9999-12-31T23:59:59.999999Z""#]);
    cases.check(db);
}

fn zoneless_timestamps_never_shift(db: &Db) {
    let mut cases = Cases::new();
    // Los Angeles has no such hour.
    let spellings = ["2024-03-10 02:30:00", "2024/03/10 02:30", "2024-03-10T02:30:00Z", "2024-03-10 2:30 AM"];
    read_as(cases.of(Kind::Timestamp), "2024-03-10T02:30:00", &spellings);
    read_as(&mut cases, "2024-01-31T00:00:00", &["2024-01-31", "2024-01-30T24:00:00"]);
    cases.changed(r#""2024-01-01T00:00:00+05:30""#, r#""2024-01-01T00:00:00""#, ALTERED);
    cases.check(db);
}

fn times_of_day_are_read(db: &Db) {
    let mut cases = Cases::new();
    read_as(cases.of(Kind::Time), "13:05:00", &["13:05", "13:05:00.000", "1:05 PM", "13:05:00Z"]);
    cases.kept(&[r#""00:00:00""#, r#""23:59:59.999999""#]).changed(r#""13:05:00+02:00""#, r#""13:05:00""#, ALTERED);
    cases.nulled(WRONG_TYPE, &[r#""25:00:00""#, r#""12:60""#, r#""noon""#, "1305"]);
    read_as(cases.of(Kind::TimeTz), "13:05:00Z", &["13:05", "13:05:00+00:00"]);
    if db.keeps_time_offsets() {
        read_as(&mut cases, "13:05:00.25+05:30", &["13:05:00.250+0530"]);
        cases.kept(&[r#""00:00:00-08:00""#]).exact_or_flagged(r#""13:05:00+18:00""#, r#""13:05:00+18:00""#);
    } else {
        cases.changed(r#""13:05:00.25+05:30""#, r#""07:35:00.25Z""#, ALTERED);
        cases.changed(r#""01:00:00+02:00""#, r#""23:00:00Z""#, ALTERED);
    }
    cases.check(db);
}

fn a_fraction_of_any_length_is_exact_or_flagged(db: &Db) {
    let mut cases = Cases::new();
    let kinds = [(Kind::TimestampTz, "2024-12-31T", "Z"), (Kind::Timestamp, "2024-12-31T", ""), (Kind::Time, "", "")];
    for (kind, date, zone) in kinds {
        let at = |fraction: &str| quoted(&format!("{date}23:59:59.{fraction}{zone}"));
        cases.of(kind).kept(&[&at("1"), &at("12"), &at("00012"), &at("123456")]);
        cases.read_as(&at("5"), &[&at("500000000000000")]);
        let nanoseconds = ["1234567", "999999999"].into_iter().filter(|_| db.shows_all_it_stores_of_a_fraction());
        for fraction in nanoseconds.chain(["0000000000001"]) {
            cases.exact_or_flagged(&at(fraction), &at(fraction));
        }
    }
    cases.check(db);
}

fn an_ambiguous_or_impossible_date_is_never_guessed(db: &Db) {
    let texts =
        ["01/02/2024", "24-01-02", "2023-02-29", "2024-13-01", "0000-00-00", "2024-01-31 10:00 CST", "now", "2024", ""];
    let mut cases = Cases::new();
    for kind in [Kind::Date, Kind::Timestamp, Kind::TimestampTz] {
        cases.of(kind).nulled(WRONG_TYPE, &["1704067200", "true", "{}"]);
        for text in texts {
            cases.nulled(WRONG_TYPE, &[&quoted(text)]);
        }
    }
    cases.check(db);
}

fn distant_years_are_stored_or_flagged_and_never_replaced(db: &Db) {
    let facts = db.facts();
    let distant = [
        (Kind::Timestamp, "+10000-01-01T00:00:00", "+10000-01-01T00:00:00"),
        (Kind::Timestamp, "0044-03-15T00:00:00 BC", "-0043-03-15T00:00:00"),
        (Kind::TimestampTz, "9999-12-31T23:00:00-02:00", "+10000-01-01T01:00:00Z"),
        (Kind::Date, "12345-06-07", "+12345-06-07"),
        (Kind::Date, "0044-03-15 BC", "-0043-03-15"),
    ];
    let mut cases = Cases::new();
    for (kind, input, stored) in distant {
        match facts.stores_distant_years {
            true => cases.of(kind).read_as(&quoted(stored), &[&quoted(input)]),
            false => cases.of(kind).nulled(TOO_LARGE, &[&quoted(input)]),
        };
    }
    for kind in [Kind::Date, Kind::Timestamp, Kind::TimestampTz] {
        let infinite = [r#""infinity""#, r#""-infinity""#];
        match facts.stores_infinite_dates {
            true => cases.of(kind).kept(&infinite),
            false => cases.of(kind).nulled(TOO_LARGE, &infinite),
        };
    }
    cases.of(Kind::Timestamp).exact_or_flagged(r#""+292269055-12-02T23:00:00 BC""#, r#""-292269054-12-02T23:00:00""#);
    cases.exact_or_flagged(r#""0001-01-01T00:00:00""#, r#""0001-01-01T00:00:00""#);

    let state = cases.stream().state(1);
    let outcome = db.sync(&[cases.stream()]).run([cases.records(), vec![state]].concat());
    assert_eq!(outcome.succeeded().checkpoints(), [1]);
    cases.assert_stored(db);
}

fn the_time_zone_of_the_machine_changes_nothing(db: &Db) {
    let mut cases = Cases::new();
    cases.of(Kind::Timestamp).kept(&[r#""2024-03-10T02:30:00""#]);
    read_as(cases.of(Kind::TimestampTz), "2024-03-10T02:30:00Z", &["2024-03-10T02:30:00"]);

    let mut running = db.sync(&[cases.stream()]).connector().env("TZ", "America/Los_Angeles").start();
    running.send(cases.records());
    running.close().succeeded();
    cases.assert_stored(db);
}
