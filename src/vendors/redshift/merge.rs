//! A merge by hash joins alone: Redshift has no indexes and no row ids, and any other join compares each pair of rows.
//!
//! Every statement works out the staged winners anew, as a temporary table would need a right of its own.

use crate::model::column::Column;
use crate::model::kind::Kind;
use crate::store::sql::dialect::join;
use crate::store::sql::merge::Merge;

/// Expressions that are all equal just when the values are, each with a value of its type to take the place of null.
fn terms(merge: &Merge, alias: &str, column: &Column) -> Vec<(String, &'static str)> {
    let identity = merge.identity(alias, column);
    match column.kind() {
        // Comparisons ignore trailing spaces.
        Kind::Text => vec![(identity, "''"), (format!("octet_length({})", merge.of(alias, column)), "0")],
        Kind::Boolean => vec![(identity, "FALSE")],
        Kind::Integer | Kind::Number => vec![(identity, "0")],
        Kind::Date | Kind::Timestamp | Kind::TimestampTz => vec![(identity, "'2000-01-01'")],
        Kind::Time | Kind::TimeTz => vec![(identity, "'00:00:00'")],
        Kind::Object | Kind::Array | Kind::Json | Kind::Other => vec![(identity, "''")],
    }
}

/// Null equals null, by equalities only: `a = b OR a IS NULL AND b IS NULL` cannot be hashed.
fn same(merge: &Merge, (one, left): (&str, &Column), (other, right): (&str, &Column)) -> String {
    let hashed = |alias, column| {
        let values = terms(merge, alias, column).into_iter().map(|(term, null)| format!("coalesce({term}, {null})"));
        values.chain([format!("nvl2({}, 1, 0)", merge.identity(alias, column))])
    };
    join(hashed(one, left).zip(hashed(other, right)), " AND ", |(left, right)| format!("{left} = {right}"))
}

pub fn same_key(merge: &Merge, one: &str, other: &str) -> String {
    join(merge.key, " AND ", |column| same(merge, (one, column), (other, column)))
}

/// Numbers the rows of `alias` for each staged key, from the newest.
fn place(merge: &Merge, alias: &str) -> String {
    let key = join(merge.key.iter().flat_map(|column| terms(merge, "s", column)), ", ", |(term, _)| term);
    format!("row_number() OVER (PARTITION BY {key} ORDER BY {})", merge.newest_first(alias))
}

pub fn statements(merge: &Merge) -> Vec<String> {
    let dialect = merge.dialect;
    let (table, staging, is_delete) = (dialect.table(merge.table), dialect.table(merge.staging), merge.is_delete());
    let has_key = same_key(merge, "t", "s");
    let staged = format!(
        "(SELECT s.*, {} AS _airbyte_staged_place FROM {staging} s WHERE {}) s",
        place(merge, "s"),
        merge.filter
    );
    let is_winner = "s._airbyte_staged_place = 1";

    // These tell the newest stored row from its duplicates. The raw id would do, but a table of the user's has none.
    let marks: Vec<(&Column, Column)> = [(Some(merge.raw_id), "id"), (merge.cursor, "cursor")]
        .into_iter()
        .filter_map(|(column, name)| {
            Some((column?, Column { name: format!("_airbyte_stored_{name}"), ..column?.clone() }))
        })
        .collect();
    let paired = format!(
        "(SELECT s.*, {marks}, {wins} AS _airbyte_wins, {stored_place} AS _airbyte_stored_place \
         FROM {staged} JOIN {table} t ON {has_key} WHERE {is_winner}) s",
        marks =
            join(&marks, ", ", |(column, mark)| format!("{} AS {}", merge.of("t", column), dialect.quote(&mark.name))),
        wins = merge.staged_wins(),
        stored_place = place(merge, "t"),
    );
    let applies = "s._airbyte_stored_place = 1 AND s._airbyte_wins";
    let is_marked = join(&marks, " AND ", |(column, mark)| same(merge, ("t", column), ("s", mark)));
    let key_of = |alias| join(merge.key, ", ", |column| merge.of(alias, column));
    let unmatched = format!(
        "FROM {staged} LEFT JOIN (SELECT {}, 1 AS _airbyte_found FROM {table} t) t ON {has_key} \
         WHERE {is_winner} AND NOT {is_delete} AND t._airbyte_found IS NULL",
        key_of("t")
    );
    vec![
        // DELETE takes no alias for its table, whose name the other alias must not have.
        format!(
            "DELETE FROM {table} USING (SELECT {} FROM {paired} WHERE {applies} AND {is_delete}) _airbyte_doomed WHERE {}",
            key_of("s"),
            same_key(merge, &table, "_airbyte_doomed")
        ),
        format!(
            "UPDATE {table} AS t SET {} FROM {paired} WHERE {applies} AND NOT {is_delete} AND {has_key} AND {is_marked}",
            merge.assignments()
        ),
        dialect.insert_select(merge.table, merge.columns, &format!("SELECT {} {unmatched}", merge.values("s"))),
    ]
}
