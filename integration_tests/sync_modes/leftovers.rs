//! Whether syncs have tidied up after themselves.

use crate::support::*;

/// No staging table is left, and no record of one: neither a row, nor one of the marker tables that Snowflake has.
#[track_caller]
pub fn assert_nothing_left(db: &Db) {
    assert_eq!(db.staging_tables(), [""; 0], "staging tables are left");
    for name in db.tables().iter().filter(|name| name.to_lowercase().starts_with("_airbyte_staging")) {
        assert!(name.eq_ignore_ascii_case("_airbyte_staging"), "the marker {name} is left");
        assert_eq!(db.number(&format!("SELECT count(*) FROM {}", db.sql_table(name))), 0, "records in {name}");
    }
}
