//! What the user has set up.

use crate::support::{Stream, Value, json};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Append,
    Dedup,
    FullRefreshAppend,
    Overwrite,
    /// Offered only with `supportsRefreshes`.
    OverwriteDedup,
}

impl Mode {
    pub fn is_full_refresh(self) -> bool {
        !matches!(self, Self::Append | Self::Dedup)
    }

    pub fn overwrites(self) -> bool {
        matches!(self, Self::Overwrite | Self::OverwriteDedup)
    }

    pub fn dedups(self) -> bool {
        matches!(self, Self::Dedup | Self::OverwriteDedup)
    }
}

/// Its key is the field `id`.
#[derive(Clone, Debug)]
pub struct SourceStream {
    pub name: String,
    pub namespace: Option<String>,
    pub json_schema: Value,
    pub cursor: &'static str,
    pub is_resumable: bool,
    pub mode: Mode,
}

impl SourceStream {
    pub fn descriptor(&self) -> Value {
        match &self.namespace {
            Some(namespace) => json!({"name": self.name, "namespace": namespace}),
            None => json!({"name": self.name}),
        }
    }
}

#[derive(Clone, Debug)]
pub enum Namespace {
    SourceDefined,
    DestinationDefined,
    Custom(String),
}

#[derive(Clone)]
pub struct Connection {
    pub streams: Vec<SourceStream>,
    pub namespace: Namespace,
    pub prefix: &'static str,
    /// The destination's config.
    pub config: Value,
    /// False for a custom connector.
    pub supports_refreshes: bool,
    /// The platform's flag `platform.enable-resumable-full-refresh`.
    pub resumes_full_refreshes: bool,
}

impl Connection {
    pub fn trusts_end_of_input(&self) -> bool {
        self.config["trust_end_of_input"] == true
    }

    /// The stream under the name that the destination sees.
    pub fn mapped(&self, stream: &SourceStream) -> Stream {
        let mapped = Stream::new(&format!("{}{}", self.prefix, stream.name));
        let namespace = match &self.namespace {
            Namespace::SourceDefined => stream.namespace.as_deref(),
            Namespace::DestinationDefined => None,
            Namespace::Custom(namespace) => Some(namespace.as_str()),
        };
        namespace.into_iter().fold(mapped, Stream::namespace)
    }
}
