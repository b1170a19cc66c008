use crate::store::error::{Class, DbError, Words};

/// MySQL's and MariaDB's errors. Their numbers agree below 1900, and mean different things above.
pub fn from_mysql(number: u16, state: &str, message: &str) -> DbError {
    let plain = |class| DbError::new(class, message);
    let hint = |hint: &str| DbError::new(Class::Config, format!("{message}. {hint}"));
    let quoting_the_row =
        |class, cause: String| DbError { quotation: Some(message.to_owned()), ..DbError::new(class, cause) };
    if let Some(limit) = transaction_limit(number, message) {
        let message = format!(
            "the server refused a transaction (error {number}), as it does when one is over {limit}. Raise that limit, or \
             set merge_commit_rows to commit a dedup in parts. A replacement is always one transaction"
        );
        return DbError::new(Class::Config, message);
    }
    match (number, state) {
        // A duplicate entry, with its value before the key's name.
        (1062 | 1586, _) => {
            let key = message.rsplit_once(" for key ").map_or("", |(_, key)| key);
            quoting_the_row(Class::Rejected, format!("duplicate value for the unique key {key}"))
        }
        (1644, "40001") => quoting_the_row(Class::Transient, "a trigger asked for a retry".into()),
        (1643 | 1644, _) => quoting_the_row(Class::Rejected, "a trigger raised an error".into()),
        // A null or no default for a required column, a foreign key, a check, and a row or value that is too large.
        (1048 | 1364 | 1216 | 1217 | 1451 | 1452 | 3819 | 1118 | 1406 | 1264, _) | (4025, "23000") => {
            plain(Class::Rejected)
        }
        // A value that its column or the table's partitions cannot take.
        (1265 | 1366 | 1526, _) => quoting_the_row(Class::Rejected, format!("a value was refused (error {number})")),
        _ if state.starts_with("22") || state.starts_with("23") => {
            quoting_the_row(Class::Rejected, format!("a value was refused (error {number})"))
        }
        (1146 | 1051, _) => plain(Class::MissingTable),
        // To a user that does not exist, MySQL pretends some plugin, which may be one that is not loaded (1524).
        (1045 | 1524 | 1251 | 1698 | 1130 | 1820 | 1862, _) => {
            hint("Check username and password, and that the server admits this user from this address")
        }
        (1044, _) => hint(
            "Create the database, and GRANT CREATE, ALTER, DROP, INDEX, SELECT, INSERT, UPDATE, DELETE on it to this user",
        ),
        (1142 | 1143, _) => {
            hint("GRANT CREATE, ALTER, DROP, INDEX, SELECT, INSERT, UPDATE, DELETE on the database to this user")
        }
        (1049, _) => hint("Create it, or correct the database setting"),
        (3750 | 1173, _) if message.contains("primary key") => hint(
            "Give the table one: ADD _airbyte_row_id bigint unsigned NOT NULL AUTO_INCREMENT INVISIBLE PRIMARY KEY",
        ),
        (3159, _) => hint("Turn ssl on"),
        (1129, _) => plain(Class::Config),
        (1153 | 1301, _) => hint("Raise the server's max_allowed_packet"),
        (1290 | 1792 | 1836 | 1874, _) => {
            DbError::new(Class::ReadOnly, format!("{message}. Point host at the primary server"))
        }
        // Too many connections, a full disk, no memory, a lock that was not won, a killed statement or connection,
        // a table that changed under the transaction, and a cluster that is not ready.
        (1040 | 1203 | 1226 | 1021 | 1114 | 1037 | 1041 | 1205 | 1213 | 1317 | 1927 | 4031 | 1412 | 1020, _)
        | (3024 | 3058 | 3101 | 1180, _) => plain(Class::Transient),
        _ if state.starts_with("08") || state.starts_with("40") || state == "70100" => plain(Class::Transient),
        // A syntax error quotes the statement, and so its rows.
        (1064, _) => quoting_the_row(Class::Internal, "the server cannot parse a statement (error 1064)".into()),
        // A view in place of a table, or a table that cannot be changed as it is.
        (1347 | 1288 | 1471 | 1117 | 1832 | 1833 | 1553 | 1828 | 1829 | 3108 | 3837 | 3959 | 3105 | 3780 | 1906, _) => {
            plain(Class::Config)
        }
        _ if state.starts_with("42") || state.starts_with("0A") => plain(Class::Config),
        _ => DbError::new(Class::Internal, format!("{message} (error {number})")),
    }
}

/// The cap on a transaction that this error is about. Galera and Vitess have no error numbers of their own.
fn transaction_limit(number: u16, message: &str) -> Option<&'static str> {
    let says = |phrases: &[&str]| Words::of(message).include(phrases);
    match number {
        3100 if message.contains("'before_commit'") => Some("group_replication_transaction_size_limit"),
        3231 => Some("group_replication_transaction_size_limit"),
        1197 => Some("max_binlog_cache_size"),
        1105 | 1180 if says(&["wsrep_max_ws_rows"]) => Some("wsrep_max_ws_rows"),
        1105 | 1180 if says(&["writeset size exceeded", "got error 90 "]) => Some("wsrep_max_ws_size"),
        1105 | 1317 | 10001 if says(&["vttablet"]) && says(&["exceeded timeout", "row count exceeded"]) => {
            Some("Vitess's transaction timeout or row limit")
        }
        _ => None,
    }
}

/// Callers take a missing table to be a staging table that was taken over. One that `sql` does not name is not.
pub fn name_trigger(error: DbError, sql: &str) -> DbError {
    let missing = error.message.strip_prefix("Table '").and_then(|rest| rest.strip_suffix("' doesn't exist"));
    let is_named = |table: &str| {
        // With its closing quote, so that `user` is not found in `users`.
        let unquoted = sql.replace("``", "`").replace("`.`", ".").to_lowercase();
        unquoted.contains(&format!("`{}`", table.to_lowercase()))
    };
    match missing.filter(|_| error.class == Class::MissingTable) {
        Some(table) if !is_named(table) => {
            DbError::new(Class::Config, format!("{error}. Fix or drop the trigger that uses it"))
        }
        _ => error,
    }
}
