//! A multi-row INSERT of one binary array a column.

use std::cell::RefCell;

use sqlx::encode::IsNull;
use sqlx::error::BoxDynError;
use sqlx::postgres::types::Oid;
use sqlx::postgres::{PgArgumentBuffer, PgArguments, PgTypeInfo};
use sqlx::{Arguments, Encode, Postgres, Type};

use super::dialect::PostgresDialect;
use super::encoder::{JSONB, TEXT, wire_type};
use crate::model::column::{Capacity, Column, SqlType, TableName};
use crate::model::form::Form;
use crate::model::kind::Kind;
use crate::model::rows::Rows;
use crate::model::value::array_literal;
use crate::store::sql::Dialect;
use crate::store::sql::dialect::join;

const META: &str = "_airbyte_meta";

/// `uniform` says which columns have one value for all rows. Those are sent, and parsed by the server, once.
pub fn statement(dialect: &PostgresDialect, table: &TableName, columns: &[Column], uniform: &[bool]) -> String {
    let cast =
        |column: &Column| if travels_as_text(column) { format!("::{}", column.sql_type.name) } else { String::new() };
    let meta =
        columns.iter().position(|column| column.name == META).filter(|_| columns.iter().any(is_judged_by_server));
    let sent = join(columns.iter().zip(uniform).zip(1..), ", ", |((column, uniform), number)| {
        let cast = if meta.is_some() && is_judged_by_server(column) { String::new() } else { cast(column) };
        // In the select list the arrays are read in step; `FROM unnest(..)` would first copy them to a tuple store.
        if *uniform { format!("(SELECT (${number})[1]{cast})") } else { format!("unnest(${number}){cast}") }
    });
    let Some(meta) = meta else { return dialect.insert_select(table, columns, &format!("SELECT {sent}")) };
    let values = join(columns.iter().enumerate(), ", ", |(position, column)| match is_judged_by_server(column) {
        _ if position == meta => flagged_meta(dialect, columns, meta),
        true => read(&format!("c{position}"), &column.sql_type),
        false => format!("c{position}"),
    });
    let names = join(0..columns.len(), ", ", |position| format!("c{position}"));
    dialect.insert_select(table, columns, &format!("SELECT {values} FROM (SELECT {sent}) sent ({names})"))
}

fn is_judged_by_server(column: &Column) -> bool {
    column.sql_type.capacity == Capacity::Unknown
}

fn is_our_literal(text: &str) -> String {
    format!("ascii({text}) = {}", u32::from(array_literal::OURS))
}

fn read(text: &str, sql_type: &SqlType) -> String {
    let name = &sql_type.name;
    match &sql_type.form {
        // Read as money, a point would mean what the server's locale says.
        Form::Array(element) if element.name == "money" => {
            format!("CASE WHEN {} THEN {text}::numeric[]::{name} ELSE {text}::{name} END", is_our_literal(text))
        }
        _ => format!("{text}::{name}"),
    }
}

/// In an array that we have spelled, only elements of a type that we do not know are left to judge.
fn is_changed(text: &str, sql_type: &SqlType) -> String {
    let stored = format!("{text}::{}", sql_type.name);
    let Form::Array(element) = &sql_type.form else { return format!("{stored}::text <> {text}") };
    let by_element = match element.capacity {
        Capacity::Unknown => format!("{stored}::text[] <> {text}::text[]"),
        _ => "FALSE".to_owned(),
    };
    format!("CASE WHEN {} THEN {by_element} ELSE {stored}::text <> {text} END", is_our_literal(text))
}

fn as_sent(text: &str, sql_type: &SqlType) -> String {
    match sql_type.form {
        Form::Array(_) => {
            format!("CASE WHEN {} THEN to_json({text}::text[]) ELSE to_json({text}) END", is_our_literal(text))
        }
        _ => format!("to_json({text})"),
    }
}

/// The row's meta, with a change for each value that its type prints otherwise than it was sent.
fn flagged_meta(dialect: &PostgresDialect, columns: &[Column], meta: usize) -> String {
    let judged = columns.iter().enumerate().filter(|(_, column)| is_judged_by_server(column));
    let changes = join(judged, " || ", |(position, column)| {
        format!(
            "CASE WHEN {} THEN jsonb_build_array(jsonb_build_object(\
               'field', {}, 'change', 'TRUNCATED', 'reason', 'DESTINATION_SERIALIZATION_ERROR', \
               'original', left({}::text, 4096))) ELSE '[]' END",
            is_changed(&format!("c{position}"), &column.sql_type),
            dialect.literal(&column.name),
            as_sent(&format!("c{position}"), &column.sql_type)
        )
    });
    format!("jsonb_set(c{meta}::jsonb, '{{changes}}', (c{meta}::jsonb -> 'changes') || {changes})")
}

/// In a jsonb array, the server would keep every value's parse tree in memory until the statement ends.
fn travels_as_text(column: &Column) -> bool {
    (column.kind() == Kind::Other && !column.sql_type.form.is_binary()) || wire_type(&column.sql_type) == JSONB
}

/// Turns rows into arrays, in the copy that the driver needs anyway. Also says which columns are uniform.
pub fn arrays(columns: &[Column], rows: Rows) -> Result<(PgArguments, Vec<bool>), BoxDynError> {
    let unread: RefCell<Vec<_>> = RefCell::new(rows.iter().collect());
    let (mut arguments, mut uniform) = (PgArguments::default(), Vec::with_capacity(columns.len()));
    arguments.reserve(columns.len(), rows.bytes().len() + 24 * columns.len());
    for column in columns {
        // One array must give the number of rows.
        let must_vary = uniform.len() + 1 == columns.len() && !uniform.contains(&false);
        let is_uniform = !must_vary && rows.count() > 1 && start_alike(&unread.borrow())?;
        let stored_as = wire_type(&column.sql_type);
        let (element, array) = if travels_as_text(column) { TEXT } else { stored_as };
        arguments.add(NextColumn { unread: &unread, element, array, is_uniform, has_version: stored_as == JSONB })?;
        uniform.push(is_uniform);
    }
    Ok((arguments, uniform))
}

fn split_field(row: &[u8]) -> Result<(&[u8], &[u8]), BoxDynError> {
    let split =
        row.first_chunk().and_then(|length| row.split_at_checked(4 + i32::from_be_bytes(*length).max(0) as usize));
    split.ok_or_else(|| "a row has too few fields".into())
}

fn start_alike(rows: &[&[u8]]) -> Result<bool, BoxDynError> {
    let (field, _) = split_field(rows[0])?;
    Ok(rows[1..].iter().all(|row| row.starts_with(field)))
}

/// Encodes as an array of the first unread field of each row.
struct NextColumn<'a, 'rows> {
    unread: &'a RefCell<Vec<&'rows [u8]>>,
    element: u32,
    array: u32,
    is_uniform: bool,
    /// The byte before a jsonb value's text.
    has_version: bool,
}

impl Type<Postgres> for NextColumn<'_, '_> {
    fn type_info() -> PgTypeInfo {
        PgTypeInfo::with_name("anyarray")
    }
}

impl Encode<'_, Postgres> for NextColumn<'_, '_> {
    fn produces(&self) -> Option<PgTypeInfo> {
        Some(PgTypeInfo::with_oid(Oid(self.array)))
    }

    fn encode_by_ref(&self, out: &mut PgArgumentBuffer) -> Result<IsNull, BoxDynError> {
        let (mut rows, out) = (self.unread.borrow_mut(), &mut **out);
        let sent = if self.is_uniform { 1 } else { rows.len() };
        let (dimensions, may_hold_nulls, lower_bound) = (1, 1, 1);
        for field in [dimensions, may_hold_nulls, self.element, sent as u32, lower_bound] {
            out.extend(field.to_be_bytes());
        }
        let mut field: &[u8] = &[];
        for row in &mut rows[..sent] {
            (field, *row) = split_field(row)?;
            match field.get(5..).filter(|_| self.has_version) {
                Some(text) => {
                    out.extend((text.len() as u32).to_be_bytes());
                    out.extend_from_slice(text);
                }
                None => out.extend_from_slice(field),
            }
        }
        rows[sent..].iter_mut().for_each(|row| *row = &row[field.len()..]);
        Ok(IsNull::No)
    }
}
