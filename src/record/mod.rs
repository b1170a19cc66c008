//! Turns a record into a row of its table, in the database's wire form.

mod change;
mod coerce;
mod coerce_number;
mod coerce_time;
mod extras;
mod fields;
mod raw_id;
mod row;

use self::change::Meta;
use self::coerce::Scratch;
pub use self::fields::Undeclared;
use self::raw_id::RawIds;
use self::row::Row;
use crate::destination::link::Site;
use crate::protocol::message::Record;
use crate::protocol::output;
use crate::table::Table;

/// Why a record cannot become a row. It quotes no value.
pub struct Refusal(pub String);

pub struct RowWriter<'a> {
    site: &'a Site,
    scratch: Scratch,
    meta: Meta,
    raw_ids: RawIds,
    has_warned_of_size: bool,
}

impl<'a> RowWriter<'a> {
    pub fn new(site: &'a Site) -> Self {
        Self { site, scratch: Scratch::default(), meta: Meta::new(), raw_ids: RawIds::new(), has_warned_of_size: false }
    }

    /// Appends one row to `out`, or nothing. Returns how many of its values were changed.
    pub fn write(
        &mut self,
        table: &Table,
        record: &Record,
        undeclared: &mut Undeclared,
        out: &mut Vec<u8>,
    ) -> Result<u64, Refusal> {
        let (dialect, start) = (self.site.dialect(), out.len());
        let mut row = Row::new(self.site, table, record, undeclared);
        let raw_id = self.raw_ids.next();
        loop {
            let encoded = row.encode(raw_id, &mut self.scratch, &mut self.meta, out);
            self.scratch.release();
            if encoded.as_ref().is_ok_and(|&bundle_fits| bundle_fits) && out.len() - start <= dialect.limits().row_bytes
            {
                return Ok(self.meta.losses);
            }
            out.truncate(start);
            let bundle_fits = encoded?;
            if !row.drop_largest_value(bundle_fits) {
                return Err(Refusal(format!(
                    "it is larger than {} allows, even with only its key",
                    dialect.row_limit_name()
                )));
            }
            if !std::mem::replace(&mut self.has_warned_of_size, true) {
                let limit = dialect.row_limit_name();
                output::warn(format!(
                    "A row of {} is larger than {limit} allows. The largest values of such rows are nulled and flagged",
                    table.name
                ));
            }
        }
    }
}

/// A record's data as one JSON object, for the quarantine table.
pub fn data_text(record: &Record) -> String {
    let mut text =
        String::with_capacity(record.data.iter().map(|(name, value)| name.len() + value.len() + 2).sum::<usize>() + 2);
    text.push('{');
    for (index, (name, value)) in record.data.iter().enumerate() {
        text.extend([if index > 0 { "," } else { "" }, name, ":", value]);
    }
    text + "}"
}
