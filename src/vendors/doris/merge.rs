//! One INSERT that writes the new rows and, with Doris's delete sign, removes the old. Readers see all of it or none.

use crate::model::column::{Column, Description};
use crate::model::stream::Replaces;
use crate::store::sql::dialect::join;
use crate::store::sql::merge::{Merge, PLACE};

const DELETE_SIGN: &str = "__DORIS_DELETE_SIGN__";

/// What the statement does beside merging.
pub struct Rewrite<'a> {
    pub stored: &'a Description,
    pub replaces: Replaces,
    /// The stored rows that go, as a condition on unqualified columns.
    pub replaced: &'a str,
}

pub fn statement(merge: &Merge, rewrite: &Rewrite) -> String {
    let dialect = merge.dialect;
    let (table, staging, filter) = (dialect.table(merge.table), dialect.table(merge.staging), merge.filter);
    let staged = format!("SELECT {} FROM {staging} s WHERE {filter}", merge.values("s"));
    let replaced = format!("SELECT * FROM {table} WHERE {}", rewrite.replaced);
    match (merge.key, rewrite.replaces) {
        ([], Replaces::Nothing) => dialect.insert_select(merge.table, merge.columns, &staged),
        // Fills temporary partitions and swaps them in, so it leaves no deleted rows for Doris to clear away.
        ([], Replaces::Everything) => {
            format!("INSERT OVERWRITE TABLE {table} ({}) {staged}", dialect.column_list(merge.columns))
        }
        ([], _) => exchange(merge, rewrite, merge.columns, &format!("incoming AS ({staged})"), &[replaced]),
        _ => deduplicate(merge, rewrite, replaced),
    }
}

/// Of `alias` and `s`. `<=>` takes null to equal null, and is still a hash join.
pub fn same_key(merge: &Merge, alias: &str) -> String {
    join(merge.key, " AND ", |column| format!("{} <=> {}", merge.identity(alias, column), merge.identity("s", column)))
}

fn deduplicate(merge: &Merge, rewrite: &Rewrite, replaced: String) -> String {
    let dialect = merge.dialect;
    let (table, staging, filter) = (dialect.table(merge.table), dialect.table(merge.staging), merge.filter);
    let (is_delete, wins) = (merge.is_delete(), merge.staged_wins());
    let same_key = |alias: &str| same_key(merge, alias);
    let ranked = |alias: &str| {
        let (key, order) = (merge.key_of(alias), merge.newest_first(alias));
        format!("SELECT {alias}.*, row_number() OVER (PARTITION BY {key} ORDER BY {order}) AS {PLACE}")
    };
    let is_replacing = rewrite.replaces != Replaces::Nothing;
    let staying =
        if is_replacing { format!("(SELECT * FROM {table} WHERE NOT ({}))", rewrite.replaced) } else { table };

    // A row is written whole, so the columns that this sync does not fill are copied from the row that it replaces.
    let is_staged = |stored: &Column| merge.columns.iter().any(|column| is_named(column, &stored.name));
    let unfilled = rewrite.stored.columns.iter().filter(|column| !is_staged(column));
    let columns: Vec<Column> = merge.columns.iter().chain(unfilled).cloned().collect();
    let values = join(columns.iter().enumerate(), ", ", |(position, column)| {
        let [staged, stored] = ["s", "t"].map(|alias| merge.of(alias, column));
        match rewrite.stored.defaults.get(&column.name) {
            _ if position < merge.columns.len() => staged,
            Some(default) => format!("if(t.{PLACE} IS NULL, {default}, {stored}) AS {}", dialect.quote(&column.name)),
            None => stored,
        }
    });

    let newest = format!("known t ON {} AND t.{PLACE} = 1", same_key("t"));
    let steps = format!(
        "winner AS (SELECT * FROM ({staged} FROM {staging} s WHERE {filter}) s WHERE {PLACE} = 1), \
         known AS ({stored} FROM {staying} t LEFT SEMI JOIN winner s ON {known}), \
         incoming AS (SELECT {values} FROM winner s LEFT JOIN {newest} WHERE NOT {is_delete} AND (t.{PLACE} IS NULL OR {wins}))",
        staged = ranked("s"),
        stored = ranked("t"),
        known = same_key("t"),
    );
    let beaten = format!(
        "SELECT d.* FROM winner s JOIN {newest} JOIN known d ON {} WHERE {wins} AND ({is_delete} OR d.{PLACE} = 1)",
        same_key("d")
    );
    let outgoing: Vec<_> = [beaten].into_iter().chain(is_replacing.then_some(replaced)).collect();
    exchange(merge, rewrite, &columns, &steps, &outgoing)
}

/// Writes the rows of `incoming`, which `steps` defines, and deletes those that the `outgoing` queries select.
fn exchange(merge: &Merge, rewrite: &Rewrite, columns: &[Column], steps: &str, outgoing: &[String]) -> String {
    let (dialect, stored) = (merge.dialect, rewrite.stored);
    // A deletion repeats the stored values, or it would lose by a table's sequence column.
    let remains = join(columns, ", ", |column| merge.of("t", column));
    // One statement must not both write and delete a key: either could win.
    let is_rewritten = join(&stored.row_key, " AND ", |name| format!("t.{0} <=> s.{0}", dialect.quote(name)));
    let deletions = join(outgoing, " ", |rows| {
        format!("UNION ALL SELECT {remains}, 1 FROM ({rows}) t LEFT ANTI JOIN incoming s ON {is_rewritten}")
    });
    format!(
        "INSERT INTO {} ({}, {DELETE_SIGN}) WITH {steps} SELECT s.*, 0 FROM incoming s {deletions}",
        dialect.table(merge.table),
        dialect.column_list(columns)
    )
}

fn is_named(column: &Column, name: &str) -> bool {
    column.name.to_lowercase() == name.to_lowercase()
}
