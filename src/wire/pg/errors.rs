use sqlx::postgres::PgDatabaseError;

use crate::store::error::{Class, DbError, Words};

const CHECK_LOGIN: &str = "Check username and password, and that the server admits this user from this address";
const CHECK_DATABASE: &str = "Create it, or correct the database setting";

/// Never uses the error's detail, which shows the row.
pub fn from_server(error: &PgDatabaseError) -> DbError {
    let (code, message) = (error.code(), error.message());
    let hint = |hint: &str| DbError::new(Class::Config, format!("{message}. {hint}"));
    let words = Words::of(message);
    let mentions = |phrases: &[&str]| words.include(phrases);
    let in_function =
        error.r#where().and_then(|context| context.lines().find_map(|line| line.strip_prefix("PL/pgSQL function ")));
    let function = in_function.and_then(|rest| rest.split(" line ").next()).unwrap_or("of a trigger");
    let quoting_the_row =
        |class, cause: String| DbError { quotation: Some(message.to_owned()), ..DbError::new(class, cause) };
    match (code, code.get(..2).unwrap_or_default()) {
        _ if error.routine() == Some("exec_stmt_raise") => {
            let class = if code.starts_with("40") { Class::Transient } else { Class::Rejected };
            quoting_the_row(class, format!("the function {function} raised an error"))
        }
        // Postgres shows the value after a colon or in quotes.
        (_, "22") => {
            let is_of_value = |c: char| !(c.is_ascii_alphabetic() || " /_".contains(c));
            let cause = match message.split_once(": ") {
                Some((cause, _)) if error.routine() == Some("enum_in") => cause,
                _ => message.split(is_of_value).next().unwrap_or_default(),
            };
            quoting_the_row(Class::Rejected, format!("a value was refused (SQLSTATE {code}, {})", cause.trim_end()))
        }
        // A statement that a function put together may hold the row's values, even as names.
        (_, "42" | "3F") if in_function.is_some_and(|rest| rest.ends_with("EXECUTE")) => quoting_the_row(
            Class::Config,
            format!("a statement of the function {function} failed (SQLSTATE {code}); the server's log has the cause"),
        ),
        (_, "P0") => quoting_the_row(Class::Rejected, format!("a value was refused (SQLSTATE {code})")),
        (_, "23" | "44") | ("54000", _) => DbError::new(Class::Rejected, message),
        ("42501", _) if error.routine() == Some("ExecWithCheckOptions") => DbError::new(Class::Rejected, message),
        ("42P01", _) if in_function.is_none() => DbError::new(Class::MissingTable, message),
        ("42501", _) if message.starts_with("permission denied for database ") => {
            hint("Create the schema yourself, or GRANT CREATE ON DATABASE to this user")
        }
        ("42501", _) if message.starts_with("permission denied for schema ") => {
            hint("GRANT USAGE, CREATE ON SCHEMA to this user")
        }
        ("42501", _) => hint("Make this user the table's owner, or GRANT SELECT, INSERT, UPDATE, DELETE on it"),
        // PgBouncer gives this one code to all of its errors.
        ("08P01", _) if mentions(&["authentication failed", "no such user", "login rejected"]) => hint(CHECK_LOGIN),
        ("08P01", _) if mentions(&["no such database", "? does not exist"]) => hint(CHECK_DATABASE),
        ("08P01", _) if mentions(&["ssl required"]) => hint("Turn ssl on"),
        ("08P01", _) if mentions(&["unsupported startup parameter"]) => hint("Remove options from jdbc_url_params"),
        ("08P01", _) if mentions(&["statement pooling", "transaction blocks not allowed"]) => {
            hint("Set the pooler's pool_mode to transaction or session")
        }
        // It does not say whether its server is down or has refused it.
        ("08P01", _) if mentions(&["server_login_retry", "cannot connect to server"]) => DbError::new(
            Class::Transient,
            format!("{message}. Check that the database exists, and look in the pooler's log"),
        ),
        (_, "28") => hint(CHECK_LOGIN),
        ("3D000", _) => hint(CHECK_DATABASE),
        ("25006", _) => DbError::new(Class::ReadOnly, format!("{message}. Point host at the primary server")),
        ("55000", _) if error.routine() == Some("CheckCmdReplicaIdentity") => {
            let quoted = message.find('"').zip(message.rfind('"'));
            let table = quoted.map_or("...", |(first, last)| &message[first..=last]);
            hint(&format!("A publication covers it: run ALTER TABLE {table} REPLICA IDENTITY FULL in its schema"))
        }
        (_, "08" | "40" | "53" | "57" | "58") | ("55P03" | "25P03", _) => DbError::new(Class::Transient, message),
        (_, "0A" | "2B" | "3F" | "42" | "54" | "55") => DbError::new(Class::Config, message),
        _ => DbError::new(Class::Internal, format!("{message} (SQLSTATE {code})")),
    }
}
