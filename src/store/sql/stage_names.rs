//! A staging table's name holds its stage's id and its owner, so that one rename hands the stage over.

use super::Dialect;
use crate::model::column::TableName;
use crate::model::names::{self, Style};
use crate::model::snapshot::table_digest;
use crate::model::stage::{Purpose, Stamp};

const DONE: &str = "done";
const WORK: &str = "work";

#[derive(Debug, PartialEq)]
pub enum Role {
    Owned(Stamp),
    /// Its stage is being discarded.
    Done,
    /// It serves one step of a publish, and has no record.
    Work,
    /// Format 1, which had no records.
    Inherited(Purpose),
}

#[derive(Debug, PartialEq)]
pub struct StageName {
    pub table_digest: String,
    pub id: Stamp,
    pub role: Role,
}

fn name(dialect: &dyn Dialect, table: &TableName, id: Stamp, end: &str) -> TableName {
    let name = format!("{}2_{}_{id}_{end}", names::STAGE_PREFIX, table_digest(&table.name));
    table.sibling(dialect.spell_table(&name, Style::Airbyte))
}

pub fn owned(dialect: &dyn Dialect, table: &TableName, id: Stamp, owner: Stamp) -> TableName {
    name(dialect, table, id, &owner.to_string())
}

pub fn done(dialect: &dyn Dialect, table: &TableName, id: Stamp) -> TableName {
    name(dialect, table, id, DONE)
}

pub fn fresh_work_table(dialect: &dyn Dialect, table: &TableName) -> TableName {
    name(dialect, table, Stamp::after([]), WORK)
}

pub fn parse(name: &str) -> Option<StageName> {
    let name = names::stage_suffix(name)?;
    let (id, role, digest) = match name.split('_').collect::<Vec<_>>()[..] {
        ["2", digest, id, DONE] => (id, Role::Done, digest),
        ["2", digest, id, WORK] => (id, Role::Work, digest),
        ["2", digest, id, owner] => (id, Role::Owned(Stamp::parse(owner)?), digest),
        ["1", digest, rest] => {
            let (letter, id) = rest.split_at_checked(1)?;
            let purpose = match letter {
                "d" => Purpose::Dedup,
                "r" => Purpose::Refresh,
                "a" => Purpose::Airbyte,
                "o" => Purpose::Overwrite,
                "c" => Purpose::Scrap,
                _ => return None,
            };
            (id, Role::Inherited(purpose), digest)
        }
        _ => return None,
    };
    Some(StageName { table_digest: digest.to_owned(), id: Stamp::parse(id)?, role })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_both_formats_in_any_case() {
        let id = Stamp { millis: 0x18cc251f400, random: 0x7d3e9 };
        let role = |name| parse(name).filter(|found| found.id == id).map(|found| found.role);
        assert_eq!(role("_airbyte_stage1_c9022680f888_r18cc251f4007d3e91ab"), Some(Role::Inherited(Purpose::Refresh)));
        assert_eq!(role("_AIRBYTE_STAGE2_C9022680F888_18CC251F4007D3E9_18CC251F4007D3E9"), Some(Role::Owned(id)));
        assert_eq!(role("airbyte_stage2_c9022680f888_18cc251f4007d3e9_done"), Some(Role::Done));
        assert_eq!(role("_airbyte_staging"), None);
    }
}
