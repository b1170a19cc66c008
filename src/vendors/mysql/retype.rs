//! Changes a column's type. DDL commits, so each statement must leave the table fit for use.
//!
//! Where the server's own conversion would not do, it computes the new values into an invisible column, and keeps
//! them current. One ALTER then puts that column in the old one's place.

use super::catalog::{self, StoredIndex};
use super::dialect::{CONVERTED, MysqlDialect, PREFIX_CHARACTERS};
use super::server::Flavor;
use super::{expressions, types};
use crate::model::change::Retype;
use crate::model::column::Column;
use crate::model::kind::Kind;
use crate::store::error::{Class, DbError, DbResult};
use crate::store::sql::Dialect;
use crate::store::sql::dialect::join;
use crate::wire::mysql::connection::Connection;

pub fn apply(connection: &mut Connection, dialect: &MysqlDialect, change: &Retype) -> DbResult<()> {
    plan(connection, dialect, change)?.into_iter().try_for_each(|sql| connection.execute(sql).map(drop))
}

pub fn plan(connection: &mut Connection, dialect: &MysqlDialect, change: &Retype) -> DbResult<Vec<String>> {
    if change.from.name == change.to.name {
        return Ok(Vec::new());
    }
    let columns = catalog::comments(connection, &change.table)?;
    let indexes = catalog::indexes_of(connection, dialect.server.flavor, &change.table)?;
    statements(dialect, change, &columns, &indexes)
}

/// `columns` holds each column's name and comment.
pub fn statements(
    dialect: &MysqlDialect,
    change: &Retype,
    columns: &[[String; 2]],
    indexes: &[StoredIndex],
) -> DbResult<Vec<String>> {
    let (alter, old) = (format!("ALTER TABLE {}", dialect.table(&change.table)), dialect.quote(&change.column));
    let position = columns.iter().position(|[name, _]| *name == change.column);
    let new = Column::nullable(&change.column, change.to.clone());
    let comment = position.map_or("", |position| &columns[position][1]);
    let definition = format!("{} COMMENT {}", dialect.column_definition(&new), dialect.literal(comment));
    let Some(converted) = conversion(dialect, change) else {
        return Ok(vec![format!("{alter} MODIFY {definition}")]);
    };

    let place = match position.and_then(|position| columns[..position].iter().rfind(|[name, _]| name != CONVERTED)) {
        Some([before, _]) => format!("AFTER {}", dialect.quote(before)),
        None => "FIRST".to_owned(),
    };
    let mut swap = vec![format!("DROP {old}"), format!("CHANGE {CONVERTED} {definition} {place}")];
    for index in indexes.iter().filter(|index| index.parts.iter().any(|part| part.column == change.column)) {
        swap.push(remake_index(dialect, index, &new)?);
    }
    let left_by_a_crash =
        columns.iter().any(|[name, _]| name == CONVERTED).then(|| format!("{alter} DROP {CONVERTED}"));
    let sql_type = types::in_ddl(&change.to, dialect.server.flavor);
    let add = format!("{alter} ADD {CONVERTED} {sql_type} AS ({converted}) STORED INVISIBLE");
    Ok(left_by_a_crash.into_iter().chain([add, format!("{alter} {}", swap.join(", "))]).collect())
}

/// None where the server converts rightly by itself.
fn conversion(dialect: &MysqlDialect, Retype { column, from, to, .. }: &Retype) -> Option<String> {
    let column = dialect.quote(column);
    match (from.kind, to.kind) {
        // From text, MySQL would read it as a double.
        (Kind::Number, Kind::Json) if dialect.server.flavor == Flavor::Mysql => Some(format!("cast({column} AS JSON)")),
        (_, Kind::Json) => Some(expressions::as_json_text(&column, from)),
        (_, Kind::Text) => Some(expressions::as_text(&column, from)),
        (_, Kind::TimeTz) => Some(format!("concat(cast({column} AS TIME(6)), '+00:00')")),
        _ => None,
    }
}

fn remake_index(dialect: &MysqlDialect, index: &StoredIndex, new: &Column) -> DbResult<String> {
    let is_plain = index.is_usable && index.parts.iter().all(|part| !part.column.is_empty());
    if index.name == "PRIMARY" || !is_plain || !dialect.can_index(new) {
        let message = format!("the index {:?} cannot cover the new type. Drop the index", index.name);
        return Err(DbError::new(Class::Config, message));
    }
    let parts = join(&index.parts, ", ", |part| {
        let prefix = match part.prefix.as_str() {
            "" if part.column == new.name && new.kind() != Kind::TimeTz => format!("({PREFIX_CHARACTERS})"),
            "" => String::new(),
            prefix => format!("({prefix})"),
        };
        format!("{}{prefix}{}", dialect.quote(&part.column), if part.descending { " DESC" } else { "" })
    });
    let (name, unique) = (dialect.quote(&index.name), if index.unique { "UNIQUE " } else { "" });
    Ok(format!("DROP INDEX {name}, ADD {unique}INDEX {name} ({parts})"))
}
