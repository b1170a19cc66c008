//! What the user has chosen for single streams and their fields.

use serde::Deserialize;

use crate::model::field_type::{EpochUnit, FieldType};
use crate::model::kind::Kind;
use crate::model::stream::{StreamId, unless_empty};

#[derive(Deserialize)]
pub struct StreamSettings {
    /// Without a namespace, it stands for the streams of that name in all.
    #[serde(flatten)]
    pub id: StreamId,
    #[serde(default, deserialize_with = "unless_empty")]
    pub table: Option<String>,
    #[serde(default)]
    pub fields: Vec<FieldSettings>,
}

impl StreamSettings {
    pub fn covers(&self, stream: &StreamId) -> bool {
        self.id.name == stream.name && (self.id.namespace.is_none() || self.id.namespace == stream.namespace)
    }
}

#[derive(Deserialize)]
pub struct FieldSettings {
    pub name: String,
    #[serde(default, deserialize_with = "unless_empty")]
    pub column: Option<String>,
    #[serde(rename = "type")]
    chosen_type: Option<ChosenType>,
    epoch: Option<EpochUnit>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum ChosenType {
    String,
    Boolean,
    Integer,
    BigInteger,
    Number,
    Date,
    TimestampWithoutTimezone,
    TimestampWithTimezone,
    TimeWithoutTimezone,
    TimeWithTimezone,
    Json,
}

impl FieldSettings {
    /// `None` if the schema decides.
    pub fn field_type(&self) -> Option<FieldType> {
        let chosen = self.chosen_type.or(self.epoch.map(|_| ChosenType::TimestampWithTimezone))?;
        let kind = match chosen {
            ChosenType::String => Kind::Text,
            ChosenType::Boolean => Kind::Boolean,
            ChosenType::Integer => Kind::Integer,
            ChosenType::BigInteger | ChosenType::Number => Kind::Number,
            ChosenType::Date => Kind::Date,
            ChosenType::TimestampWithoutTimezone => Kind::Timestamp,
            ChosenType::TimestampWithTimezone => Kind::TimestampTz,
            ChosenType::TimeWithoutTimezone => Kind::Time,
            ChosenType::TimeWithTimezone => Kind::TimeTz,
            ChosenType::Json => Kind::Json,
        };
        Some(FieldType::chosen(kind, matches!(chosen, ChosenType::BigInteger), self.epoch))
    }
}
