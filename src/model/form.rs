//! The columns of a user's that take a value in another form than JSON gives it.

use serde_json::Value;

use super::column::SqlType;

#[derive(Clone, Debug)]
pub enum Form {
    Plain,
    /// Bytes, from base64. A catalog reports each binary column so, and planning decides by the field.
    Base64,
    /// Bytes, from the UTF-8 of a text.
    Utf8,
    /// JSON, from a string that spells it.
    JsonText,
    /// An SQL array of this type.
    Array(Box<SqlType>),
}

impl Form {
    pub fn is_binary(&self) -> bool {
        matches!(self, Self::Base64 | Self::Utf8)
    }

    pub fn is_base64(&self) -> bool {
        matches!(self, Self::Base64)
    }
}

/// Whether a field's JSON Schema says that its strings, or those in its array, are base64.
pub fn declares_base64(schema: &Value) -> bool {
    let says = |key: &str, word: &str| schema[key].as_str().is_some_and(|found| found.eq_ignore_ascii_case(word));
    let options = ["oneOf", "anyOf", "allOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten();
    says("contentEncoding", "base64")
        || says("binaryEncoding", "base64")
        // OpenAPI's word for it. Its `binary` is not encoded, and Singer's is hex.
        || says("format", "byte")
        || says("airbyte_type", "binary")
        || says("$ref", "WellKnownTypes.json#/definitions/BinaryData")
        || options.chain(schema.get("items")).any(declares_base64)
}
