use fastrand::Rng;

use super::{grant_schema, sync_as_new_role};
use crate::support::*;

every_dialect!(only [postgres, bulk_postgres]:
    values_at_the_edges_of_each_type,
    a_number_keeps_its_trailing_zeros,
    the_servers_settings_change_nothing,
    values_are_judged_by_the_columns_that_the_table_has,
    a_row_is_flagged_exactly_when_the_server_finds_that_its_value_changed,
    name_money_and_char_flag_what_they_change,
    any_other_type_flags_a_value_that_it_prints_otherwise,
    a_column_of_a_type_we_do_not_know_is_left_to_the_server,
);

fn values_at_the_edges_of_each_type(db: &Db) {
    let mut cases = Cases::new();
    cases.of(Kind::Integer).nulled(TOO_LARGE, &["9223372036854775808", "-9223372036854775809"]);
    cases
        .of(Kind::Number)
        .kept(&["1e131071", "1e-16383"])
        .nulled(TOO_LARGE, &["1e131072"])
        .changed("4e-16384", "0", CUT);
    cases
        .of(Kind::Array)
        .kept(&[&nested(200), "[1e131071]"])
        .nulled(TOO_LARGE, &[&nested(201), "[1e131072]", "[1e-16384]"]);
    cases.of(Kind::Date).kept(&[r#""+5874897-12-31""#, r#""-4713-11-24""#]);
    cases.nulled(TOO_LARGE, &[r#""+5874898-01-01""#, r#""-4713-11-23""#]);
    cases.of(Kind::TimestampTz).kept(&[r#""+294276-12-31T23:59:59.999999Z""#, r#""-4713-11-24T00:00:00Z""#]);
    cases.nulled(TOO_LARGE, &[r#""+294276-12-31T23:30:00-01:00""#, r#""-4713-11-24T00:00:00+01:00""#]);
    cases.of(Kind::TimeTz).kept(&[r#""12:00:00+15:59""#]).nulled(TOO_LARGE, &[r#""12:00:00+16:00""#]);
    cases.check(db);
}

fn a_number_keeps_its_trailing_zeros(db: &Db) {
    Cases::new().of(Kind::Number).kept(&["1.50"]).check(db);
    assert_eq!(db.query("SELECT a_number FROM cases"), [[Some("1.50".to_owned())]]);
}

fn the_servers_settings_change_nothing(db: &Db) {
    let mut cases = Cases::new();
    cases.of(Kind::Timestamp).kept(&[r#""2024-03-10T02:30:00""#]);
    cases
        .of(Kind::TimestampTz)
        .read_as(r#""2023-12-31T18:30:00Z""#, &[r#""2024-01-01T00:00:00+0530""#, r#""2023-12-31 18:30""#]);
    cases.of(Kind::TimeTz).read_as(r#""10:00:00Z""#, &[r#""10:00""#]);
    cases.of(Kind::Date).kept(&[r#""2024-01-02""#]);
    cases.field("back\\slash", Kind::Text).of(Kind::Text).kept(&[r#""é\\n""#]);

    let write = sync_as_new_role(db, &[cases.stream()]);
    grant_schema(db);
    let settings = [
        "TimeZone = 'America/Los_Angeles'",
        "DateStyle = 'German, DMY'",
        "client_encoding = LATIN1",
        "standard_conforming_strings = off",
        "search_path = ''",
        "default_transaction_isolation = serializable",
    ];
    for setting in settings {
        db.execute(&format!("ALTER ROLE {} SET {setting}", db.schema()));
    }
    // The second run reads back what the first one recorded.
    write.connector().run().succeeded();
    write.run(cases.records()).succeeded();
    cases.assert_stored(db);
    assert_eq!(db.data_columns(&db.table(cases.stream())).len(), 7);
}

fn values_are_judged_by_the_columns_that_the_table_has(db: &Db) {
    db.execute(
        "CREATE DOMAIN short AS varchar(3); CREATE DOMAIN tag AS short;
         CREATE TABLE cases (small smallint, price numeric(5,2), ratio real, wide double precision, code varchar(3),
           at timestamp(0), document json, tag tag)",
    );
    let columns = db.columns(&db.locate(None, "cases"));
    let mut cases = Cases::new();
    cases.field("small", Kind::Integer).kept(&["32767", "-32768"]).nulled(TOO_LARGE, &["32768"]);
    cases
        .field("price", Kind::Number)
        .kept(&["999.99"])
        .changed("1.005", "1.01", CUT)
        .nulled(TOO_LARGE, &["1000", "999.995"]);
    cases.field("ratio", Kind::Number).kept(&["0.1"]).changed("16777217", "16777216", CUT).nulled(TOO_LARGE, &["1e39"]);
    cases.field("wide", Kind::Number).kept(&["0.1", "1e308"]).changed("9007199254740993", "9007199254740992", CUT);
    cases.kept(&["1842209973452221.2"]).changed("1842209973452221.3", "1842209973452221.2", CUT);
    cases.field("code", Kind::Text).kept(&[r#""名前😀""#]).changed(r#""名前😀!""#, r#""名前😀""#, CUT).changed(
        r#""abc ""#,
        r#""abc""#,
        CUT,
    );
    cases.field("at", Kind::Timestamp).changed(r#""2024-01-31T10:00:00.25""#, r#""2024-01-31T10:00:00""#, CUT);
    cases.field("tag", Kind::Text).kept(&[r#""abc""#]).changed(r#""abcd""#, r#""abc""#, CUT);
    cases.field("document", Kind::Object).kept(&[r#"{"a":[1]}"#]);
    cases.check(db);

    let after = db.columns(&db.table(cases.stream()));
    assert!(columns.iter().all(|(name, sql_type)| after[name] == *sql_type), "{after:?}");
}

/// Each value also goes to a text column, so that the server can read it for itself and compare.
fn a_row_is_flagged_exactly_when_the_server_finds_that_its_value_changed(db: &Db) {
    fn number(rng: &mut Rng) -> String {
        let digits: String =
            (0..rng.usize(1..22)).map(|_| rng.choice(['0', '0', '9', '9', '5', '1', '7']).unwrap()).collect();
        let (whole, fraction) = digits.split_at(rng.usize(1..=digits.len()));
        format!("{}{whole}.{fraction}0e{}", rng.choice(["", "-"]).unwrap(), rng.i32(-8..8))
    }
    fn instant(rng: &mut Rng) -> String {
        let date = format!("{:04}-{:02}-{:02}", rng.u32(1..4700), rng.u32(1..=12), rng.u32(1..=28));
        let micros = rng.u32(..1000) * rng.choice([1, 1000]).unwrap();
        let time = format!("{:02}:{:02}:{:02}.{micros:06}", rng.u32(..24), rng.u32(..60), rng.u32(..60));
        format!("{date} {time}{:+03}:{:02}{}", rng.i32(-14..=14), rng.u32(..60), rng.choice(["", " BC"]).unwrap())
    }
    type Generator = fn(&mut Rng) -> String;
    let columns: [(&str, &str, Kind, Generator); 8] = [
        ("numeric", "numeric", Kind::Number, number),
        ("numeric(12,4)", "numeric", Kind::Number, number),
        ("real", "numeric", Kind::Number, number),
        ("double precision", "numeric", Kind::Number, number),
        ("integer", "numeric", Kind::Integer, number),
        ("varchar(15)", "text", Kind::Text, number),
        ("timestamptz", "timestamptz", Kind::TimestampTz, instant),
        ("timestamptz(3)", "timestamptz", Kind::TimestampTz, instant),
    ];
    let mut rng = Rng::with_seed(0x5eed);
    for (number, (sql_type, exact_type, kind, generate)) in columns.into_iter().enumerate() {
        let stream = Stream::new(&format!("oracle_{number}")).field("sent", Kind::Text).field("stored", kind);
        db.execute(&format!("CREATE TABLE {} (sent text, stored {sql_type})", stream.name));
        let lines =
            (0..500).map(|_| generate(&mut rng)).map(|text| stream.record(json!({"sent": text, "stored": text})));
        db.sync(&[&stream]).run(lines).succeeded();

        let (table, unflagged) = (&stream.name, "(_airbyte_meta -> 'changes' = '[]')");
        let unchanged = format!("(stored::text::{exact_type} IS NOT DISTINCT FROM sent::{exact_type})");
        let wrong = db.query(&format!(
            "SELECT sent, stored, _airbyte_meta FROM {table} WHERE {unflagged} <> {unchanged} LIMIT 5"
        ));
        assert!(wrong.is_empty(), "{sql_type}: {wrong:?}");
        assert!(
            db.number(&format!("SELECT count(*) FROM {table} WHERE {unflagged}")) >= 20,
            "{sql_type} keeps too few"
        );
    }
}

fn a_column_of_a_type_we_do_not_know_is_left_to_the_server(db: &Db) {
    let (users, id) = (users(), "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11");
    db.execute("CREATE TABLE users (name uuid)");
    let lines = [users.record(json!({"id": 1, "name": id})), users.record(json!({"id": 2, "name": "tangerine"}))];
    db.sync(&[&users]).with("on_rejected_row", "quarantine").run(lines).succeeded().never_printed("tangerine");

    db.assert_rows(&users, &["id", "name"], json!([[1, id]]));
    assert_eq!(db.rejected().len(), 1);
}

fn name_money_and_char_flag_what_they_change(db: &Db) {
    db.execute(r#"CREATE TABLE cases (label name, letter "char", code char(3))"#);
    let (mut cases, text) = (Cases::new(), |count| json!("é".repeat(count)).to_string());
    cases.field("label", Kind::Text).kept(&[&text(31)]).changed(&text(32), &text(31), CUT);
    cases.field("letter", Kind::Text).kept(&[r#""a""#]).changed(r#""ab""#, r#""a""#, CUT);
    cases.field("code", Kind::Text).kept(&[&text(3), r#""ab ""#]).changed(r#""ab""#, r#""ab ""#, ALTERED);
    cases.changed(r#""abc ""#, r#""abc""#, CUT).check(db);

    db.execute("CREATE TABLE prices (price money)");
    let prices = Stream::new("prices").fields([("id", Kind::Integer), ("price", Kind::Number)]).dedup(&["id"]);
    let data = json!([{"id": 1, "price": 1.5}, {"id": 2, "price": 1.005}, {"id": 3, "price": 1e17}]);
    db.sync(&[&prices]).run(data.as_array().unwrap().iter().map(|data| prices.record(data))).succeeded();
    let stored =
        db.query("SELECT concat(price::numeric, _airbyte_meta #>> '{changes,0,change}') FROM prices ORDER BY id");
    assert_eq!(stored.concat(), ["1.50", "1.01TRUNCATED", "NULLED"].map(|text| Some(text.to_owned())));
}

fn any_other_type_flags_a_value_that_it_prints_otherwise(db: &Db) {
    for is_dedup in [false, true] {
        db.execute(
            "DROP TABLE IF EXISTS cases; CREATE TABLE cases (span interval(0), prices numeric(5,2)[], codes varchar(2)[],
               spot point, address inet, flags bit(2))",
        );
        let mut cases = Cases::new();
        cases.field("span", Kind::Text).kept(&[r#""00:00:01""#, "null"]);
        cases.changed(r#""00:00:01.25""#, r#""00:00:01""#, ALTERED);
        cases.field("prices", Kind::Text).kept(&[r#""{1.25}""#]).changed(r#""{1.005}""#, r#""{1.01}""#, ALTERED);
        cases.field("codes", Kind::Text).changed(r#""{abc}""#, r#""{ab}""#, ALTERED);
        cases.field("spot", Kind::Text).changed(r#""(0.10000000000000000001,1)""#, r#""(0.1,1)""#, ALTERED);
        cases.field("address", Kind::Text).kept(&[r#""10.0.0.1""#]).field("flags", Kind::Text).kept(&[r#""01""#]);
        let stream = if is_dedup { cases.stream().clone().dedup(&["id"]) } else { cases.stream().clone() };
        db.sync(&[&stream]).run(cases.records()).succeeded();
        cases.assert_stored(db);
    }
}
