//! What a named sync remembers from one run to the next. The serialized form is stored.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use crate::error::config_error;
use crate::model::stage::millis_now;
use crate::model::stream::{Replaces, StreamId, StreamSpec, Unsaved};

const FORMAT_VERSION: u32 = 1;

/// Values stay text, so that a position is handed back digit for digit.
type Members = IndexMap<String, Box<RawValue>>;

#[derive(Default, Serialize, Deserialize)]
pub struct SyncState {
    format_version: u32,
    /// That of the last run.
    pub sync_id: i64,
    /// The `global` of the last GLOBAL state.
    global: Option<Members>,
    /// The `data` of the last LEGACY state.
    legacy: Option<Box<RawValue>>,
    #[serde(with = "indexmap::map::serde_seq")]
    streams: IndexMap<StreamId, StreamState>,
}

#[derive(Default, Serialize, Deserialize)]
struct StreamState {
    /// The `stream` of its last STREAM state.
    state: Option<Box<RawValue>>,
    generation: i64,
    /// A refresh has begun, and is not known to be published.
    is_refreshing: bool,
    unsaved: Option<Unsaved>,
    #[serde(skip)]
    is_selected: bool,
    /// Each run reads all of it, so its state is not kept.
    #[serde(skip)]
    starts_over: bool,
}

#[derive(Deserialize)]
struct Message {
    state: Checkpoint,
}

#[derive(Deserialize)]
struct Checkpoint {
    #[serde(rename = "type")]
    kind: Option<String>,
    stream: Option<Box<RawValue>>,
    global: Option<Members>,
    data: Option<Box<RawValue>>,
    raw_ids_from: String,
}

#[derive(Deserialize)]
struct Entry {
    stream_descriptor: StreamId,
}

fn stream_of(entry: &RawValue) -> Option<StreamId> {
    serde_json::from_str::<Entry>(entry.get()).ok().map(|entry| entry.stream_descriptor)
}

impl SyncState {
    /// The state for a new run, which has a new `sync_id`.
    pub fn after(saved: Option<&str>) -> anyhow::Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            format_version: u32,
        }
        let unreadable = |error| config_error(format!("The saved state cannot be read: {error}"));
        let mut state = Self::default();
        if let Some(text) = saved {
            if serde_json::from_str::<Version>(text).map_err(unreadable)?.format_version > FORMAT_VERSION {
                return Err(config_error("The saved state needs a newer destination-sql"));
            }
            state = serde_json::from_str(text).map_err(unreadable)?;
        }
        Ok(Self { format_version: FORMAT_VERSION, sync_id: (millis_now() as i64).max(state.sync_id + 1), ..state })
    }

    /// A generation that no other loader of the table is likely to have used.
    pub fn refresh(&mut self, id: &StreamId) {
        let stream = self.streams.entry(id.clone()).or_default();
        (stream.generation, stream.is_refreshing) = ((self.sync_id / 1000).max(stream.generation + 1), true);
    }

    /// The stream's generation, and its minimum.
    pub fn generations(&self, id: &StreamId) -> [i64; 2] {
        let of = |stream: &StreamState| [stream.generation, if stream.is_refreshing { stream.generation } else { 0 }];
        self.streams.get(id).map(of).unwrap_or_default()
    }

    /// Tells a stream what to do with its staged rows.
    pub fn inform(&self, spec: &mut StreamSpec) {
        spec.waits_for_state = spec.dedup.is_none() && spec.replaces != Replaces::Everything;
        spec.unsaved = self.streams.get(&spec.id).and_then(|stream| stream.unsaved.clone());
    }

    /// Call once the last run's unsaved rows are gone. Each stream comes with whether it must be read from the start.
    pub fn begin<'a>(&mut self, streams: impl Iterator<Item = (&'a StreamSpec, bool)>) -> anyhow::Result<()> {
        let mut reset = Vec::new();
        for (spec, resets) in streams {
            let stream = self.streams.entry(spec.id.clone()).or_default();
            // A full refresh that appends resumes after a crash, and starts over after a success.
            let resumes = stream.unsaved.is_some() || stream.is_refreshing;
            (stream.is_selected, stream.starts_over) = (true, spec.replaces == Replaces::Everything);
            stream.unsaved = spec.waits_for_state.then(|| Unsaved { sync_id: self.sync_id, raw_ids_from: "0".into() });
            if resets || stream.starts_over || (spec.is_full_refresh && !resumes) {
                stream.state = None;
                reset.push((&spec.id, spec.is_full_refresh));
            }
        }
        let is_reset = |id: &StreamId| reset.iter().any(|(other, _)| *other == id);
        let resets_all = self.streams.keys().all(is_reset);
        let resets_a_position = reset.iter().any(|(_, is_full_refresh)| !is_full_refresh);
        if resets_all {
            (self.global, self.legacy) = (None, None);
        } else if self.legacy.is_some() && resets_a_position && !self.has_only_new_streams(&reset) {
            return Err(config_error("This source keeps one state for all streams, so refresh all of them together"));
        }
        if let Some(entries) = self.global.as_mut().and_then(|global| global.get_mut("stream_states")) {
            let mut kept: Vec<&RawValue> = serde_json::from_str(entries.get()).unwrap_or_default();
            kept.retain(|entry| !stream_of(entry).is_some_and(|id| is_reset(&id)));
            *entries = to_raw_value(&kept)?;
        }
        Ok(())
    }

    fn has_only_new_streams(&self, reset: &[(&StreamId, bool)]) -> bool {
        reset.iter().all(|(id, _)| !self.streams[*id].is_refreshing)
    }

    /// The content of the source's `--state` file.
    pub fn for_source(&self) -> anyhow::Result<Option<String>> {
        if let Some(legacy) = &self.legacy {
            return Ok(Some(legacy.get().to_owned()));
        }
        if let Some(global) = &self.global {
            return Ok(Some(format!(r#"[{{"type":"GLOBAL","global":{}}}]"#, serde_json::to_string(global)?)));
        }
        let states =
            self.streams.values().filter(|stream| stream.is_selected).filter_map(|stream| stream.state.as_ref());
        let states: Vec<_> = states.map(|state| format!(r#"{{"type":"STREAM","stream":{state}}}"#)).collect();
        Ok((!states.is_empty()).then(|| format!("[{}]", states.join(","))))
    }

    /// For a STATE message as the pipeline acknowledges it.
    pub fn acknowledge(&mut self, message: &str) -> serde_json::Result<()> {
        let Checkpoint { kind, stream, global, data, raw_ids_from } = serde_json::from_str::<Message>(message)?.state;
        let cover = |stream: &mut StreamState| {
            stream.unsaved.iter_mut().for_each(|unsaved| unsaved.raw_ids_from.clone_from(&raw_ids_from));
        };
        match (kind.as_deref(), stream, global) {
            (Some("STREAM") | None, Some(entry), _) => {
                let known = stream_of(&entry).and_then(|id| self.streams.get_mut(&id));
                if let Some(stream) = known.filter(|stream| stream.is_selected && !stream.starts_over) {
                    stream.state = Some(entry);
                    cover(stream);
                    (self.global, self.legacy) = (None, None);
                }
                return Ok(());
            }
            (Some("LEGACY"), ..) | (None, None, None) => (self.global, self.legacy) = (None, data),
            (_, _, global) => (self.global, self.legacy) = (global, None),
        }
        self.selected().for_each(cover);
        Ok(())
    }

    fn selected(&mut self) -> impl Iterator<Item = &mut StreamState> {
        self.streams.values_mut().filter(|stream| stream.is_selected)
    }

    /// The source has ended well, so it will not send again the rows after its last STATE.
    pub fn keep_all_rows(&mut self) {
        self.selected().for_each(|stream| stream.unsaved = None);
    }

    pub fn end_refreshes(&mut self) {
        self.selected().for_each(|stream| stream.is_refreshing = false);
    }
}
