//! Names: always usable, within the limit, and with a free spelling after any number of clashes.
#![no_main]

use std::collections::HashSet;

use destination_sql::fuzzing::{leftovers, names};

const LIMIT: usize = 63;
const CLASHES: usize = 12;

libfuzzer_sys::fuzz_target!(|input: (&str, &str)| {
    let (schema, name) = input;
    let identifier = names::identifier(name);
    assert!(identifier.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_'));
    assert!(!identifier.as_bytes()[0].is_ascii_digit());
    assert_eq!(names::identifier(&identifier), identifier);
    assert!(leftovers::raw_table(schema, name).ends_with(name));
    assert!(leftovers::temp_table(schema, name).chars().count() <= 64);

    let spellings: [fn(&str) -> String; 4] = [
        |name| names::shorten(names::identifier(name), LIMIT),
        |name| names::shorten(names::verbatim(name), LIMIT),
        |name| names::cut(&names::identifier(name), LIMIT).to_owned(),
        |name| names::cut(&names::verbatim(name), LIMIT).to_owned(),
    ];
    for spell in spellings {
        check_candidates(names::column_candidates(name, spell));
        check_candidates(names::table_candidates(schema, name, spell));
    }
});

fn check_candidates(candidates: impl Iterator<Item = String>) {
    let distinct: HashSet<String> = candidates.take(CLASHES + 2).collect();
    assert!(distinct.len() >= CLASHES, "{distinct:?}");
    assert!(distinct.iter().all(|name| (1..=LIMIT).contains(&name.len()) && !name.contains('\0')));
}
