//! The schemas that a command looks at when it has no catalog.

use indexmap::IndexSet;

use crate::model::snapshot::Snapshot;
use crate::model::stream::StreamId;
use crate::plan::Placement;
use crate::row::Rules;
use crate::store::error::DbResult;
use crate::store::{Depth, Store};

/// The config's schema, then the `named` ones, each in every spelling that a sync could have given it.
pub fn inspect(store: &mut dyn Store, rules: Rules, named: &[String]) -> DbResult<Vec<Snapshot>> {
    let spellings = |raw, namespace: Option<&String>| {
        let stream = StreamId { name: String::new(), namespace: namespace.cloned() };
        Placement::new(rules, raw, []).schema_candidates(&stream)
    };
    let further = named.iter().flat_map(|name| spellings(false, Some(name)));
    let mut schemas: IndexSet<_> = spellings(rules.settings.raw_tables, None).into_iter().chain(further).collect();
    if !rules.types.limits().case_sensitive_names {
        let mut seen = IndexSet::new();
        schemas.retain(|schema| seen.insert(schema.to_lowercase()));
    }
    schemas.iter().map(|schema| store.inspect(schema, Depth::Definitions)).collect()
}
