use rusqlite::{Error, ErrorCode, ffi};

use crate::store::error::{Class, DbError};

/// `ON DELETE RESTRICT` is a trigger inside.
const RESTRICTED: &str = "FOREIGN KEY constraint failed";

impl From<Error> for DbError {
    fn from(error: Error) -> Self {
        let (failure, message) = match error {
            Error::SqliteFailure(failure, message) => (failure, message.unwrap_or_else(|| failure.to_string())),
            // This one's own text would include the whole statement.
            Error::SqlInputError { error, msg, .. } => (error, msg),
            other => return Self::new(Class::Internal, other.to_string()),
        };
        let class = match failure.code {
            _ if failure.extended_code.get() == ffi::SQLITE_CONSTRAINT_TRIGGER && message != RESTRICTED => {
                return Self { quotation: Some(message), ..Self::new(Class::Rejected, "a trigger raised an error") };
            }
            ErrorCode::ConstraintViolation | ErrorCode::TooBig | ErrorCode::TypeMismatch => Class::Rejected,
            ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked => {
                return Self::new(
                    Class::Transient,
                    format!("{message}: another program has a transaction open on the file"),
                );
            }
            ErrorCode::DiskFull | ErrorCode::SystemIoFailure => {
                return Self::new(
                    Class::Exhausted,
                    format!(
                        "{message}. Check that the disk has room, also in TMPDIR, where a merge sorts, and any limit on a file's size"
                    ),
                );
            }
            _ if message.starts_with("no such table") => Class::MissingTable,
            ErrorCode::CannotOpen
            | ErrorCode::NotADatabase
            | ErrorCode::DatabaseCorrupt
            | ErrorCode::ReadOnly
            | ErrorCode::PermissionDenied => Class::Config,
            _ => Class::Internal,
        };
        Self::new(class, message)
    }
}
