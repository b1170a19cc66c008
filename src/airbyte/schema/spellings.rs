//! What the words in `type`, `format` and `airbyte_type` say of a value.

use serde_json::Value;

use crate::model::kind::Kind;

/// One form that a value may have. Each keyword fills in some of it, and the default says nothing.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Variant {
    /// One of JSON's own types.
    pub base: Option<Kind>,
    /// The type that keywords such as `items` suggest.
    implied: Option<Kind>,
    /// What a string spells.
    time: Option<Kind>,
    lacks_zone: bool,
    digits: Option<Digits>,
}

/// Of two that describe one value, the later holds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Digits {
    Integer,
    BigInteger,
    Decimal,
}

/// Sources differ in case, and in what they put between words.
fn folded(word: &str) -> String {
    word.chars().filter(|letter| !"-_. ".contains(*letter)).map(|letter| letter.to_ascii_lowercase()).collect()
}

pub fn declares_base64(schema: &Value) -> bool {
    let says = |key: &str, word: &str| schema[key].as_str().is_some_and(|found| found.eq_ignore_ascii_case(word));
    says("contentEncoding", "base64")
        || says("binaryEncoding", "base64")
        // OpenAPI's word for it. Its `binary` is not encoded, and Singer's is hex.
        || says("format", "byte")
        || says("airbyte_type", "binary")
        || says("$ref", "WellKnownTypes.json#/definitions/BinaryData")
}

impl Variant {
    fn of(base: Kind) -> Self {
        Self { base: Some(base), ..Self::default() }
    }

    /// `None` for null.
    pub fn named(name: &str) -> Option<Self> {
        let time = |kind, lacks_zone| Self { time: Some(kind), lacks_zone, ..Self::of(Kind::Text) };
        Some(match folded(name).as_str() {
            "null" | "none" => return None,
            "string" | "str" | "text" | "varchar" | "uuid" | "binarydata" => Self::of(Kind::Text),
            "integer" | "int" | "int32" | "int64" | "long" | "bigint" | "smallint" => Self::of(Kind::Integer),
            "biginteger" => Self { digits: Some(Digits::BigInteger), ..Self::of(Kind::Integer) },
            "number" | "float" | "double" | "decimal" | "numeric" | "bignumber" => Self::of(Kind::Number),
            "boolean" | "bool" => Self::of(Kind::Boolean),
            "object" | "dict" => Self::of(Kind::Object),
            "array" | "list" => Self::of(Kind::Array),
            "date" => time(Kind::Date, false),
            // A bare `timestamp` is as often a count of seconds.
            "datetime" | "timestampwithtimezone" | "timestamptz" => time(Kind::TimestampTz, false),
            "timestampwithouttimezone" => time(Kind::TimestampTz, true),
            "time" | "timewithtimezone" => time(Kind::TimeTz, false),
            "timewithouttimezone" => time(Kind::TimeTz, true),
            _ => Self::default(),
        })
    }

    /// For a member of an `enum`. `None` for null.
    pub fn of_value(value: &Value) -> Option<Self> {
        Some(Self::of(match value {
            Value::Null => return None,
            Value::Bool(_) => Kind::Boolean,
            Value::Number(number) if number.is_i64() => Kind::Integer,
            Value::Number(_) => Kind::Number,
            Value::String(_) => Kind::Text,
            Value::Array(_) => Kind::Array,
            Value::Object(_) => Kind::Object,
        }))
    }

    /// What a schema says beside its `type`.
    pub fn of_hints(schema: &Value) -> Self {
        let [format, detail] = ["format", "airbyte_type"].map(|key| folded(schema[key].as_str().unwrap_or_default()));
        let digits = |word: &str| match word {
            "decimal" | "singerdecimal" | "bignumber" => Some(Digits::Decimal),
            "biginteger" | "uint64" => Some(Digits::BigInteger),
            _ => None,
        };
        let has_items = schema.get("items").or(schema.get("prefixItems")).is_some_and(|items| !items.is_null());
        Self {
            base: None,
            implied: schema["properties"].is_object().then_some(Kind::Object).or(has_items.then_some(Kind::Array)),
            time: match format.as_str() {
                "date" | "fulldate" => Some(Kind::Date),
                "datetime" => Some(Kind::TimestampTz),
                "time" | "fulltime" | "partialtime" => Some(Kind::TimeTz),
                _ => None,
            },
            lacks_zone: format == "partialtime"
                || matches!(detail.as_str(), "timestampwithouttimezone" | "timewithouttimezone"),
            digits: digits(&format).max(digits(&detail)).or((detail == "integer").then_some(Digits::Integer)),
        }
    }

    /// `None` if no value is both.
    pub fn and(self, other: Self) -> Option<Self> {
        let base = match (self.base, other.base) {
            (Some(Kind::Integer), Some(Kind::Number)) | (Some(Kind::Number), Some(Kind::Integer)) => {
                Some(Kind::Integer)
            }
            (Some(one), Some(other)) if one != other => return None,
            (one, other) => one.or(other),
        };
        Some(Self {
            base,
            implied: self.implied.or(other.implied),
            time: self.time.into_iter().chain(other.time).reduce(Kind::widen),
            lacks_zone: self.lacks_zone || other.lacks_zone,
            digits: self.digits.max(other.digits),
        })
    }

    pub fn kind(self) -> Kind {
        match (self.base, self.time, self.digits) {
            (None | Some(Kind::Text), Some(Kind::TimestampTz), _) if self.lacks_zone => Kind::Timestamp,
            (None | Some(Kind::Text), Some(Kind::TimeTz), _) if self.lacks_zone => Kind::Time,
            (None | Some(Kind::Text), Some(time), _) => time,
            (None | Some(Kind::Number), _, Some(Digits::Integer)) => Kind::Integer,
            (None | Some(Kind::Text | Kind::Integer), _, Some(Digits::BigInteger | Digits::Decimal)) => Kind::Number,
            (base, ..) => base.or(self.implied).unwrap_or(Kind::Json),
        }
    }

    pub fn is_big_integer(self) -> bool {
        self.digits == Some(Digits::BigInteger) && self.base != Some(Kind::Number) && self.kind() == Kind::Number
    }
}
