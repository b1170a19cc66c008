//! Finds the stream that an entry of a GLOBAL state means. The platform gives a connection's prefix and namespace to
//! the catalog and the records, and leaves those entries as the source wrote them.

use std::collections::HashMap;

use crate::airbyte::state::Entry;
use crate::model::stream::StreamId;

/// Remembers the last answer, as most GLOBAL states list the same streams.
#[derive(Default)]
pub struct SourceNames {
    listed: Vec<StreamId>,
    positions: Vec<Option<usize>>,
}

impl SourceNames {
    /// For each entry, its position in `catalog`.
    pub fn resolve<'a>(&mut self, entries: &[Entry], catalog: impl Iterator<Item = &'a StreamId>) -> &[Option<usize>] {
        if !entries.iter().map(|entry| &entry.stream).eq(&self.listed) {
            self.listed = entries.iter().map(|entry| entry.stream.clone()).collect();
            self.positions = positions(&self.listed, catalog);
        }
        &self.positions
    }
}

/// Each stream goes with the longest listed name that its own ends in, unless that leaves any doubt.
fn positions<'a>(listed: &[StreamId], catalog: impl Iterator<Item = &'a StreamId>) -> Vec<Option<usize>> {
    let mut by_name: HashMap<&str, Vec<usize>> = HashMap::new();
    for (entry, id) in listed.iter().enumerate() {
        by_name.entry(&id.name).or_default().push(entry);
    }
    let mut claims = vec![Vec::new(); listed.len()];
    for (position, id) in catalog.enumerate() {
        let Some(named) = id.name.char_indices().find_map(|(start, _)| by_name.get(&id.name[start..])) else {
            continue;
        };
        let entry = match named[..] {
            [only] => Some(only),
            _ => named.iter().copied().find(|&entry| listed[entry].namespace == id.namespace),
        };
        if let Some(entry) = entry {
            claims[entry].push((position, id));
        }
    }
    let choose = |(claims, entry): (Vec<(usize, &StreamId)>, &StreamId)| match claims[..] {
        [(position, _)] => Some(position),
        _ => claims.iter().find(|(_, id)| *id == entry).map(|(position, _)| *position),
    };
    claims.into_iter().zip(listed).map(choose).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolved(listed: &[&str], catalog: &[&str]) -> Vec<Option<usize>> {
        let id = |name: &&str| match name.split_once('.') {
            Some((namespace, name)) => StreamId { name: name.to_owned(), namespace: Some(namespace.to_owned()) },
            None => StreamId { name: name.to_string(), namespace: None },
        };
        let catalog: Vec<_> = catalog.iter().map(id).collect();
        positions(&listed.iter().map(id).collect::<Vec<_>>(), catalog.iter())
    }

    #[test]
    fn a_prefix_and_a_namespace_hide_no_stream() {
        let found = resolved(&["public.items", "public.order_items", "public.gone"], &["x_order_items", "x_items"]);
        assert_eq!(found, [Some(1), Some(0), None]);
        assert_eq!(resolved(&["a.users", "b.users"], &["b.x_users", "a.x_users"]), [Some(1), Some(0)]);
    }

    #[test]
    fn a_name_that_fits_several_streams_means_none() {
        assert_eq!(resolved(&["public.items"], &["x_order_items", "x_items"]), [None]);
        assert_eq!(resolved(&["a.users", "b.users"], &["x_a.users", "x_b.users"]), [None, None]);
        assert_eq!(resolved(&["items"], &["order_items", "items"]), [Some(1)]);
    }
}
