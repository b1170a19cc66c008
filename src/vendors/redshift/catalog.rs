//! Reads the catalog that Redshift inherited from Postgres 8. These queries run on the leader node alone, and take
//! no snapshot.

use std::collections::HashMap;

use super::types::CHARSET;
use crate::model::column::{Capacity, Column, Description, Fill, SqlType};
use crate::model::form::Form;
use crate::model::kind::Kind;
use crate::model::value::json::Charset;
use crate::store::error::DbResult;
use crate::store::sql::dialect::join;
use crate::store::sql::session::fields;
use crate::store::sql::{Dialect, Session};
use crate::wire::pg::catalog as postgres;

pub fn describe(
    session: &mut dyn Session,
    dialect: &dyn Dialect,
    schema: &str,
    tables: &[&str],
) -> DbResult<HashMap<String, Description>> {
    let columns = session.query(&format!(
        "SELECT c.relname, a.attname, a.attnotnull, y.typname, a.atttypmod, a.atthasdef \
         FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace JOIN pg_attribute a ON a.attrelid = c.oid \
         JOIN pg_type y ON y.oid = a.atttypid \
         WHERE n.nspname = {} AND c.relkind = 'r' AND c.relname IN ({}) AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum",
        dialect.literal(schema),
        join(tables, ", ", |table| dialect.literal(table))
    ))?;
    let mut described: HashMap<String, Description> = HashMap::new();
    for [table, name, required, type_name, modifier, has_default] in columns.into_iter().map(fields) {
        let sql_type = sql_type(dialect, &type_name, modifier.parse().unwrap_or(-1));
        let table = described.entry(table).or_default();
        table.filled.extend((has_default == "t").then(|| (name.clone(), Fill::Default)));
        table.columns.push(Column { name, sql_type, required: required == "t" });
    }
    Ok(described)
}

/// From the catalog's own name for a type, as Redshift does not promise `format_type`.
fn sql_type(dialect: &dyn Dialect, catalog_name: &str, modifier: i32) -> SqlType {
    let base = match catalog_name {
        "super" => return dialect.sql_type(Kind::Json),
        "varbyte" => return varbyte(modifier),
        "bool" => "boolean",
        "int2" => "smallint",
        "int4" => "integer",
        "int8" => "bigint",
        "float4" => "real",
        "float8" => "double precision",
        "varchar" => "character varying",
        "timestamp" => "timestamp without time zone",
        "timestamptz" => "timestamp with time zone",
        "time" => "time without time zone",
        "timetz" => "time with time zone",
        other => other,
    };
    // CHAR holds single-byte characters only.
    let charset = if base == "bpchar" { Charset { last: '\x7f', ..CHARSET } } else { CHARSET };
    let found = postgres::sql_type(charset, base.to_owned(), base.to_owned(), modifier);
    match found.capacity {
        Capacity::Characters(length) => {
            SqlType { name: format!("{base}({length})").into(), capacity: Capacity::Bytes(length), ..found }
        }
        Capacity::Padded { length, .. } => SqlType { name: format!("{base}({length})").into(), ..found },
        Capacity::Digits { whole, scale } => {
            SqlType { name: format!("{base}({},{scale})", whole + scale).into(), ..found }
        }
        _ => found,
    }
}

fn varbyte(modifier: i32) -> SqlType {
    // As with VARCHAR, the length is stored with four added.
    let length = u32::try_from(modifier - 4).unwrap_or(64_000);
    let (name, capacity) = (format!("varbyte({length})").into(), Capacity::Bytes(length));
    SqlType { name, kind: Kind::Other, capacity, charset: Charset::UNICODE, spells: None, form: Form::Base64 }
}
