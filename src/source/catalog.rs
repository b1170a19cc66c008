//! Which streams a sync reads, and in which modes.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use crate::airbyte::catalog::Catalog;
use crate::error::config_error;
use crate::model::names::listed;
use crate::model::stream::StreamId;

/// Values stay text, so that a schema reaches the source as it came.
type Members = IndexMap<String, Box<RawValue>>;

/// A configured catalog.
#[derive(Serialize, Deserialize)]
pub struct Selection {
    streams: Vec<Members>,
}

#[derive(Deserialize)]
struct Discovered {
    streams: Vec<Box<RawValue>>,
}

/// What a source offers for one stream.
#[derive(Deserialize)]
struct Offer {
    supported_sync_modes: Option<Vec<String>>,
    source_defined_cursor: Option<bool>,
    default_cursor_field: Option<Vec<String>>,
    source_defined_primary_key: Option<Vec<Vec<String>>>,
}

fn set(members: &mut Members, key: &str, value: impl Serialize) -> serde_json::Result<()> {
    members.insert(key.to_owned(), to_raw_value(&value)?);
    Ok(())
}

fn choose_modes(stream: Box<RawValue>) -> serde_json::Result<Members> {
    let offer: Offer = serde_json::from_str(stream.get())?;
    let (cursor, key) =
        (offer.default_cursor_field.unwrap_or_default(), offer.source_defined_primary_key.unwrap_or_default());
    let is_incremental = offer.supported_sync_modes.iter().flatten().any(|mode| mode == "incremental")
        && (offer.source_defined_cursor == Some(true) || !cursor.is_empty());
    let (reads, writes) = match (is_incremental, key.is_empty()) {
        (true, false) => ("incremental", "append_dedup"),
        (true, true) => ("incremental", "append"),
        (false, _) => ("full_refresh", "overwrite"),
    };
    let mut members = Members::new();
    set(&mut members, "sync_mode", reads)?;
    set(&mut members, "destination_sync_mode", writes)?;
    set(&mut members, "cursor_field", cursor)?;
    set(&mut members, "primary_key", key)?;
    members.insert("stream".to_owned(), stream);
    Ok(members)
}

fn id_of(members: &Members) -> Option<StreamId> {
    serde_json::from_str(members.get("stream")?.get()).ok()
}

fn dotted(id: &StreamId) -> String {
    id.namespace.iter().chain([&id.name]).cloned().collect::<Vec<_>>().join(".")
}

impl Selection {
    /// Every stream, in the best mode that the source offers for it.
    pub fn of_discovered(catalog: &RawValue) -> anyhow::Result<Self> {
        let streams = serde_json::from_str::<Discovered>(catalog.get())
            .and_then(|discovered| discovered.streams.into_iter().map(choose_modes).collect());
        Ok(Self {
            streams: streams.map_err(|error| config_error(format!("The source's catalog is not valid: {error}")))?,
        })
    }

    pub fn of_configured(text: &str) -> anyhow::Result<Self> {
        // For its words on what is wrong.
        Catalog::parse(text)?;
        Ok(serde_json::from_str(text)?)
    }

    /// With no names, all stay.
    pub fn keep(&mut self, names: &[String]) -> anyhow::Result<()> {
        let is_named = |id: &StreamId, name: &String| id.name == *name || dotted(id) == *name;
        let ids = self.ids();
        if let Some(unknown) = names.iter().find(|name| !ids.iter().any(|id| is_named(id, name))) {
            let known = listed(ids.iter().map(dotted));
            return Err(config_error(format!("There is no stream {unknown:?}. The streams are: {known}")));
        }
        let is_wanted = |id: StreamId| names.iter().any(|name| is_named(&id, name));
        self.streams.retain(|members| names.is_empty() || id_of(members).is_some_and(is_wanted));
        if self.streams.is_empty() { Err(config_error("The catalog has no streams")) } else { Ok(()) }
    }

    pub fn ids(&self) -> Vec<StreamId> {
        self.streams.iter().filter_map(id_of).collect()
    }

    /// `generations` gives a stream's generation and its minimum.
    pub fn number(&mut self, sync_id: i64, generations: impl Fn(&StreamId) -> [i64; 2]) -> serde_json::Result<()> {
        for members in &mut self.streams {
            let [generation, minimum] = id_of(members).as_ref().map(&generations).unwrap_or_default();
            set(members, "generation_id", generation)?;
            set(members, "minimum_generation_id", minimum)?;
            set(members, "sync_id", sync_id)?;
        }
        Ok(())
    }
}
