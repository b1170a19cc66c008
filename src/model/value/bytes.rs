//! The text forms of bytes.

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// Also reads MIME's line breaks, the URL-safe alphabet and missing padding, none of which has another meaning.
pub fn from_base64(text: &str) -> Option<Vec<u8>> {
    let standard = || text.replace(['\r', '\n'], "").replace('-', "+").replace('_', "/");
    BASE64.decode(text).or_else(|_| BASE64.decode(standard())).ok()
}

pub fn to_base64(bytes: &[u8]) -> String {
    BASE64.encode(bytes)
}

pub fn write_hex(bytes: &[u8], out: &mut Vec<u8>) {
    out.reserve(2 * bytes.len());
    out.extend(bytes.iter().flat_map(|byte| [byte >> 4, byte & 15].map(|half| b"0123456789abcdef"[usize::from(half)])));
}
