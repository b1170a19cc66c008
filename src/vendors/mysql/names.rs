//! MySQL's limits on names, and Airbyte's rule for them.

use crate::model::names::{self, Style};

const MAX_CHARACTERS: usize = 64;
/// A table is a file, whose name takes up to five bytes for a character. This leaves room for its extension.
const MAX_FILE_BYTES: usize = 245;
const AIRBYTE_MAX: usize = 44;
const AIRBYTE_AFFIX: usize = 21;

pub fn column(name: &str, style: Style) -> String {
    spell(name, style, |_| 0)
}

pub fn table(name: &str, style: Style) -> String {
    spell(name, style, |character| if character.is_ascii_alphanumeric() || character == '_' { 1 } else { 5 })
}

fn spell(name: &str, style: Style, file_bytes: fn(char) -> usize) -> String {
    match style {
        Style::Airbyte | Style::OlderAirbyte => {
            let name = names::verbatim(&names::clean(name).to_lowercase());
            match name.len() {
                ..=AIRBYTE_MAX => name,
                length => format!("{}__{}", &name[..AIRBYTE_AFFIX], &name[length - AIRBYTE_AFFIX..]),
            }
        }
        Style::Source => {
            // The catalog is in utf8mb3, and takes no name that ends in white space.
            let mut name = names::verbatim(name).replace(|character| character > '\u{ffff}', "_");
            if name.ends_with(|last: char| last.is_ascii_whitespace() || last == '\x0b') {
                name.replace_range(name.len() - 1.., "_");
            }
            let fits = |name: &String| {
                name.chars().count() <= MAX_CHARACTERS && name.chars().map(file_bytes).sum::<usize>() <= MAX_FILE_BYTES
            };
            let lengths = (10..=name.len().clamp(10, 3 * MAX_CHARACTERS)).rev();
            lengths.map(|bytes| names::shorten(name.clone(), bytes)).find(fits).unwrap_or_default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_name_keeps_its_ends_as_with_airbyte() {
        assert_eq!(column(&"A".repeat(44), Style::Airbyte), "a".repeat(44));
        assert_eq!(
            column("1 The quick brown fox jumps over the lazy dög", Style::Airbyte),
            "1_the_quick_brown_fox__mps_over_the_lazy_dog"
        );
    }

    #[test]
    fn a_source_name_is_limited_in_characters_and_a_table_by_its_file_too() {
        let name = "表".repeat(64);
        assert_eq!(column(&name, Style::Source), name);
        assert!(table(&name, Style::Source).starts_with(&("表".repeat(47) + "_")));
        assert_eq!(column("a 🙂 ", Style::Source), "a __");
    }
}
