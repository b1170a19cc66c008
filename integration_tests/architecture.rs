//! The rules of docs/architecture.md that the compiler does not hold us to.

use std::path::{Path, PathBuf};

use regex::Regex;

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src");

fn files_of(module: &Path) -> Vec<PathBuf> {
    match std::fs::read_dir(module) {
        Ok(entries) => entries.flat_map(|entry| files_of(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(Some(module.with_extension("rs")).filter(|file| file.exists())),
    }
}

fn captures(pattern: &str, text: &str) -> Vec<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

/// Each path that a module's files name from the crate's root, with its file.
fn paths_in(module: &str) -> Vec<(PathBuf, String)> {
    let mut paths = Vec::new();
    for file in files_of(&Path::new(SOURCE).join(module)) {
        let text = std::fs::read_to_string(&file).unwrap();
        assert!(!text.contains("super::super"), "{} hides what it imports", file.display());
        for group in captures(r"\bcrate::(\{[^}]*\}|[\w:]+\{[^}]*\}|[\w:]+)", &text) {
            let (start, rest) = group.trim_end_matches('}').split_once('{').unwrap_or(("", &group));
            paths.extend(rest.split(',').map(|end| (file.clone(), format!("{start}{}", end.trim()))));
        }
    }
    paths
}

fn modules_of(file: &str) -> Vec<String> {
    captures(r"(?m)^mod (\w+);", &std::fs::read_to_string(Path::new(SOURCE).join(file)).unwrap())
}

#[test]
fn a_module_imports_only_those_listed_before_it() {
    let modules = modules_of("lib.rs");
    assert!(modules.len() > 10 && paths_in("command").len() > 10);
    for (position, module) in modules.iter().enumerate() {
        for (file, path) in paths_in(module) {
            let imported = path.split("::").next().unwrap().to_owned();
            assert!(modules[..=position].contains(&imported), "{} imports {path}", file.display());
        }
    }
}

#[test]
fn no_vendor_imports_another() {
    let vendors = modules_of("vendors/mod.rs");
    assert!(vendors.len() >= 6);
    for own in vendors.iter().map(|vendor| format!("vendors::{vendor}")) {
        for (file, path) in paths_in(&own.replace("::", "/")) {
            assert!(!path.starts_with("vendors") || path.starts_with(&own), "{} imports {path}", file.display());
        }
    }
}

#[test]
fn nothing_above_the_seam_knows_sql_or_a_vendor() {
    for (file, path) in ["row", "plan", "lifecycle", "observe", "pipeline"].into_iter().flat_map(paths_in) {
        let is_below = ["store::sql", "vendors", "wire"].iter().any(|below| path.starts_with(below));
        assert!(!is_below, "{} imports {path}", file.display());
    }
}

#[test]
fn planning_never_reaches_a_store() {
    assert_eq!(paths_in("plan").into_iter().find(|(_, path)| path.starts_with("store")), None);
}
