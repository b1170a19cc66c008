//! Which schema and table a stream goes to: the one it had, else one that Airbyte made for it, else a new one.

use std::collections::HashSet;

use crate::airbyte::leftovers;
use crate::config::Naming;
use crate::model::definition::Owner;
use crate::model::names::{self, Style};
use crate::model::snapshot::{Entry, Snapshot};
use crate::model::stream::StreamId;
use crate::row::Rules;

/// The style of new names, then those under which a table may already exist.
pub fn styles(rules: Rules) -> [Style; 3] {
    match rules.settings.naming {
        Naming::Airbyte => [Style::Airbyte, Style::OlderAirbyte, Style::Source],
        Naming::Source => [Style::Source, Style::Airbyte, Style::OlderAirbyte],
    }
}

pub struct Placement<'a> {
    rules: Rules<'a>,
    raw: bool,
    catalog: HashSet<&'a StreamId>,
}

impl<'a> Placement<'a> {
    pub fn new(rules: Rules<'a>, raw: bool, catalog: impl IntoIterator<Item = &'a StreamId>) -> Self {
        Self { rules, raw, catalog: catalog.into_iter().collect() }
    }

    fn namespace<'s>(&'s self, stream: &'s StreamId) -> &'s str {
        stream.namespace.as_deref().unwrap_or(self.rules.types.default_namespace())
    }

    pub fn owner(&self, stream: &StreamId) -> Owner {
        let raw_namespace = self.raw.then(|| self.namespace(stream).to_owned());
        Owner { stream: stream.name.clone(), namespace: stream.namespace.clone(), raw_namespace }
    }

    /// The schema for a new table comes first.
    pub fn schema_candidates(&self, stream: &StreamId) -> Vec<String> {
        let types = self.rules.types;
        if !types.limits().has_schemas {
            return vec![String::new()];
        }
        let from_config = [Style::Airbyte, Style::OlderAirbyte, Style::Source];
        let (name, styles) = match &stream.namespace {
            _ if self.raw => (self.rules.settings.raw_data_schema.as_str(), from_config),
            Some(namespace) => (namespace.as_str(), styles(self.rules)),
            None => (types.default_namespace(), from_config),
        };
        let spell =
            |&style| if self.raw { types.spell_raw_schema(name, style) } else { types.spell_schema(name, style) };
        let mut seen = HashSet::new();
        styles.iter().map(spell).filter(|schema| seen.insert(schema.clone())).collect()
    }

    pub fn remembered<'i>(&self, snapshot: &'i Snapshot, stream: &StreamId) -> Option<&'i Entry> {
        snapshot.entry(&self.owner(stream)).or_else(|| {
            // Naming the default namespace, or ceasing to, makes no new stream.
            let (types, name) = (self.rules.types, stream.name.clone());
            let twin =
                StreamId { name, namespace: stream.namespace.is_none().then(|| types.default_namespace().to_owned()) };
            let same_place =
                self.namespace(stream) == self.namespace(&twin) || (types.limits().has_schemas && !self.raw);
            snapshot.entry(&self.owner(&twin)).filter(|_| same_place && !self.catalog.contains(&twin))
        })
    }

    fn first_free(&self, snapshot: &Snapshot, claimed: &HashSet<String>, stream: &StreamId, style: Style) -> String {
        let types = self.rules.types;
        let (qualifier, name) = match self.raw {
            true => {
                (Some(&self.rules.settings.raw_data_schema), leftovers::raw_table(self.namespace(stream), &stream.name))
            }
            false => (stream.namespace.as_ref(), stream.name.clone()),
        };
        let name = qualifier
            .filter(|_| !types.limits().has_schemas)
            .map_or(name.clone(), |qualifier| format!("{qualifier}_{name}"));
        let spell =
            |name: &str| if self.raw { types.spell_raw_table(name, style) } else { types.spell_table(name, style) };
        let is_ours = |name: &str| {
            [
                names::REGISTRY_TABLE,
                names::STAGE_RECORDS_TABLE,
                names::LEDGER_TABLE,
                names::QUARANTINE_TABLE,
                names::SYNC_LOG_TABLE,
                names::STATES_TABLE,
            ]
            .iter()
            .any(|ours| types.spell_table(ours, Style::Airbyte).eq_ignore_ascii_case(name))
                || names::stage_suffix(name).is_some()
        };
        let is_free =
            |name: &String| !is_ours(name) && !snapshot.is_owned(name) && !claimed.contains(&snapshot.fold(name));
        names::table_candidates(&snapshot.schema, &name, spell).find(is_free).unwrap_or_default()
    }

    fn styles(&self) -> Vec<Style> {
        match (self.raw, self.rules.settings.naming) {
            (false, Naming::Source) => styles(self.rules).into(),
            _ => vec![Style::Airbyte, Style::OlderAirbyte],
        }
    }

    /// An existing table that no stream owns, under a name that this stream could have been given.
    pub fn adoptable(&self, snapshot: &Snapshot, claimed: &HashSet<String>, stream: &StreamId) -> Option<String> {
        self.styles()
            .into_iter()
            .find_map(|style| snapshot.find(&self.first_free(snapshot, claimed, stream, style)).map(str::to_owned))
    }

    /// `claimed` holds the folded names given out since the snapshot was read.
    pub fn table(&self, snapshot: &Snapshot, claimed: &mut HashSet<String>, stream: &StreamId) -> String {
        if let Some(entry) = self.remembered(snapshot, stream) {
            return entry.table.clone();
        }
        let table = self.adoptable(snapshot, claimed, stream);
        let table = table.unwrap_or_else(|| self.first_free(snapshot, claimed, stream, self.styles()[0]));
        claimed.insert(snapshot.fold(&table));
        table
    }
}
