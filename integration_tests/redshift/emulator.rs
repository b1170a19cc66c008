//! The emulator must refuse what Redshift would, or passing on it shows nothing.

use super::recorded;
use crate::support::database::redshift::{Review, tokens};
use crate::support::*;

#[test]
#[ignore = "needs Redshift's emulator"]
fn the_review_objects_to_statements_that_only_postgres_takes() {
    let statements = [
        ("CREATE INDEX i ON t (a)", "an index"),
        ("INSERT INTO t SELECT unnest(a) FROM u", "the function unnest"),
        ("INSERT INTO t VALUES (1) ON CONFLICT DO NOTHING", "a clause"),
        ("SELECT ARRAY[1, 2]", "an array"),
        ("SELECT * FROM (VALUES (1)) v", "VALUES as a table"),
        ("SELECT 1 FROM t WHERE a IS NOT DISTINCT FROM b", "IS DISTINCT FROM"),
        ("SELECT rank() OVER (ORDER BY a DESC NULLS LAST) FROM t", "NULLS in a window"),
        (r#"CREATE TABLE t ("a" jsonb)"#, "a type"),
        (r#"CREATE TABLE t ("a" text)"#, "256 bytes"),
        (r#"DELETE FROM "s"."t" t WHERE a = 1"#, "an alias in DELETE"),
        ("TRUNCATE t", "TRUNCATE"),
        ("SELECT a FROM t WHERE (b = 1", "sqlfluff"),
        ("UPDATE t a = 1", "sqlfluff"),
    ];
    for (sql, objection) in statements {
        let mut review = Review::default();
        review.note(sql, &tokens(sql));
        let objections = review.objections();
        assert!(objections.iter().any(|found| found.contains(objection)), "{sql} drew {objections:?}");
    }
}

#[test]
#[ignore = "needs Redshift's emulator"]
#[should_panic(expected = "Redshift would refuse")]
fn an_objection_fails_the_test() {
    let (db, _) = recorded();
    let _ = Connector::check(&db.sync(&[]).with("dialect", "postgres").config).run();
}

#[test]
#[ignore = "needs Redshift's emulator"]
fn the_shim_has_redshifts_limits_and_comparisons() {
    let (db, _) = recorded();
    let table = db.sql_table("t");
    db.execute(&format!(r"CREATE TABLE {table} (a varchar(4), b super); INSERT INTO {table} (a) VALUES ('\\ ')"));
    assert_eq!(db.number(&format!(r"SELECT octet_length(a) FROM {table} WHERE a = '\\'")), 2);

    let too_long = format!(r#"NULL, JSON_PARSE('["{}"]')"#, "x".repeat(65_536));
    for (values, cause) in [("'ééé', NULL", "too long"), (&too_long, "65535 bytes")] {
        let error = db.connect().try_execute(&format!("INSERT INTO {table} VALUES ({values})")).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}
