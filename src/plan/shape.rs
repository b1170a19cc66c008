//! A table's columns as found, looked up the way the database would.

use std::collections::HashMap;

use crate::model::column::{Capacity, Column, Description, SqlType, TableName};
use crate::model::kind::Kind;
use crate::model::types::Types;

pub struct Shape {
    pub name: TableName,
    pub is_staging: bool,
    pub description: Description,
    positions: HashMap<String, usize>,
    case_sensitive: bool,
}

impl Shape {
    pub fn new(types: &dyn Types, name: TableName, is_staging: bool, description: Description) -> Self {
        let mut shape = Self {
            name,
            is_staging,
            description,
            positions: HashMap::new(),
            case_sensitive: types.limits().case_sensitive_names,
        };
        shape.positions =
            shape.columns().iter().enumerate().map(|(index, column)| (shape.fold(&column.name), index)).collect();
        shape
    }

    fn fold(&self, name: &str) -> String {
        if self.case_sensitive { name.to_owned() } else { name.to_lowercase() }
    }

    pub fn columns(&self) -> &[Column] {
        &self.description.columns
    }

    pub fn column(&self, name: &str) -> Option<&Column> {
        self.positions.get(&self.fold(name)).map(|&index| &self.columns()[index])
    }
}

/// A stored type, read as the first of `kinds` that the database stores in it.
pub fn read_as(types: &dyn Types, stored: &SqlType, kinds: impl IntoIterator<Item = Kind>) -> SqlType {
    // `Other` is remembered for a type that the user chose, and says nothing of what it holds.
    let mut candidates = kinds.into_iter().filter(|&kind| kind != Kind::Other).map(|kind| types.sql_type(kind));
    let found = match stored.capacity {
        Capacity::NumericAffinity => candidates.next().map(|ours| {
            let capacity = if ours.capacity == Capacity::Unbounded { stored.capacity } else { ours.capacity };
            SqlType { name: stored.name.clone(), capacity, ..ours }
        }),
        _ => candidates.find(|ours| ours.name == stored.name),
    };
    found.map_or(stored.clone(), |ours| SqlType { charset: stored.charset, ..ours })
}
