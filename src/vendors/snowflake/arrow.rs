//! Reads the text and whole numbers of an Arrow stream. No statement of ours looks at other types, which come out null.

use polars_arrow_format::ipc::planus::ReadAsRoot;
use polars_arrow_format::ipc::{FieldRef, MessageHeaderRef, MessageRef, RecordBatchRef, TypeRef};

use super::results::malformed;
use crate::store::error::DbResult;
use crate::store::sql::session::TextRows;

const CONTINUATION: [u8; 4] = [0xff; 4];

/// How a column's values lie in its buffers, the first of which marks the nulls.
enum Layout {
    Text { offset_bytes: usize },
    Integer { bytes: usize },
    Unread { buffers: usize },
}

pub fn read(stream: &[u8]) -> DbResult<TextRows> {
    read_stream(stream).ok_or_else(|| malformed("its Arrow data is damaged, or of an unknown kind"))
}

fn read_stream(mut stream: &[u8]) -> Option<TextRows> {
    let (mut layouts, mut rows) = (Vec::new(), Vec::new());
    while !stream.is_empty() {
        let (length, rest) = stream.strip_prefix(&CONTINUATION).unwrap_or(stream).split_first_chunk()?;
        let (metadata, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        if metadata.is_empty() {
            break;
        }
        let message = MessageRef::read_as_root(metadata).ok()?;
        let (body, rest) = rest.split_at_checked(message.body_length().ok()?.try_into().ok()?)?;
        match message.header().ok()?? {
            MessageHeaderRef::Schema(schema) => {
                layouts = schema.fields().ok()??.iter().map(|field| layout(field.ok()?)).collect::<Option<_>>()?;
            }
            MessageHeaderRef::RecordBatch(batch) => rows.extend(read_batch(batch, body, &layouts)?),
            _ => return None,
        }
        stream = rest;
    }
    Some(rows)
}

fn layout(field: FieldRef) -> Option<Layout> {
    Some(match field.type_().ok()?? {
        TypeRef::Utf8(_) => Layout::Text { offset_bytes: 4 },
        TypeRef::LargeUtf8(_) => Layout::Text { offset_bytes: 8 },
        TypeRef::Int(integer) => Layout::Integer { bytes: usize::try_from(integer.bit_width().ok()? / 8).ok()? },
        TypeRef::Decimal(decimal) if decimal.scale().ok()? == 0 => {
            Layout::Integer { bytes: usize::try_from(decimal.bit_width().ok()? / 8).ok()? }
        }
        // A timestamp, as its seconds, fraction and zone.
        TypeRef::Struct(_) => Layout::Unread { buffers: 1 + 2 * field.children().ok()??.len() },
        TypeRef::Null(_) => Layout::Unread { buffers: 0 },
        TypeRef::Binary(_) | TypeRef::LargeBinary(_) => Layout::Unread { buffers: 3 },
        TypeRef::Bool(_) | TypeRef::FloatingPoint(_) | TypeRef::Decimal(_) | TypeRef::Date(_) => {
            Layout::Unread { buffers: 2 }
        }
        _ => return None,
    })
}

fn read_batch(batch: RecordBatchRef, body: &[u8], layouts: &[Layout]) -> Option<TextRows> {
    if batch.compression().ok()?.is_some() {
        return None;
    }
    let count = usize::try_from(batch.length().ok()?).ok().filter(|&count| count <= body.len() * 8 + 1)?;
    let mut buffers = batch.buffers().ok()??.iter();
    let mut next = || {
        let buffer = buffers.next()?;
        body.get(usize::try_from(buffer.offset()).ok()?..)?.get(..usize::try_from(buffer.length()).ok()?)
    };
    let mut rows = vec![Vec::new(); count];
    for layout in layouts {
        let mut fill = |present: &[u8], value: &dyn Fn(usize) -> Option<String>| {
            rows.iter_mut().enumerate().try_for_each(|(at, row)| {
                let is_present = present.is_empty() || present.get(at / 8)? >> (at % 8) & 1 == 1;
                row.push(if is_present { Some(value(at)?) } else { None });
                Some(())
            })
        };
        match *layout {
            Layout::Text { offset_bytes } => {
                let (present, offsets, text) = (next()?, next()?, next()?);
                let offset = |at| usize::try_from(integer(offsets, offset_bytes, at)?).ok();
                fill(present, &|at| String::from_utf8(text.get(offset(at)?..offset(at + 1)?)?.to_vec()).ok())?;
            }
            Layout::Integer { bytes } => {
                let (present, values) = (next()?, next()?);
                fill(present, &|at| Some(integer(values, bytes, at)?.to_string()))?;
            }
            Layout::Unread { buffers } => {
                (0..buffers).try_for_each(|_| next().map(drop))?;
                rows.iter_mut().for_each(|row| row.push(None));
            }
        }
    }
    Some(rows)
}

/// Signed and little-endian.
fn integer(values: &[u8], width: usize, at: usize) -> Option<i128> {
    let value = values.get(at * width..(at + 1) * width)?;
    let mut bytes = [if *value.last()? < 0x80 { 0 } else { 0xff }; 16];
    bytes.get_mut(..width)?.copy_from_slice(value);
    Some(i128::from_le_bytes(bytes))
}
