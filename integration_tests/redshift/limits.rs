//! Sizes of statements, values and names.

use super::recorded;
use crate::support::*;

every_dialect!(only [redshift]:
    text_is_cut_by_bytes_between_characters,
    a_long_string_in_super_is_cut_and_the_rest_stays,
    a_super_value_over_a_megabyte_is_lost_alone,
    a_row_larger_than_a_statement_still_loads,
    many_flagged_values_fit_the_rows_metadata,
    existing_columns_are_judged_by_their_own_size,
    names_are_in_lower_case_and_hold_127_bytes,
);

const TEXT_BYTES: usize = 65_535;

#[test]
#[ignore = "needs Redshift's emulator"]
fn an_insert_stays_within_ten_thousand_rows_and_sixteen_megabytes() {
    let (db, statements) = recorded();
    let (narrow, wide) = (simple_stream("narrow"), simple_stream("wide"));
    // Each quote is sent twice, so 9 MB of text makes 18 MB of SQL.
    let quotes = (0..150).map(|id| wide.record(json!({"id": id, "name": "'".repeat(60_000)})));
    db.sync(&[&narrow, &wide]).run(records(&narrow, 0..10_001).into_iter().chain(quotes)).succeeded();
    assert_eq!((db.count(&narrow), db.count(&wide)), (10_001, 150));

    let inserts = |stream: &Stream| -> Vec<String> {
        let start = format!("INSERT INTO {} ", db.qualified(&db.table(stream)));
        statements().into_iter().filter(|sql| sql.starts_with(&start)).collect()
    };
    assert_eq!(inserts(&narrow).iter().map(|sql| sql.matches("),(").count() + 1).max(), Some(10_000));
    let longest = inserts(&wide).iter().map(String::len).max().unwrap();
    assert!((1_000_000..16_000_000).contains(&longest), "{longest} bytes");
}

fn text_is_cut_by_bytes_between_characters(db: &Db) {
    let mut cases = Cases::new();
    for unit in ["x", "é", "名", "😀", "\\"] {
        let text = |count| json!(unit.repeat(count)).to_string();
        let most = TEXT_BYTES / unit.len();
        cases.of(Kind::Text).kept(&[&text(most)]).changed(&text(most + 1), &text(most), CUT);
    }
    cases.check(db);
}

fn a_long_string_in_super_is_cut_and_the_rest_stays(db: &Db) {
    let object = |count| json!({"before": 1, "deep": [{"long": "é".repeat(count)}], "after": "é"}).to_string();
    let most = TEXT_BYTES / 2;
    Cases::new().of(Kind::Object).kept(&[&object(most)]).changed(&object(most + 1), &object(most), CUT).check(db);
}

fn a_super_value_over_a_megabyte_is_lost_alone(db: &Db) {
    let array = |count| json!(vec!["x".repeat(50_000); count]).to_string();
    Cases::new().of(Kind::Array).kept(&[&array(19)]).nulled(TOO_LARGE, &[&array(21)]).check(db);
}

fn a_row_larger_than_a_statement_still_loads(db: &Db) {
    let fields: Vec<String> = (0..20).map(|number| format!("f{number}")).collect();
    let stream = Stream::new("huge").fields(fields.iter().map(|field| (field, Kind::Array)));
    let value = json!(vec!["x".repeat(50_000); 18]);
    db.sync(&[&stream])
        .run([stream.record(fields.iter().map(|field| (field, value.clone())).collect::<Value>())])
        .succeeded();

    let row = &db.rows(&stream)[0];
    let (lost, kept): (Vec<_>, Vec<_>) = fields.iter().partition(|field| row[field.as_str()].is_null());
    assert!(kept.len() >= 16 && !lost.is_empty() && kept.iter().all(|field| row[field.as_str()] == value), "{lost:?}");
    assert_eq!(row.changes().iter().map(|change| change["field"].as_str().unwrap()).collect::<Vec<_>>(), lost);
}

fn many_flagged_values_fit_the_rows_metadata(db: &Db) {
    let fields: Vec<String> = (0..300).map(|number| format!("f{number}")).collect();
    let stream = Stream::new("flagged").fields(fields.iter().map(|field| (field, Kind::Integer)));
    let data: Value = fields.iter().map(|field| (field, "x".repeat(5_000))).collect();
    db.sync(&[&stream]).run([stream.record(data)]).succeeded();
    assert_eq!(db.rows(&stream)[0].changes().len(), fields.len());
}

fn existing_columns_are_judged_by_their_own_size(db: &Db) {
    let columns = "id integer, short varchar(4), code char(2), small smallint, price numeric(5,2)";
    db.execute(&format!("CREATE TABLE {} ({columns})", db.sql_table("cases")));
    let mut cases = Cases::new();
    cases.field("short", Kind::Text).kept(&[r#""éé""#]).changed(r#""ééé""#, r#""éé""#, CUT);
    cases.field("code", Kind::Text).kept(&[r#""ab""#]).exact_or_flagged(r#""é""#, r#""é""#);
    cases.field("small", Kind::Integer).kept(&["32767"]).nulled(TOO_LARGE, &["32768"]);
    cases.field("price", Kind::Number).kept(&["999.99"]).changed("1.234", "1.23", CUT).nulled(TOO_LARGE, &["1000"]);
    cases.check(db);
}

fn names_are_in_lower_case_and_hold_127_bytes(db: &Db) {
    let (fitting, overlong) = ("a".repeat(127), "b".repeat(128));
    let stream = Stream::new("Order Items").fields(["userId", &fitting, &overlong].map(|field| (field, Kind::Integer)));
    db.sync(&[&stream]).with("naming", "source").run([stream.record("{}")]).succeeded();

    let columns = db.data_columns(&db.locate(None, "order items"));
    assert_eq!(columns[..2], ["userid", &fitting]);
    assert!(columns[2].len() <= 127 && columns[2].starts_with(&format!("{}_", "b".repeat(118))), "{columns:?}");
}
