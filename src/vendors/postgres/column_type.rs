//! What a stored type holds on this server, and for an array what its elements hold.

use super::dialect::PostgresDialect;
use crate::model::column::{Capacity, SqlType};
use crate::model::form::Form;
use crate::model::value::json::Charset;
use crate::store::error::DbResult;
use crate::store::sql::session::fields;
use crate::store::sql::{Dialect, Session};
use crate::wire::pg::catalog::sql_type;

/// `money` has 63 bits, of which its locale says how many digits follow the point.
const MONEY_DIGITS: i32 = 18;

/// From `format_type` without and with the modifier, and the modifier.
pub fn read(session: &mut dyn Session, dialect: &PostgresDialect, found: [String; 3]) -> DbResult<SqlType> {
    let mut whole = scalar(session, dialect, found.clone())?;
    if found[0].ends_with("[]") {
        let element = element(session, dialect, found.map(|part| part.trim_end_matches("[]").to_owned()))?;
        whole.form = element.map_or(Form::Plain, |element| Form::Array(Box::new(element)));
    }
    Ok(whole)
}

fn scalar(
    session: &mut dyn Session,
    dialect: &PostgresDialect,
    [base, name, modifier]: [String; 3],
) -> DbResult<SqlType> {
    let mut found = sql_type(dialect.charset, base, name, modifier.parse().unwrap_or(-1));
    found.capacity = match found.capacity {
        Capacity::Characters(length) if dialect.stores_bytes => Capacity::Bytes(length),
        Capacity::Padded { length, .. } => Capacity::Padded { length, counts_bytes: dialect.stores_bytes },
        _ if found.name == "money" => {
            let scale = session.integer("SELECT scale(0::money::numeric)")?.unwrap_or(0) as i32;
            Capacity::Digits { whole: MONEY_DIGITS - scale, scale }
        }
        capacity => capacity,
    };
    Ok(if found.name == "bytea" { SqlType { form: Form::Base64, charset: Charset::UNICODE, ..found } } else { found })
}

/// `None` for the few types, such as `box`, whose elements are not parted by commas.
fn element(session: &mut dyn Session, dialect: &PostgresDialect, found: [String; 3]) -> DbResult<Option<SqlType>> {
    let mut element = scalar(session, dialect, found.clone())?;
    if element.capacity == Capacity::Unknown {
        let base = session.query(&format!(
            "WITH RECURSIVE chain AS (\
               SELECT oid, -1 AS modifier, typbasetype, typtypmod, typdelim FROM pg_type \
               WHERE typarray <> 0 AND format_type(oid, -1) = {} \
               UNION ALL SELECT b.oid, d.typtypmod, b.typbasetype, b.typtypmod, b.typdelim \
               FROM chain d JOIN pg_type b ON b.oid = d.typbasetype) \
             SELECT format_type(oid, -1), format_type(oid, modifier), modifier FROM chain WHERE typbasetype = 0 AND typdelim = ','",
            dialect.literal(&found[0])
        ))?;
        let Some(base) = base.into_iter().next() else { return Ok(None) };
        element = scalar(session, dialect, fields(base))?;
    }
    // The cast to the array's type cuts and pads a bit string in silence.
    if matches!(&*element.name, "\"bit\"" | "bit varying") {
        element.capacity = Capacity::Unknown;
    }
    Ok(Some(element))
}
