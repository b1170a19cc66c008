//! Asks the server what one session's statement waits for.

/// The most telling first. `id` must be a number.
pub fn queries(id: &str) -> Vec<String> {
    let behind = |lock: &str, session: &str, source: String| {
        format!(
            "SELECT concat('waits for a {lock} lock, behind session ', group_concat(DISTINCT {session} SEPARATOR ', ')) \
             FROM {source} HAVING count({session}) > 0"
        )
    };
    let threads = |ours: &str, theirs: &str| {
        format!(
            "JOIN performance_schema.threads r ON r.thread_id = {ours} JOIN performance_schema.threads b \
             ON b.thread_id = {theirs} WHERE r.processlist_id = {id} AND b.processlist_id <> {id}"
        )
    };
    let rows =
        format!("performance_schema.data_lock_waits w {}", threads("w.requesting_thread_id", "w.blocking_thread_id"));
    let rows_in_mariadb = format!(
        "information_schema.innodb_lock_waits w JOIN information_schema.innodb_trx r ON r.trx_id = w.requesting_trx_id \
         JOIN information_schema.innodb_trx b ON b.trx_id = w.blocking_trx_id WHERE r.trx_mysql_thread_id = {id}"
    );
    let tables = format!(
        "performance_schema.metadata_locks w JOIN performance_schema.metadata_locks h ON h.object_name = w.object_name \
         AND h.object_schema <=> w.object_schema AND h.lock_status = 'GRANTED' AND w.lock_status = 'PENDING' {}",
        threads("w.owner_thread_id", "h.owner_thread_id")
    );
    vec![
        behind("row", "b.processlist_id", rows),
        behind("row", "b.trx_mysql_thread_id", rows_in_mariadb),
        behind("table", "b.processlist_id", tables),
        format!(
            "SELECT concat('is in the state: ', state) FROM information_schema.processlist WHERE id = {id} AND state <> ''"
        ),
    ]
}
