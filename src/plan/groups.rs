//! Tables that foreign keys tie to each other. Their rows are staged, and published together.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::TablePlan;
use crate::model::column::TableName;
use crate::model::types::Types;

#[derive(Clone)]
pub struct Group {
    /// Positions in the catalog. Parents come first, as far as cycles allow.
    pub members: Arc<[usize]>,
    /// It has several members, or one that refers to itself.
    pub is_related: bool,
}

/// One for each plan.
pub fn groups(types: &dyn Types, plans: &[TablePlan]) -> Vec<Group> {
    let mut by_name: HashMap<String, Vec<usize>> = HashMap::new();
    plans
        .iter()
        .enumerate()
        .for_each(|(position, plan)| by_name.entry(plan.name.name.to_lowercase()).or_default().push(position));
    let find = |table: &TableName| {
        by_name
            .get(&table.name.to_lowercase())?
            .iter()
            .copied()
            .find(|&position| types.is_same_table(&plans[position].name, table))
    };
    let references = plans.iter().flat_map(|plan| &plan.existing).flat_map(|existing| &existing.description.references);
    connect(plans.len(), references.filter_map(|reference| Some((find(&reference.child)?, find(&reference.parent)?))))
}

/// Each of `references` is a child and its parent.
fn connect(tables: usize, references: impl Iterator<Item = (usize, usize)>) -> Vec<Group> {
    let (mut parents, mut neighbours) = (vec![BTreeSet::new(); tables], vec![BTreeSet::new(); tables]);
    for (child, parent) in references {
        parents[child].extend((child != parent).then_some(parent));
        neighbours[child].insert(parent);
        neighbours[parent].insert(child);
    }
    let mut groups: Vec<Option<Group>> = vec![None; tables];
    for first in 0..tables {
        if groups[first].is_some() {
            continue;
        }
        let (mut unplaced, mut unvisited) = (BTreeSet::new(), vec![first]);
        while let Some(table) = unvisited.pop() {
            if unplaced.insert(table) {
                unvisited.extend(&neighbours[table]);
            }
        }
        let mut members = Vec::new();
        while let Some(&next) = unplaced.iter().min_by_key(|&&table| parents[table].intersection(&unplaced).count()) {
            unplaced.remove(&next);
            members.push(next);
        }
        let group = Group { members: members.into(), is_related: !neighbours[first].is_empty() };
        group.members.iter().for_each(|&member| groups[member] = Some(group.clone()));
    }
    groups.into_iter().flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parents_come_first_and_a_cycle_is_no_obstacle() {
        let groups = connect(7, [(0, 2), (2, 4), (2, 2), (3, 3), (5, 6), (6, 5)].into_iter());
        let found = [0, 1, 3, 4, 6].map(|table| (groups[table].members.to_vec(), groups[table].is_related));
        assert_eq!(
            found,
            [(vec![4, 2, 0], true), (vec![1], false), (vec![3], true), (vec![4, 2, 0], true), (vec![5, 6], true)]
        );
    }
}
