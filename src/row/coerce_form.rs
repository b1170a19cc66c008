//! Values for the columns that take them in another `Form`.

use serde_json::value::RawValue;

use super::coerce::{Fitted, Scratch, coerce, nulled, text};
use super::coerce_array;
use super::meta::Loss;
use crate::model::column::{Capacity, SqlType};
use crate::model::form::Form;
use crate::model::types::Limits;
use crate::model::value::json::{self, Charset};
use crate::model::value::{Cell, bytes};

/// `value` is not null.
#[inline(never)]
pub fn convert<'a>(
    value: &'a str,
    sql_type: &SqlType,
    limits: &Limits,
    compared: bool,
    scratch: &'a mut Scratch,
) -> Fitted<'a> {
    match &sql_type.form {
        Form::Array(element) => coerce_array::array(value, sql_type, element, limits, scratch),
        Form::Base64 => match value.starts_with('"').then(|| bytes::from_base64(&json::text_of(value))).flatten() {
            Some(decoded) => binary(decoded, sql_type, scratch),
            None => nulled(Loss::WrongType),
        },
        Form::Utf8 => match printed_bytea(value, sql_type) {
            Some(decoded) => binary(decoded, sql_type, scratch),
            None => match text(value, sql_type, limits, scratch) {
                (Cell::Text(text), loss) => (Cell::Bytes(text.as_bytes()), loss),
                other => other,
            },
        },
        Form::JsonText | Form::Plain => document(value, sql_type, limits, compared, scratch),
    }
}

/// Postgres prints such a value as it was sent, and Airbyte's source for Postgres sends a `bytea` so.
fn printed_bytea(value: &str, sql_type: &SqlType) -> Option<Vec<u8>> {
    let digits = value.strip_prefix(r#""\\x"#)?.strip_suffix('"').filter(|_| sql_type.name == "bytea")?;
    hex::decode(digits).ok().filter(|_| !digits.bytes().any(|digit| digit.is_ascii_uppercase()))
}

fn binary<'a>(value: Vec<u8>, sql_type: &SqlType, scratch: &'a mut Scratch) -> Fitted<'a> {
    let (least, most) = match sql_type.capacity {
        Capacity::Bytes(most) => (0, most as usize),
        Capacity::Padded { length, .. } => (length as usize, length as usize),
        _ => (0, usize::MAX),
    };
    let loss = if value.len() > most { Some(Loss::Cut) } else { (value.len() < least).then_some(Loss::Altered) };
    scratch.digits = value;
    scratch.digits.truncate(most);
    (Cell::Bytes(&scratch.digits), loss)
}

/// Only an object or an array is read. `42` may as well be a text, which a JSON string keeps.
fn document<'a>(
    value: &'a str,
    sql_type: &SqlType,
    limits: &Limits,
    compared: bool,
    scratch: &'a mut Scratch,
) -> Fitted<'a> {
    let plain = SqlType { form: Form::Plain, ..sql_type.clone() };
    let (spelled, is_altered) =
        if value.starts_with('"') { json::unquote(value, Charset::UNICODE) } else { ("".into(), false) };
    let Some(inner) = serde_json::from_str::<&RawValue>(&spelled).ok().filter(|raw| raw.get().starts_with(['{', '[']))
    else {
        return coerce(value, &plain, limits, compared, scratch);
    };
    match coerce(inner.get(), &plain, limits, compared, scratch) {
        (Cell::Json(fitted), loss) => {
            let fitted = fitted.to_owned();
            (Cell::Json(scratch.keep(fitted.into())), loss.or(is_altered.then_some(Loss::Altered)))
        }
        (_, loss) => (Cell::Null, loss),
    }
}
