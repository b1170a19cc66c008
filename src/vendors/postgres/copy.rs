//! `load_method: bulk`: binary COPY of the same encoded rows that an INSERT would carry.

use sqlx::PgConnection;

use super::dialect::PostgresDialect;
use super::encoder::wire_type;
use crate::model::column::{Column, TableName};
use crate::model::rows::Rows;
use crate::store::sql::Dialect;
use crate::store::sql::dialect::join;

/// The signature, then no flags and no extension.
const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const TRAILER: [u8; 2] = (-1_i16).to_be_bytes();
/// Small enough for the server to work on one piece while we prepare the next.
const PIECE_BYTES: usize = 128 << 10;

/// Gives one row if COPY would do what INSERT does, and keeps that so until the transaction ends.
///
/// COPY refuses row security, ignores rules, and reads the bytes as whatever type the
/// column has by now.
pub fn suitability(dialect: &PostgresDialect, table: &TableName, columns: &[Column]) -> String {
    let table = dialect.table(table);
    let sent =
        join(columns, ", ", |column| format!("({}, {})", dialect.literal(&column.name), wire_type(&column.sql_type).0));
    // We read nothing while sending, so a trigger's notices could fill the socket and block both sides.
    format!(
        "SET LOCAL client_min_messages = error; LOCK TABLE {table} IN ROW EXCLUSIVE MODE; \
         SELECT 1 FROM pg_class c WHERE c.oid = {}::regclass AND NOT c.relhasrules AND NOT row_security_active(c.oid) \
         AND ARRAY[{sent}]::text[] <@ ARRAY(\
           SELECT (attname, CASE WHEN atttypid IN (1042, 1043) THEN 25 ELSE atttypid END)::text FROM pg_attribute \
           WHERE attrelid = c.oid)",
        dialect.literal(&table)
    )
}

pub fn statement(dialect: &PostgresDialect, table: &TableName, columns: &[Column]) -> String {
    format!("COPY {} ({}) FROM STDIN (FORMAT binary)", dialect.table(table), dialect.column_list(columns))
}

pub async fn send(connection: &mut PgConnection, statement: &str, columns: usize, rows: Rows<'_>) -> sqlx::Result<u64> {
    let mut copy = connection.copy_in_raw(statement).await?;
    let mut piece = Vec::with_capacity(2 * PIECE_BYTES);
    piece.extend_from_slice(HEADER);
    for row in rows.iter() {
        piece.extend((columns as i16).to_be_bytes());
        for part in row.chunks(PIECE_BYTES) {
            piece.extend_from_slice(part);
            if piece.len() >= PIECE_BYTES {
                copy.send(&piece[..]).await?;
                piece.clear();
            }
        }
    }
    piece.extend(TRAILER);
    copy.send(piece).await?;
    copy.finish().await
}
