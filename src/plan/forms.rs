//! Decides by its field in which form a column of the user's takes values.

use crate::model::column::SqlType;
use crate::model::field_type::FieldType;
use crate::model::form::Form;
use crate::model::kind::Kind;

pub fn choose(stored: &SqlType, field: &FieldType) -> Form {
    match &stored.form {
        Form::Array(element) if element.form.is_binary() => {
            Form::Array(Box::new(SqlType { form: choose(element, field), ..(**element).clone() }))
        }
        // A BLOB of SQLite's also holds text as text.
        Form::Base64 if !field.is_base64 && stored.kind == Kind::Text => Form::Plain,
        Form::Base64 if !field.is_base64 => Form::Utf8,
        _ if stored.kind.is_json() && field.kind == Kind::Text => Form::JsonText,
        form => form.clone(),
    }
}
