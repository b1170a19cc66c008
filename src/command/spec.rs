use serde_json::json;

use super::setup;
use crate::airbyte::output;

pub fn run(dialect: Option<&str>) -> anyhow::Result<()> {
    let spec = json!({
        // The platform fails on a spec without one.
        "documentationUrl": "https://docs.airbyte.com/integrations/destinations/",
        "connectionSpecification": setup::vendor(dialect)?.form()?,
        "supportsIncremental": true,
        "supported_destination_sync_modes": ["overwrite", "append", "append_dedup"],
    });
    output::message(&json!({"type": "SPEC", "spec": spec}));
    Ok(())
}
