//! A source database in memory. It makes random changes, each valid when it is made, and logs them.

pub mod schema;

use std::collections::BTreeMap;

use fastrand::Rng;

use self::schema::{Column, Domain, MEMBERS, RELATIONS, TEAMS};
use crate::support::*;

/// Few, so that deleted keys come back.
const KEYS: i64 = 7;

/// An insert has no `before`, and a delete no `after`.
pub struct Change {
    /// A position in `RELATIONS`.
    pub table: usize,
    pub id: i64,
    pub before: Option<Value>,
    pub after: Option<Value>,
}

pub struct Source {
    random: Rng,
    /// Each table's rows by id.
    pub tables: [BTreeMap<i64, Value>; 4],
    log: Vec<Change>,
}

impl Source {
    pub fn new(seed: u64) -> Self {
        Self { random: Rng::with_seed(seed), tables: Default::default(), log: Vec::new() }
    }

    /// Makes at least so many changes, and returns all since the last call.
    pub fn advance(&mut self, changes: usize) -> Vec<Change> {
        while self.log.len() < changes {
            let (table, id) = (self.random.usize(..RELATIONS.len()), self.random.i64(0..KEYS));
            match (self.tables[table].contains_key(&id), self.random.u8(..10)) {
                (false, _) => self.insert(table, id),
                (true, 0) => self.delete(table, id),
                (true, 1..4) => self.swap(table, id),
                (true, _) => self.update(table, id),
            }
        }
        std::mem::take(&mut self.log)
    }

    /// Ends every cycle of references, so that the rows could be inserted one by one. Returns the changes.
    pub fn untangle(&mut self) -> Vec<Change> {
        for id in 0..KEYS {
            if self.tables[TEAMS].contains_key(&id) {
                self.set(TEAMS, id, &[("captain", Value::Null)]);
            }
            let boss = |member: &i64| self.tables[MEMBERS].get(member)?["boss"].as_i64();
            if std::iter::successors(boss(&id), boss).take(KEYS as usize).any(|above| above == id) {
                self.set(MEMBERS, id, &[("boss", Value::Null)]);
            }
        }
        self.advance(0)
    }

    fn insert(&mut self, table: usize, id: i64) {
        let mut row = json!({"id": id});
        for column in RELATIONS[table].columns {
            row[column.name] = self.value(column);
        }
        self.write(table, id, row);
    }

    fn update(&mut self, table: usize, id: i64) {
        let columns = self.random.choose_multiple(RELATIONS[table].columns, 2);
        let count = self.random.usize(1..=columns.len());
        let values: Vec<_> =
            columns[columns.len() - count..].iter().map(|column| (column.name, self.value(column))).collect();
        self.set(table, id, &values);
    }

    /// Two rows trade the values of a unique constraint, while one of them waits at a third.
    fn swap(&mut self, table: usize, id: i64) {
        let relation = &RELATIONS[table];
        let names = *self.random.choice(relation.unique).unwrap();
        let other = *self.random.choice(self.tables[table].keys()).unwrap();
        let held = |id: i64| Vec::from_iter(names.iter().map(|&name| (name, self.tables[table][&id][name].clone())));
        let (own, others) = (held(id), held(other));
        let columns = relation.columns.iter().filter(|column| names.contains(&column.name));
        let third: Vec<_> = columns.map(|column| (column.name, self.value(column))).collect();
        for (id, values) in [(id, third), (other, own), (id, others)] {
            self.set(table, id, &values);
        }
    }

    /// Logs what happens to the row's children first.
    fn delete(&mut self, table: usize, id: i64) {
        for (below, relation) in RELATIONS.iter().enumerate() {
            let refers = |column: &&Column| matches!(column.domain, Domain::Reference(target, _) if target == table);
            for column in relation.columns.iter().filter(refers) {
                while let Some((&child, _)) = self.tables[below].iter().find(|(_, row)| row[column.name] == id) {
                    if column.nullable {
                        self.set(below, child, &[(column.name, Value::Null)]);
                    } else {
                        self.delete(below, child);
                    }
                }
            }
        }
        let before = self.tables[table].remove(&id);
        self.log.push(Change { table, id, before, after: None });
    }

    /// Null for a reference to an empty table.
    fn value(&mut self, column: &Column) -> Value {
        match column.domain {
            _ if column.nullable && self.random.u8(..4) == 0 => Value::Null,
            Domain::Integer(count) => json!(self.random.i64(0..count)),
            Domain::Word => json!(self.random.choice(["ash", "elm", "fir", "oak", "yew"])),
            Domain::Large => json!(format!("text {} ", self.random.u32(..)).repeat(200) + "end"),
            Domain::Reference(target, _) => json!(self.random.choice(self.tables[target].keys())),
        }
    }

    fn set(&mut self, table: usize, id: i64, values: &[(&str, Value)]) {
        let mut row = self.tables[table][&id].clone();
        for (name, value) in values {
            row[name] = value.clone();
        }
        self.write(table, id, row);
    }

    /// Does nothing if the row is unchanged, or a constraint refuses it.
    fn write(&mut self, table: usize, id: i64, row: Value) {
        let (relation, rows) = (&RELATIONS[table], &mut self.tables[table]);
        let lacks_value = relation.columns.iter().any(|column| !column.nullable && row[column.name].is_null());
        let clashes = |other: &Value| {
            let is_shared = |name: &&str| !row[name].is_null() && row[name] == other[name];
            other["id"] != id && relation.unique.iter().any(|names| names.iter().all(is_shared))
        };
        if !lacks_value && !rows.values().any(clashes) && rows.get(&id) != Some(&row) {
            let before = rows.insert(id, row.clone());
            self.log.push(Change { table, id, before, after: Some(row) });
        }
    }
}
