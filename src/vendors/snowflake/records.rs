//! A stage's record is the comment of an empty table. SHOW reads it, and DDL writes it, with no warehouse running and
//! no lock that other syncs would wait for.

use super::session::SnowflakeSession;
use crate::model::column::TableName;
use crate::model::names::{self, Style};
use crate::model::stage::Stamp;
use crate::model::types::Types;
use crate::store::error::{DbResult, unless_missing};
use crate::store::sql::records::Records;
use crate::store::sql::{Dialect, Session};

impl SnowflakeSession {
    fn marker(&self, schema: &str, id: Stamp) -> String {
        let name = self.dialect.spell_table(&format!("{}_{id}", names::STAGE_RECORDS_TABLE), Style::Airbyte);
        self.dialect.table(&TableName::new(schema, name))
    }
}

impl Records for SnowflakeSession {
    fn list(&mut self, schema: &str, tables: &[String]) -> DbResult<Vec<(Stamp, String)>> {
        let record = |name: &String| {
            let id = Stamp::parse(name.to_lowercase().strip_prefix(names::STAGE_RECORDS_TABLE)?.strip_prefix('_')?)?;
            Some((id, self.comment(&TableName::new(schema, name)).to_owned()))
        };
        Ok(tables.iter().filter_map(record).collect())
    }

    fn put(&mut self, schema: &str, id: Stamp, record: &str) -> DbResult<()> {
        let (marker, record) = (self.marker(schema, id), self.dialect.literal(record));
        self.execute(&format!("CREATE OR REPLACE TABLE {marker} (\"UNUSED\" BOOLEAN) COMMENT = {record}")).map(drop)
    }

    fn update(&mut self, schema: &str, id: Stamp, record: &str) -> DbResult<()> {
        let comment = format!("COMMENT ON TABLE {} IS {}", self.marker(schema, id), self.dialect.literal(record));
        unless_missing(self.execute(&comment)).map(drop)
    }

    fn removal(&self, schema: &str, id: Stamp) -> String {
        format!("DROP TABLE IF EXISTS {}", self.marker(schema, id))
    }
}
