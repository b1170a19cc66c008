//! Columns that users made, of types and names that the connector would not give, and the views on a table.

mod arrays;
mod binary;
mod json_text;
mod letter_case;
mod views;

use crate::support::*;

/// Makes the table `cases`, with the integer `id` and these fields' columns.
fn create_cases(db: &Db, columns: &[(&str, &str)]) {
    let id = db.sql_column("id");
    let columns: String =
        columns.iter().map(|(field, sql_type)| format!(", {} {sql_type}", db.sql_column(field))).collect();
    let (table, integer, options) = (db.sql_table("cases"), db.sql_type(Kind::Integer), db.table_options(&id));
    db.execute(&format!("CREATE TABLE {table} ({id} {integer}{columns}) {options}"));
}

/// Loads the cases directly, through a merge and through a replacement.
fn check_in_every_mode(db: &Db, cases: &Cases) {
    let stream = cases.stream();
    for stream in [stream.clone(), stream.clone().dedup(&["id"]), stream.clone().overwrite()] {
        db.sync(&[&stream]).run(cases.records()).succeeded();
        cases.assert_stored(db);
        db.execute(&format!("DELETE FROM {} WHERE {} >= 0", db.sql_table("cases"), db.sql_column("id")));
    }
}

fn texts(db: &Db, query: &str) -> Vec<String> {
    db.query(query).concat().into_iter().map(|text| text.unwrap_or("NULL".to_owned())).collect()
}
