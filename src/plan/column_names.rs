//! Names the columns of fields that have none yet.

use std::collections::HashSet;

use super::placement::styles;
use crate::model::names::{self, Style};
use crate::row::Rules;
use crate::row::layout::OwnColumn;

#[derive(Clone)]
pub struct ColumnNames<'a> {
    rules: Rules<'a>,
    taken: HashSet<String>,
    taken_in_any_case: HashSet<String>,
}

impl<'a> ColumnNames<'a> {
    pub fn new<'n>(rules: Rules<'a>, given: impl Iterator<Item = &'n str>) -> Self {
        let types = rules.types;
        let mut names = Self { rules, taken: HashSet::new(), taken_in_any_case: HashSet::new() };
        for own in OwnColumn::METADATA.into_iter().chain([OwnColumn::Overflow, OwnColumn::Deleted, OwnColumn::Marks]) {
            names.take(&own.column(types, false).name);
        }
        types.limits().reserved_columns.iter().for_each(|name| names.take(name));
        given.for_each(|name| names.take(name));
        names
    }

    fn take(&mut self, name: &str) {
        self.taken.insert(name.to_owned());
        self.taken_in_any_case.insert(name.to_lowercase());
    }

    fn next(&mut self, path: &[String], style: Style) -> String {
        let types = self.rules.types;
        // Airbyte's current connectors keep names apart by more than case, even where the database would not need it.
        let case_counts = types.limits().case_sensitive_names && style != Style::Airbyte;
        let is_free = |name: &String| {
            !if case_counts { self.taken.contains(name) } else { self.taken_in_any_case.contains(&name.to_lowercase()) }
        };
        let field = match path {
            [field] => field.clone(),
            nested => format!("_airbyte_path_{}", nested.join("_")),
        };
        let name = names::column_candidates(&field, |name| types.spell(name, style)).find(is_free).unwrap_or_default();
        self.take(&name);
        name
    }

    /// Existing columns are matched in the style that explains most of them. `existing` gives a column's stored name.
    pub fn assign(mut self, paths: &[&[String]], existing: impl Fn(&str) -> Option<String>) -> Vec<String> {
        let styles = styles(self.rules);
        let matches_in = |style| {
            let mut trial = self.clone();
            paths.iter().map(|path| existing(&trial.next(path, style))).collect::<Vec<_>>()
        };
        let matches = styles
            .into_iter()
            .rev()
            .map(matches_in)
            .max_by_key(|matches| matches.iter().flatten().count())
            .unwrap_or_default();
        matches.iter().flatten().for_each(|name| self.take(name));
        paths.iter().zip(matches).map(|(path, matched)| matched.unwrap_or_else(|| self.next(path, styles[0]))).collect()
    }
}
