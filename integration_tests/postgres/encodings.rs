//! Databases whose encoding is not UTF-8.

use crate::support::*;

every_dialect!(only [postgres, bulk_postgres]:
    a_latin1_database_gets_question_marks_and_flags,
    a_win1252_database_gets_question_marks_and_flags,
    a_sql_ascii_database_stores_every_character,
);

/// Runs `test` in a new database, with a `write` that keeps the load method.
fn in_encoding(db: &Db, encoding: &str, cases: &Cases, test: impl FnOnce(&Db, Write)) {
    struct Dropped<'a>(&'a Db);
    impl Drop for Dropped<'_> {
        fn drop(&mut self) {
            let _ = self.0.connect().try_execute(&format!("DROP DATABASE {}", self.0.schema()));
        }
    }
    db.execute(&format!(
        "CREATE DATABASE {} ENCODING {encoding} LC_COLLATE 'C' LC_CTYPE 'C' TEMPLATE template0",
        db.schema()
    ));
    let _dropped = Dropped(db);
    let encoded = Db::new(database::Postgres::open_database(&db.schema()));
    test(&encoded, encoded.sync(&[cases.stream()]).with("load_method", db.config()["load_method"].take()));
}

fn a_latin1_database_gets_question_marks_and_flags(db: &Db) {
    let mut cases = Cases::new();
    cases.of(Kind::Text).kept(&[r#""Größe""#]).changed(r#""5 €""#, r#""5 ?""#, ALTERED);
    cases.of(Kind::Object).changed(r#"{"é":"\u20ac"}"#, r#"{"é":"?"}"#, ALTERED);
    cases.field("名前", Kind::Text);
    in_encoding(db, "LATIN1", &cases, |db, write| {
        write.run(cases.records()).succeeded();
        write.connector().run().succeeded();

        let stored = json!([["Größe", null], ["5 ?", null], [null, {"é": "?"}]]);
        db.assert_rows(cases.stream(), &["a_text", "a_object"], stored);
        assert_eq!(db.rows_by_id(cases.stream()).iter().map(|row| row.changes().len()).collect::<Vec<_>>(), [0, 1, 1]);
        assert_eq!(db.data_columns(&db.table(cases.stream())).len(), 4);
    });
}

fn a_win1252_database_gets_question_marks_and_flags(db: &Db) {
    let mut cases = Cases::new();
    cases.of(Kind::Text).kept(&[r#""Größe €™""#]).changed(r#""\u0151\u0081\u0000""#, r#""???""#, ALTERED);
    cases.of(Kind::Object).changed(r#"{"€":"\u540d"}"#, r#"{"€":"?"}"#, ALTERED);
    in_encoding(db, "WIN1252", &cases, |db, write| {
        write.run(cases.records()).succeeded();
        cases.assert_stored(db);
    });
}

/// What `initdb` makes where no locale is set, as in many containers.
fn a_sql_ascii_database_stores_every_character(db: &Db) {
    let mut cases = Cases::new();
    cases.of(Kind::Text).kept(&[r#""Größe 😀""#]);
    cases.of(Kind::Object).kept(&[r#"{"\u00e9":["\ud83d\ude00\u0001\u0022","名","\\u00e9"]}"#]);
    cases.field("code", Kind::Text).kept(&[r#""éa""#]).changed(r#""éé""#, r#""é""#, CUT);
    in_encoding(db, "SQL_ASCII", &cases, |db, write| {
        db.execute("CREATE TABLE cases (code varchar(3))");
        write.run(cases.records()).succeeded();
        cases.assert_stored(db);
    });
}
