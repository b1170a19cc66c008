//! Reads Postgres's own catalog, which shows every table whatever our rights on it.

use std::collections::HashMap;

use super::dialect::{ANY_NUMERIC, MAX_NAME_BYTES, PostgresDialect};
use crate::destination::column::{Capacity, Column, Description, Index, SqlType};
use crate::destination::dialect::join;
use crate::destination::error::{Class, DbError, DbResult};
use crate::destination::session::{Retype, TextRows, fields};
use crate::destination::{Dialect, Session};
use crate::schema::kind::Kind;
use crate::value::json::Repertoire;

/// Types whose input the server refuses or keeps whole, though it may print it another way.
const LOSSLESS: [&str; 8] = ["uuid", "inet", "cidr", "macaddr", "bytea", "xml", "\"bit\"", "bit varying"];
/// `money` has 63 bits, of which its locale says how many digits follow the point.
const MONEY_DIGITS: i32 = 18;
const IS_TABLE: &str = "c.relkind IN ('r', 'p')";

pub fn list_tables(session: &mut dyn Session, dialect: &dyn Dialect, schema: &str) -> DbResult<Option<Vec<String>>> {
    let rows = session.query(&format!(
        "SELECT c.relname::text FROM pg_namespace n LEFT JOIN pg_class c ON c.relnamespace = n.oid AND {IS_TABLE} WHERE n.nspname = {}",
        dialect.literal(schema)
    ))?;
    Ok((!rows.is_empty()).then(|| rows.into_iter().flatten().flatten().collect()))
}

pub fn describe(
    session: &mut dyn Session,
    dialect: &PostgresDialect,
    schema: &str,
    tables: &[&str],
) -> DbResult<HashMap<String, Description>> {
    let wanted = format!(
        "c.relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = {}) AND {IS_TABLE} AND c.relname = ANY (ARRAY[{}]::name[])",
        dialect.literal(schema),
        join(tables, ", ", |table| dialect.literal(table))
    );
    // A domain is described as its base type, through any domains in between.
    let columns = session.query(&format!(
        "WITH RECURSIVE domains AS (\
           SELECT d.oid, d.typbasetype, d.typtypmod FROM pg_type d JOIN pg_type b ON b.oid = d.typbasetype AND b.typtype <> 'd' \
           UNION ALL SELECT d.oid, b.typbasetype, b.typtypmod FROM pg_type d JOIN domains b ON b.oid = d.typbasetype) \
         SELECT c.relname::text, a.attname::text, a.attisdropped, format_type(b.id, -1), format_type(b.id, b.modifier), b.modifier \
         FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 \
         LEFT JOIN domains d ON d.oid = a.atttypid \
         CROSS JOIN LATERAL (SELECT coalesce(d.typbasetype, a.atttypid) AS id, coalesce(d.typtypmod, a.atttypmod) AS modifier) b \
         WHERE {wanted} ORDER BY a.attnum"
    ))?;
    let indexes: TextRows = session.query(&format!(
        "SELECT c.relname::text, x.relname::text, i.indisunique OR i.indisexclusion, a.attname::text \
         FROM pg_class c JOIN pg_index i ON i.indrelid = c.oid AND i.indisvalid JOIN pg_class x ON x.oid = i.indexrelid \
         LEFT JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = i.indkey[0] AND i.indpred IS NULL \
           AND x.relam = (SELECT oid FROM pg_am WHERE amname = 'btree') \
         WHERE {wanted}"
    ))?;

    let mut described: HashMap<String, Description> = HashMap::new();
    for [table, column, dropped, base, name, modifier] in columns.into_iter().map(fields) {
        let table = described.entry(table).or_default();
        match dropped.as_str() {
            "t" => table.dropped_columns += 1,
            _ => {
                let mut sql_type = sql_type(dialect.repertoire, base, name, modifier.parse().unwrap_or(-1));
                sql_type.capacity = match sql_type.capacity {
                    Capacity::Characters(length) if dialect.stores_bytes => Capacity::Bytes(length),
                    Capacity::Padded { length, .. } => Capacity::Padded { length, counts_bytes: dialect.stores_bytes },
                    _ if sql_type.name == "money" => {
                        let scale = session.integer("SELECT scale(0::money::numeric)")?.unwrap_or(0) as i32;
                        Capacity::Digits { whole: MONEY_DIGITS - scale, scale }
                    }
                    capacity => capacity,
                };
                table.columns.push(Column::nullable(column, sql_type));
            }
        }
    }
    for [table, name, unique, first] in indexes.into_iter().map(fields) {
        let index = Index { name, unique: unique == "t", leads_with: Some(first).filter(|first| !first.is_empty()) };
        described.entry(table).or_default().indexes.push(index);
    }
    Ok(described)
}

pub fn sql_type(repertoire: Repertoire, base: String, mut name: String, modifier: i32) -> SqlType {
    let fraction = Capacity::Fraction(u8::try_from(modifier).unwrap_or(6));
    // Lengths and precisions are stored with four added.
    let packed = Some(modifier - 4).filter(|packed| *packed >= 0);
    let (kind, capacity) = match base.as_str() {
        "boolean" => (Kind::Boolean, Capacity::Unbounded),
        "smallint" => (Kind::Integer, Capacity::SignedBits(16)),
        "integer" => (Kind::Integer, Capacity::SignedBits(32)),
        "bigint" => (Kind::Integer, Capacity::SignedBits(64)),
        "real" => (Kind::Number, Capacity::Float32),
        "double precision" => (Kind::Number, Capacity::Float64),
        "numeric" => (Kind::Number, packed.map_or(ANY_NUMERIC, numeric_digits)),
        // Sent as a number: as text, its point would mean what the server's locale says.
        "money" => (Kind::Number, Capacity::Unbounded),
        "bpchar" => {
            let padded = |length| Capacity::Padded { length: length as u32, counts_bytes: false };
            (Kind::Text, packed.map_or(Capacity::Trimmed(u32::MAX), padded))
        }
        "name" => (Kind::Other, Capacity::Bytes(MAX_NAME_BYTES as u32)),
        "\"char\"" => (Kind::Other, Capacity::Bytes(1)),
        "text" | "character varying" => {
            (Kind::Text, packed.map_or(Capacity::Unbounded, |length| Capacity::Characters(length as u32)))
        }
        "date" => (Kind::Date, Capacity::Unbounded),
        "timestamp without time zone" => (Kind::Timestamp, fraction),
        "timestamp with time zone" => (Kind::TimestampTz, fraction),
        "time without time zone" => (Kind::Time, fraction),
        "time with time zone" => (Kind::TimeTz, fraction),
        "json" | "jsonb" => (Kind::Json, Capacity::Unbounded),
        _ if LOSSLESS.contains(&base.as_str()) => {
            // A cast to a type with a length would cut the value in silence.
            name = base;
            (Kind::Other, Capacity::Unbounded)
        }
        _ => (Kind::Other, Capacity::Unknown),
    };
    SqlType { name: name.into(), kind, capacity, repertoire, spells: None }
}

/// The precision is in the high half, and the scale, which may be negative, in the low eleven bits.
fn numeric_digits(packed: i32) -> Capacity {
    let scale = ((packed & 0x7ff) ^ 0x400) - 0x400;
    Capacity::Digits { whole: (packed >> 16) - scale, scale }
}

/// The views that use the column, each as the word that DROP takes and its quoted name. Unless they may be dropped,
/// any such view is an error.
pub fn views_to_drop(
    session: &mut dyn Session,
    dialect: &dyn Dialect,
    Retype { table, column, .. }: &Retype,
    drop_views: bool,
) -> DbResult<Vec<[String; 2]>> {
    let rows = session.query(&format!(
        "SELECT DISTINCT CASE v.relkind WHEN 'm' THEN 'MATERIALIZED VIEW' ELSE 'VIEW' END, quote_ident(n.nspname) || '.' || quote_ident(v.relname) \
         FROM pg_attribute a JOIN pg_class c ON c.oid = a.attrelid JOIN pg_namespace s ON s.oid = c.relnamespace \
         JOIN pg_depend d ON d.refobjid = a.attrelid AND d.refobjsubid = a.attnum \
         JOIN pg_class k ON k.oid = d.classid AND k.relname = 'pg_rewrite' \
         JOIN pg_rewrite r ON r.oid = d.objid JOIN pg_class v ON v.oid = r.ev_class AND v.relkind IN ('v', 'm') \
         JOIN pg_namespace n ON n.oid = v.relnamespace \
         WHERE s.nspname = {} AND c.relname = {} AND a.attname = {} ORDER BY 2",
        dialect.literal(&table.schema),
        dialect.literal(&table.name),
        dialect.literal(column)
    ))?;
    let views: Vec<[String; 2]> = rows.into_iter().map(fields).collect();
    if views.is_empty() || drop_views {
        return Ok(views);
    }
    let views = join(&views, ", ", |[_, name]| name.clone());
    Err(DbError::new(Class::Config, format!("the view {views} depends on it. Drop the view, or turn on drop_cascade")))
}
