//! What a run says about its streams when it ends.

use anyhow::{Context, anyhow};

use super::Run;
use super::reader::StreamProgress;
use crate::metrics::Metric;
use crate::protocol::output;

pub fn warn_of_losses(run: &Run, streams: &[StreamProgress]) {
    for ((table, meter), progress) in run.tables.iter().zip(&run.metrics.tables).zip(streams) {
        let (id, name) = (&table.spec.id, &table.name);
        if let Some(fields) = progress.undeclared.summary() {
            output::warn(format!(
                "The {id} has fields that its schema does not declare, which were left out: {fields}. \
                 To store them, set undeclared_fields to keep"
            ));
        }
        let total = meter.total();
        if total[Metric::ChangedValues] > 0 {
            output::warn(format!(
                "Values that did not fit {name}: {}. _airbyte_meta.changes names each in its row",
                total[Metric::ChangedValues]
            ));
        }
        let quarantined = total[Metric::RejectedRows];
        if quarantined > 0 {
            output::warn(format!(
                "Rejected rows of the {id}: {quarantined}. They are in {}",
                table.rejected_table(run.site.dialect())
            ));
        }
    }
}

/// Fails unless each record read was written or quarantined.
pub fn account(run: &Run, streams: &[StreamProgress]) -> anyhow::Result<()> {
    for ((table, meter), StreamProgress { read, .. }) in run.tables.iter().zip(&run.metrics.tables).zip(streams) {
        let total = meter.total();
        let (written, quarantined) = (total[Metric::WrittenRows], total[Metric::RejectedRows]);
        if written + quarantined != *read as i64 {
            return Err(anyhow!("{read} records were read, but {written} written and {quarantined} quarantined"))
                .context(table.spec.id.clone());
        }
        if *read > 0 {
            // Rows that an earlier run staged may be among the quarantined.
            let written = written.max(0);
            output::info_off_screen(format!(
                "{}: {read} records read, {written} written, {quarantined} quarantined",
                table.name
            ));
        }
    }
    Ok(())
}
