//! The columns of a user's that take a value in another form than JSON gives it.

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
