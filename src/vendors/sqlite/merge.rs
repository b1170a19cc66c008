//! A merge that first pairs each staged winner with its stored row, by one index probe a key.

use crate::model::column::Column;
use crate::store::sql::dialect::join;
use crate::store::sql::merge::Merge;
use crate::store::sql::publish::MergeStatements;

const WINNERS: &str = "temp._airbyte_winners";

pub fn statements(merge: &Merge) -> MergeStatements {
    let dialect = merge.dialect;
    let (table, staging, filter) = (dialect.table(merge.table), dialect.table(merge.staging), merge.filter);
    let (is_delete, raw_id) = (merge.is_delete(), dialect.quote(&merge.raw_id.name));
    let same_key = dialect.same_key(merge);
    // A table that is WITHOUT ROWID has its primary key in the rowid's place.
    let row_key = match merge.row_key {
        [] => vec!["_rowid_".to_owned()],
        columns => columns.iter().map(|column| dialect.quote(column)).collect(),
    };
    let stored_row = join(&row_key, ", ", |column| format!("t.{column}"));
    // CROSS JOIN fixes the order of the loops.
    let winners = format!("{WINNERS} w CROSS JOIN {staging} s ON s._rowid_ = w.staged");
    // Assigning a key, even its old value, would rewrite a page of its index for each row.
    let is_key = |column: &Column| merge.key.iter().any(|key| key.name == column.name);
    let assigned: Vec<_> = merge.columns.iter().filter(|column| !is_key(column)).cloned().collect();
    let assigned = Merge { columns: &assigned, ..*merge };
    let changes = vec![
        format!("DROP TABLE IF EXISTS {WINNERS}"),
        format!(
            "CREATE TABLE {WINNERS} AS SELECT w.staged, {paired} \
             FROM (SELECT s._rowid_ AS staged, row_number() OVER (PARTITION BY {key} ORDER BY {staged_order}) AS place \
                   FROM {staging} s WHERE {filter}) w \
             CROSS JOIN {staging} s ON s._rowid_ = w.staged \
             LEFT JOIN {table} t ON ({stored_row}) = (SELECT {stored_row} FROM {table} t WHERE {same_key} ORDER BY {stored_order} LIMIT 1) \
             WHERE w.place = 1 AND CASE WHEN t.{first} IS NULL THEN NOT {is_delete} ELSE {wins} END",
            paired = join(row_key.iter().enumerate(), ", ", |(part, column)| format!("t.{column} AS stored{part}")),
            first = row_key[0],
            key = merge.key_of("s"),
            staged_order = merge.newest_first("s"),
            stored_order = merge.newest_first("t"),
            wins = merge.staged_wins(),
        ),
        format!(
            "DELETE FROM {table} WHERE ({}) IN (SELECT {stored_row} FROM {winners} CROSS JOIN {table} t ON {same_key} WHERE {is_delete})",
            row_key.join(", ")
        ),
        // SQLite would read a join there as a subquery of all its columns, which may be more than it allows.
        format!(
            "UPDATE OR ABORT {table} AS t SET {} FROM (SELECT {}, {} FROM {winners} WHERE NOT {is_delete}) s \
             WHERE ({stored_row}) = ({})",
            assigned.assignments(),
            join(0..row_key.len(), ", ", |part| format!("w.stored{part} AS _airbyte_stored{part}")),
            assigned.values("s"),
            join(0..row_key.len(), ", ", |part| format!("s._airbyte_stored{part}"))
        ),
        format!(
            "INSERT OR ABORT INTO {table} ({}) SELECT {} FROM {winners} WHERE w.stored0 IS NULL",
            dialect.column_list(merge.columns),
            merge.values("s")
        ),
    ];
    let skipped = format!(
        "SELECT count(*) FROM {winners} \
         WHERE {is_delete} = EXISTS (SELECT 1 FROM {table} t WHERE {same_key} AND ({is_delete} OR t.{raw_id} = s.{raw_id}))"
    );
    MergeStatements { changes, skipped: Some(skipped) }
}
