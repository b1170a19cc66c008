//! What a writer does with each kind of job.

use std::ops::Range;

use anyhow::Context;

use super::Run;
use super::batch::{Batch, Refused};
use super::checkpoints::Hold;
use super::schedule::{Job, Work};
use crate::destination::Link;
use crate::destination::error::{Class, DbError, DbResult, Fault};
use crate::destination::loader::Loader;
use crate::destination::rows::Rows;
use crate::error::config_error;
use crate::metrics::{Meter, Metric};
use crate::schema::stream::Replaces;
use crate::table::Table;
use crate::table::rejected::Rejection;

pub fn run(run: &Run, link: &mut Link, Job { stream, work, .. }: Job) -> anyhow::Result<()> {
    let (table, meter) = (&run.tables[stream], &run.metrics.tables[stream]);
    link.retries = meter.retries.clone();
    run.metrics.writing_to(stream, || match work {
        Work::Load(batch) => load(run, link, stream, *batch),
        Work::Finish(hold) => {
            meter.withdraw(table.finish(link, meter.total()[Metric::RejectedRows] as u64)?);
            hold.map_or(Ok(()), |hold| run.checkpoints().release(hold))
        }
        Work::Discard => Ok(table.discard(link)?),
    })
}

fn load(run: &Run, link: &mut Link, stream: usize, mut batch: Batch) -> anyhow::Result<()> {
    let (table, meter, rows) = (&run.tables[stream], &run.metrics.tables[stream], batch.row_count());
    if table.spec.replaces == Replaces::Nothing {
        table.record_mode(link)?;
    }
    if let Some(loader) = run.site.destination.loader().filter(|_| rows > 0) {
        load_whole(table, meter, link, loader, &mut batch)?;
    } else if run.site.settings.quarantines() || rows == 0 {
        sift(table, meter, link, &mut batch, 0..rows)?;
    } else if let Err(fault) = commit(table, meter, link, batch.rows.rows()) {
        return Err(if fault.is_of(Class::Rejected) { blame(table, link, &batch, fault) } else { fault.into() });
    }
    if !batch.refused.is_empty() {
        let rejections: Vec<_> =
            batch.refused.iter().map(|refused| Rejection { record: &refused.data, reason: &refused.reason }).collect();
        table.quarantine(link, &rejections)?;
    }
    meter.add([
        (Metric::RejectedRows, batch.refused.len()),
        (Metric::ChangedValues, batch.changed_values as usize),
        (Metric::LargestRecord, batch.longest_line),
    ]);

    let mut checkpoints = run.checkpoints();
    batch.refused.iter().for_each(|refused| checkpoints.count_rejected(stream, refused.origin.after_state));
    checkpoints.release(Hold::of_batch(stream, batch.first_line))
}

/// Counts rows as they commit, so that the figures match the table even if the sync then fails.
fn commit(table: &Table, meter: &Meter, link: &mut Link, rows: Rows) -> DbResult<()> {
    table.load(link, rows)?;
    meter.add([
        (Metric::WrittenRows, rows.count()),
        (Metric::WrittenBytes, rows.bytes().len()),
        (Metric::Statements, link.site.statements(&table.layout.columns, rows).count()),
    ]);
    Ok(())
}

/// Only to find refused rows are those in a file read back into memory, a part at a time.
fn load_whole(
    table: &Table,
    meter: &Meter,
    link: &mut Link,
    loader: &dyn Loader,
    batch: &mut Batch,
) -> anyhow::Result<()> {
    match table.load_through(link, loader, batch) {
        Err(refusal) if refusal.is_of(Class::Rejected) && link.site.settings.quarantines() => {}
        // No load can be undone, so none is tried just to name the row.
        Err(refusal) if refusal.is_of(Class::Rejected) => {
            let (name, first, last) = (&table.name, batch.first_line, batch.last_line());
            let place = format!("a row from input line {first} to line {last}");
            return Err(config_error(format!("{name} refused {place}: {refusal}. {REJECTION_MEND}")));
        }
        Err(fault) => return Err(fault.into()),
        Ok(()) => {
            let (rows, bytes) = (batch.row_count(), batch.row_bytes() as usize);
            meter.add([(Metric::WrittenRows, rows), (Metric::WrittenBytes, bytes), (Metric::Statements, 1)]);
            return Ok(());
        }
    }
    let Some(spill) = batch.spill.take() else { return Ok(sift(table, meter, link, batch, 0..batch.origins.len())?) };
    // Rows are left in memory only if the file could not take them.
    sift(table, meter, link, batch, 0..batch.origins.len())?;
    for part in 0..spill.part_count() {
        batch.forget_rows();
        spill.restore(part, batch).context("Cannot read rows back from their temporary file")?;
        sift(table, meter, link, batch, 0..batch.origins.len())?;
    }
    Ok(())
}

/// Loads `rows` in order, halving them until each that the database refuses is found.
fn sift(table: &Table, meter: &Meter, link: &mut Link, batch: &mut Batch, rows: Range<usize>) -> DbResult<()> {
    if rows.is_empty() {
        return Ok(());
    }
    match commit(table, meter, link, batch.rows.rows().slice(rows.clone())) {
        Err(refusal) if refusal.is_of(Class::Rejected) && rows.len() == 1 => {
            let data = std::mem::take(&mut batch.records[rows.start]);
            batch.refused.push(Refused { origin: batch.origins[rows.start], data, reason: refusal.in_full() });
            Ok(())
        }
        Err(refusal) if refusal.is_of(Class::Rejected) => {
            let middle = rows.start.midpoint(rows.end);
            sift(table, meter, link, batch, rows.start..middle)
                .and_then(|()| sift(table, meter, link, batch, middle..rows.end))
        }
        result => result,
    }
}

/// Names the first refused row. Each try starts at the batch's first row, as a row may clash with an earlier one.
fn blame(table: &Table, link: &mut Link, batch: &Batch, mut refusal: DbError) -> anyhow::Error {
    let rows = batch.rows.rows();
    let (mut accepted, mut refused) = (0, rows.count() + 1);
    while refused - accepted > 1 {
        let count = accepted.midpoint(refused);
        match table.try_load(link, rows.slice(0..count)) {
            Ok(()) => accepted = count,
            Err(fault) if fault.is_of(Class::Rejected) => (refused, refusal) = (count, fault),
            Err(_) => break,
        }
    }
    let place = match batch.origins.get(accepted).filter(|_| refused - accepted == 1) {
        Some(origin) => format!("input line {}", origin.line),
        // A deferred constraint is checked only by a commit.
        None => format!("a row from input line {} to line {}", batch.first_line, batch.last_line()),
    };
    let words = if refusal.quotation.is_some() { ", which also keeps the database's own words" } else { "" };
    config_error(format!("{} refused {place}: {refusal}. {REJECTION_MEND}{words}", table.name))
}

pub const REJECTION_MEND: &str = "Change the row or the table, or set on_rejected_row to quarantine";
