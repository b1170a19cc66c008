//! Doris's MODIFY COLUMN runs in the background and knows few conversions. So the rows are copied to a twin with the
//! new type, which then takes the table's place in one step. Views and grants go by name, and stay.

use crate::model::change::Retype;
use crate::model::column::{Capacity, Column, TableName};
use crate::model::kind::Kind;
use crate::model::names::{self, Style};
use crate::store::error::{Class, DbError, DbResult};
use crate::store::sql::dialect::join;
use crate::store::sql::{Dialect, Session};

pub fn plan(session: &mut dyn Session, dialect: &dyn Dialect, change: &Retype) -> DbResult<Vec<String>> {
    if change.from.name == change.to.name {
        return Ok(Vec::from_iter(in_place(dialect, change)));
    }
    let columns = checked_columns(session, dialect, change)?;
    Ok(copy(dialect, change, &columns).into_iter().chain([swap(dialect, &change.table)]).collect())
}

fn checked_columns(session: &mut dyn Session, dialect: &dyn Dialect, change: &Retype) -> DbResult<Vec<Column>> {
    let table = &change.table;
    let stored = session.describe(&table.schema, &[&table.name])?.into_values().next();
    let stored = stored.ok_or_else(|| DbError::new(Class::MissingTable, format!("{table} is gone")))?;
    if (change.from.kind, change.to.kind) == (Kind::Number, Kind::Json) {
        check_digits(session, dialect, change)?;
    }
    Ok(stored.columns)
}

pub fn retype(session: &mut dyn Session, dialect: &dyn Dialect, change: &Retype) -> DbResult<()> {
    let table = &change.table;
    if change.from.name == change.to.name {
        return in_place(dialect, change).map_or(Ok(()), |update| session.execute(&update).map(drop));
    }
    let columns = checked_columns(session, dialect, change)?;
    let twin = twin(dialect, table);
    let mut replace = || {
        let mut copied = 0;
        for statement in copy(dialect, change, &columns) {
            copied = session.execute(&statement)?;
        }
        if session.count(&format!("SELECT count(*) FROM {}", dialect.table(table)))? != copied {
            return Err(DbError::new(Class::Transient, "another process wrote to the table while it was copied"));
        }
        session.execute(&swap(dialect, table)).map(drop)
    };
    replace().inspect_err(|_| {
        // If this fails too, the next try starts by dropping it.
        let _ = session.execute(&dialect.drop_table(&twin));
    })
}

/// JSON keeps a fraction as a float, and nothing would flag the rows that it rounds.
fn check_digits(session: &mut dyn Session, dialect: &dyn Dialect, change: &Retype) -> DbResult<()> {
    let Retype { table, column, from, .. } = change;
    if !matches!(from.capacity, Capacity::Digits { scale: 1.., .. }) {
        return Ok(());
    }
    let as_text =
        Retype { table: table.clone(), column: column.clone(), from: from.clone(), to: dialect.sql_type(Kind::Text) };
    let text = converted(&format!("abs({})", dialect.quote(column)), &as_text);
    let is_long = format!("{text} LIKE '%.%' AND length({text}) > {}", f64::DIGITS + 1);
    if session.count(&format!("SELECT count(*) FROM {} WHERE {is_long}", dialect.table(table)))? == 0 {
        return Ok(());
    }
    let cause =
        "JSON would round its fractions of more than 15 digits. Round or remove them, or restore the field's type";
    Err(DbError::new(Class::Config, cause))
}

fn twin(dialect: &dyn Dialect, table: &TableName) -> TableName {
    table.sibling(dialect.spell_table(&format!("_airbyte_retype_{}", names::digest(&table.name, 12)), Style::Airbyte))
}

/// For kinds that share a type.
pub fn in_place(dialect: &dyn Dialect, Retype { table, column, from, to }: &Retype) -> Option<String> {
    let (table, column) = (dialect.table(table), dialect.quote(column));
    ((from.kind, to.kind) == (Kind::Time, Kind::TimeTz))
        .then(|| format!("UPDATE {table} SET {column} = concat({column}, '+00:00') WHERE length({column}) = 15"))
}

/// The last statement copies the rows.
pub fn copy(dialect: &dyn Dialect, change: &Retype, columns: &[Column]) -> [String; 5] {
    let (table, twin) = (&change.table, twin(dialect, &change.table));
    let before = columns.iter().take_while(|column| column.name != change.column).last();
    let place = before.map_or("FIRST".to_owned(), |before| format!("AFTER {}", dialect.quote(&before.name)));
    let values = join(columns, ", ", |column| match dialect.quote(&column.name) {
        value if column.name == change.column => converted(&value, change),
        value => value,
    });
    [
        dialect.drop_table(&twin),
        format!("CREATE TABLE {} LIKE {}", dialect.table(&twin), dialect.table(table)),
        format!("ALTER TABLE {} DROP COLUMN {}", dialect.table(&twin), dialect.quote(&change.column)),
        format!("{} {place}", dialect.add_column(&twin, &Column::nullable(&change.column, change.to.clone()))),
        dialect.insert_select(&twin, columns, &format!("SELECT {values} FROM {}", dialect.table(table))),
    ]
}

pub fn swap(dialect: &dyn Dialect, table: &TableName) -> String {
    let twin = dialect.quote(&twin(dialect, table).name);
    format!("ALTER TABLE {} REPLACE WITH TABLE {twin} PROPERTIES ('swap' = 'false')", dialect.table(table))
}

pub fn converted(value: &str, Retype { from, to, .. }: &Retype) -> String {
    let cast = format!("CAST({value} AS string)");
    // Spelled as the values that will join them are.
    let text = match (from.kind, from.capacity) {
        (Kind::Boolean, _) => format!("CASE WHEN {value} THEN 'true' WHEN NOT {value} THEN 'false' END"),
        (Kind::Number, Capacity::Digits { scale: 1.., .. }) => format!("regexp_replace({cast}, '[.]?0+$', '')"),
        (Kind::Timestamp, _) => format!("replace({cast}, ' ', 'T')"),
        (Kind::TimestampTz, _) => format!("concat(replace({cast}, ' ', 'T'), 'Z')"),
        _ => cast,
    };
    match (from.kind, to.kind) {
        (_, Kind::Text) => text,
        (Kind::Boolean | Kind::Integer | Kind::Number, Kind::Json) => format!("CAST({text} AS json)"),
        (_, Kind::Json) => format!("CAST(json_quote({text}) AS json)"),
        _ => format!("CAST({value} AS {})", to.name),
    }
}
