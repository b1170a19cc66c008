//! The source's tables. Each also has the integer primary key `id`.

use crate::support::*;
use crate::user_tables::fixtures::{add_reference, appended, create};

pub struct Relation {
    pub name: &'static str,
    pub columns: &'static [Column],
    pub unique: &'static [&'static [&'static str]],
}

pub struct Column {
    pub name: &'static str,
    pub domain: Domain,
    pub nullable: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Domain {
    /// One of so many.
    Integer(i64),
    /// One of a few.
    Word,
    /// Left out of an update that does not change it.
    Large,
    /// A position in `RELATIONS`, and the action on delete.
    Reference(usize, &'static str),
}

pub const TEAMS: usize = 0;
pub const MEMBERS: usize = 1;
const NOTES: usize = 2;

const fn required(name: &'static str, domain: Domain) -> Column {
    Column { name, domain, nullable: false }
}

const fn optional(name: &'static str, domain: Domain) -> Column {
    Column { name, domain, nullable: true }
}

/// A required reference is to an earlier table.
pub static RELATIONS: [Relation; 4] = [
    Relation {
        name: "teams",
        columns: &[required("code", Domain::Word), optional("captain", Domain::Reference(MEMBERS, "RESTRICT"))],
        unique: &[&["code"]],
    },
    Relation {
        name: "members",
        columns: &[
            required("team", Domain::Reference(TEAMS, "RESTRICT")),
            required("seat", Domain::Integer(3)),
            optional("badge", Domain::Integer(6)),
            optional("boss", Domain::Reference(MEMBERS, "SET NULL")),
        ],
        unique: &[&["team", "seat"], &["badge"]],
    },
    Relation {
        name: "notes",
        columns: &[
            required("author", Domain::Reference(MEMBERS, "CASCADE")),
            required("place", Domain::Integer(8)),
            required("body", Domain::Large),
        ],
        unique: &[&["place"]],
    },
    Relation {
        name: "marks",
        columns: &[
            required("note", Domain::Reference(NOTES, "CASCADE")),
            optional("giver", Domain::Reference(MEMBERS, "SET NULL")),
        ],
        unique: &[&["note", "giver"]],
    },
];

impl Relation {
    pub fn table(&self, seed: u64) -> String {
        format!("{}_{seed}", self.name)
    }

    pub fn fields(&self) -> Vec<&'static str> {
        ["id"].into_iter().chain(self.columns.iter().map(|column| column.name)).collect()
    }

    pub fn stream(&self, seed: u64) -> Stream {
        appended(&self.table(seed), &[]).fields(self.columns.iter().map(|column| match column.domain {
            Domain::Word | Domain::Large => (column.name, Kind::Text),
            _ => (column.name, Kind::Integer),
        }))
    }
}

/// Runs the source's DDL, with the seed in each table's name.
pub fn create_tables(db: &Db, seed: u64) {
    let mut forward_references = Vec::new();
    for (position, relation) in RELATIONS.iter().enumerate() {
        let (mut columns, mut constraints) = (Vec::new(), Vec::new());
        for Column { name, domain, nullable } in relation.columns {
            if let Domain::Reference(target, action) = *domain {
                let (parent, manner) = (RELATIONS[target].table(seed), format!("ON DELETE {action}"));
                if target > position {
                    forward_references.push((relation.table(seed), name, parent, manner));
                    continue;
                }
                constraints.push(format!("FOREIGN KEY ({name}) REFERENCES {parent} (id) {manner}"));
            }
            let sql_type = match domain {
                Domain::Word => "varchar(20)",
                Domain::Large => "text",
                _ => "bigint",
            };
            columns.push(format!("{name} {sql_type}{}", if *nullable { "" } else { " NOT NULL" }));
        }
        constraints.extend(relation.unique.iter().map(|columns| format!("UNIQUE ({})", columns.join(", "))));
        create(db, &relation.table(seed), &[columns, constraints].concat().join(", "));
    }
    for (table, column, parent, manner) in forward_references {
        add_reference(db, &table, column, &parent, &manner);
    }
}
