//! One MERGE. It holds the table's lock until the commit, which keeps other merges out.

use crate::store::sql::merge::Merge;

/// The raw id of the stored row that a staged one replaces. After a change of key, several may share that key.
const REPLACED: &str = "\"_airbyte_replaced\"";

pub fn statement(merge: &Merge) -> String {
    let dialect = merge.dialect;
    let (table, staging) = (dialect.table(merge.table), dialect.table(merge.staging));
    let same_key = dialect.same_key(merge);
    let first_by = |order| format!("ROW_NUMBER() OVER (PARTITION BY {} ORDER BY {order}) = 1", merge.key_of("s"));
    format!(
        "MERGE INTO {table} t USING (\
         SELECT s.*, {stored_id} AS {REPLACED} \
         FROM (SELECT * FROM {staging} s WHERE {filter} QUALIFY {newest_staged}) s \
         LEFT JOIN {table} t ON {same_key} \
         QUALIFY {newest_stored} AND {wins}) s \
         ON {same_key} AND ({is_delete} OR EQUAL_NULL({stored_id}, s.{REPLACED})) \
         WHEN MATCHED AND {is_delete} THEN DELETE \
         WHEN MATCHED THEN UPDATE SET {assignments} \
         WHEN NOT MATCHED AND NOT {is_delete} THEN INSERT ({columns}) VALUES ({values})",
        stored_id = merge.of("t", merge.raw_id),
        filter = merge.filter,
        newest_staged = first_by(merge.newest_first("s")),
        newest_stored = first_by(merge.newest_first("t")),
        wins = merge.staged_wins(),
        is_delete = merge.is_delete(),
        assignments = merge.assignments(),
        columns = dialect.column_list(merge.columns),
        values = merge.values("s"),
    )
}
