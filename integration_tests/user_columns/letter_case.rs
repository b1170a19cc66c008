//! A column whose name differs from its field's only in case.

use super::*;

every_dialect!(a_field_fills_its_column_in_any_case, an_exact_name_wins);
every_dialect!(only [postgres]: an_ambiguous_name_is_not_guessed, a_field_keeps_the_column_that_it_has);

/// With integer columns, spelled exactly so.
fn create(db: &Db, columns: &[&str]) {
    let (integer, options) = (db.sql_type(Kind::Integer), db.table_options(&db.quote(columns[0])));
    let columns: Vec<_> = columns.iter().map(|name| format!("{} {integer}", db.quote(name))).collect();
    db.execute(&format!("CREATE TABLE {} ({}) {options}", db.sql_table("cases"), columns.join(", ")));
}

/// One record, in which the fields count from 1. Gives the values of the table's columns.
fn load(db: &Db, fields: &[&str], key: Option<&str>) -> Value {
    let stream = Stream::new("cases").fields(fields.iter().map(|field| (field, Kind::Integer)));
    let stream = key.map_or(stream.clone(), |key| stream.dedup(&[key]));
    let data: Value = fields.iter().zip(1..).map(|(field, value)| (field.to_string(), json!(value))).collect();
    db.sync(&[&stream]).run([stream.record(data)]).succeeded();
    let row = db.rows(&stream).remove(0);
    db.data_columns(&db.table(&stream)).iter().map(|column| row[column.as_str()].json()).collect()
}

fn a_field_fills_its_column_in_any_case(db: &Db) {
    create(db, &["userid", "total", "first_name", if db.dialect() == "redshift" { "city" } else { "City" }]);
    for key in [None, Some("userId")] {
        assert_eq!(load(db, &["userId", "total", "First_Name", "CITY"], key), json!([1, 2, 3, 4]));
    }
}

fn an_exact_name_wins(db: &Db) {
    create(db, &["id", "userid"]);
    assert_eq!(load(db, &["id", "userId", "userid"], None), json!([1, 3, 2]));
}

fn an_ambiguous_name_is_not_guessed(db: &Db) {
    create(db, &["userid", "USERID", "total"]);
    assert_eq!(load(db, &["userId", "Total", "TOTAL"], None), json!([null, null, null, 1, 2, 3]));
}

fn a_field_keeps_the_column_that_it_has(db: &Db) {
    load(db, &["userId"], None);
    db.execute("DELETE FROM cases; ALTER TABLE cases ADD userid bigint");
    assert_eq!(load(db, &["userId"], None), json!([1, null]));
    db.execute("DELETE FROM cases; ALTER TABLE cases DROP userid");
    assert_eq!(load(db, &["USERID"], None), json!([null, 1]));
}
