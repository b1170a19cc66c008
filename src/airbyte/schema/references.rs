//! Finds what a `$ref` points to, inside its own schema and nowhere else.

use std::cell::OnceCell;
use std::collections::HashMap;

use serde_json::Value;

/// How many references and combinations, such as `anyOf`, are followed in a row. This also ends a cycle.
pub const MOST_STEPS: usize = 64;

pub struct References<'a> {
    root: &'a Value,
    /// Subschemas by their `$id`, or by `#` and their `$anchor`.
    named: OnceCell<HashMap<String, &'a Value>>,
}

impl<'a> References<'a> {
    pub fn new(root: &'a Value) -> Self {
        Self { root, named: OnceCell::new() }
    }

    pub fn find(&self, reference: &str) -> Option<&'a Value> {
        let named = |name: &str| self.named.get_or_init(|| names(self.root)).get(name).copied();
        let (id, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let document = if id.is_empty() { self.root } else { named(id)? };
        match fragment.is_empty() || fragment.starts_with('/') {
            // Not every source escapes a `%`.
            true => document.pointer(fragment).or_else(|| document.pointer(&percent_decoded(fragment)?)),
            false => named(&format!("#{fragment}")),
        }
    }
}

fn names(root: &Value) -> HashMap<String, &Value> {
    let (mut names, mut pending) = (HashMap::new(), vec![root]);
    while let Some(value) = pending.pop() {
        let id = value["$id"].as_str().map(|id| id.trim_end_matches('#').to_owned());
        for name in id.into_iter().chain(value["$anchor"].as_str().map(|anchor| format!("#{anchor}"))) {
            names.entry(name).or_insert(value);
        }
        pending.extend(value.as_array().into_iter().flatten());
        pending.extend(value.as_object().into_iter().flat_map(|members| members.values()));
    }
    names
}

fn percent_decoded(text: &str) -> Option<String> {
    let mut pieces = text.split('%');
    let mut bytes = pieces.next()?.as_bytes().to_vec();
    for piece in pieces {
        let (digits, rest) = piece.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(digits, 16).ok()?);
        bytes.extend(rest.as_bytes());
    }
    String::from_utf8(bytes).ok()
}
