//! The column names and types that the config asks for. One that a stored column cannot take is refused, not ignored.

use std::collections::HashMap;

use super::column_names::ColumnNames;
use super::design::Designer;
use super::placement::styles;
use crate::error::config_error;
use crate::model::column::SqlType;
use crate::model::field_type::FieldType;
use crate::model::kind::Kind;
use crate::row::layout::Slot;

/// By field. Takes each from `names`.
pub fn columns<'a>(designer: &Designer<'a>, names: &mut ColumnNames) -> anyhow::Result<HashMap<&'a str, String>> {
    let (rules, mut chosen) = (designer.rules, HashMap::new());
    let stored = |name: &str| designer.shapes.iter().find_map(|shape| Some((&shape.name, &shape.column(name)?.name)));
    for field in rules.settings.stream(&designer.spec.id).into_iter().flat_map(|stream| &stream.fields) {
        let name = field.name.as_str();
        let Some(asked) = field.column.as_ref().filter(|_| designer.spec.fields.contains_key(name)) else { continue };
        let spelled = rules.types.spell(asked, styles(rules)[0]);
        let column = stored(asked).or_else(|| stored(&spelled)).map_or(spelled, |(_, column)| column.clone());
        let had = designer.remembered.iter().find(|mapping| mapping.path == [name]).map(|mapping| &mapping.column);
        if had == Some(&column) {
            continue;
        }
        if let Some((table, had)) = had.and_then(|had| stored(had)) {
            return Err(config_error(format!(
                "the streams setting gives its field {name:?} the column {column:?}, but its values are in the column \
                 {had:?} of {table}. Rename that column first, or remove the setting"
            )));
        }
        if !names.take_if_free(&column) {
            return Err(config_error(format!(
                "the streams setting gives its field {name:?} the column {column:?}, which is another field's, or \
                 reserved. Choose another name"
            )));
        }
        chosen.insert(name, column);
    }
    Ok(chosen)
}

/// `kind` is `Other` if the user gave the column its `sql_type`, which then goes before the config's.
pub fn check_type(
    designer: &Designer,
    slot: &Slot,
    chosen: &FieldType,
    column: &str,
    kind: Kind,
    sql_type: &SqlType,
) -> anyhow::Result<()> {
    let types = designer.rules.types;
    let wanted = chosen.in_database(types).kind;
    if slot.is_cursor && wanted == Kind::Text && chosen.kind == Kind::Number {
        return Err(config_error(format!(
            "the cursor {column:?} cannot have the type big_integer: this database keeps that as text, in which 9 follows 10"
        )));
    }
    let is_usable = match kind {
        Kind::Other => chosen.epoch.is_none() || sql_type.kind.has_date(),
        kind => kind == wanted,
    };
    if is_usable {
        return Ok(());
    }
    Err(config_error(format!(
        "the streams setting asks for {} in the column {column:?}, whose stored values are of a type that does not \
         widen to it. Change the column's type yourself, drop the column, or remove the setting",
        types.sql_type(wanted).name
    )))
}
