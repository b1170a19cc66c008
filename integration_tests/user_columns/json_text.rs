//! A string that spells an object or an array is a document in the user's JSON column, and only there.

use super::*;

every_dialect!(only [postgres, bulk_postgres, mysql, mariadb, snowflake, redshift, doris]:
    a_string_that_spells_a_document_becomes_one,
    a_column_that_the_connector_widened_keeps_strings,
);
every_dialect!(only [postgres]: a_column_added_for_a_later_field_takes_documents);
every_dialect!(only [postgres, sqlite]: a_path_reaches_into_a_json_column);

const SPELLED: &str = r#""{\"a\": 1}""#;

fn a_string_that_spells_a_document_becomes_one(db: &Db) {
    create_cases(db, &[("j", db.sql_type(Kind::Json)), ("untyped", db.sql_type(Kind::Json))]);
    let mut cases = Cases::new();
    cases
        .field("j", Kind::Text)
        .read_as(r#"{"a":1}"#, &[SPELLED, r#"{"a":1}"#])
        .read_as(r#"["\""]"#, &[r#"" [\"\\\"\"]\n""#]);
    cases.kept(&[r#""plain""#, r#""""#, r#""42""#, r#""null""#, r#""{\"a\":""#, r#""{} {}""#]);
    cases.nulled(TOO_LARGE, &[&json!(nested(500)).to_string()]);
    cases.field("untyped", Kind::Json).kept(&[SPELLED]);
    check_in_every_mode(db, &cases);
}

fn a_column_that_the_connector_widened_keeps_strings(db: &Db) {
    let mut cases = Cases::new();
    for kind in [Kind::Text, Kind::Object, Kind::Text] {
        cases.field("j", kind).check(db);
    }
    cases.kept(&[SPELLED]).check(db);
}

fn a_column_added_for_a_later_field_takes_documents(db: &Db) {
    let mut cases = Cases::new();
    cases.check(db);
    db.execute("ALTER TABLE cases ADD j jsonb");
    cases.field("j", Kind::Text).read_as(r#"{"a":1}"#, &[SPELLED]);
    check_in_every_mode(db, &cases);
}

fn a_path_reaches_into_a_json_column(db: &Db) {
    create_cases(db, &[("j", "json")]);
    let mut cases = Cases::new();
    cases.field("j", Kind::Text).kept(&[SPELLED]);
    db.sync(&[cases.stream()]).run(cases.records()).succeeded();
    assert_eq!(texts(db, "SELECT j ->> 'a' FROM cases"), ["1"]);
}
