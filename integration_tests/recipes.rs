//! The commands in the README, docs/sync.md and docs/recipes.md, run as they are written.

use tempfile::TempDir;

use crate::support::manual::{blocks, shell, with_examples};
use crate::support::*;

const RECIPES: &str = include_str!("../docs/recipes.md");

fn with_faker() -> TempDir {
    let directory = with_examples();
    std::os::unix::fs::symlink(required_env("TEST_FAKER_BIN"), directory.path().join("source-faker")).unwrap();
    directory
}

#[track_caller]
fn count(directory: &TempDir, table: &str) -> i64 {
    let database = rusqlite::Connection::open(directory.path().join("example.db")).unwrap();
    database.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0)).unwrap()
}

/// The part of the recipes from a heading on.
fn recipe(heading: &str) -> &'static str {
    RECIPES.split("\n## ").find(|section| section.starts_with(heading)).unwrap()
}

#[test]
#[ignore = "needs source-faker"]
fn the_readme_loads_a_source_and_a_file() {
    let directory = with_faker();
    let scripts = blocks(include_str!("../README.md"), "sh").filter(|script| script.starts_with("destination-sql"));
    scripts.for_each(|script| drop(shell(&directory, script)));
    assert_eq!(["users", "orders"].map(|table| count(&directory, table)), [100, 3]);
}

#[test]
#[ignore = "needs source-faker"]
fn the_page_on_sync_edits_a_catalog_and_refreshes() {
    let directory = with_faker();
    blocks(include_str!("../docs/sync.md"), "sh").for_each(|script| drop(shell(&directory, script)));
    assert_eq!(count(&directory, "users"), 100);
}

#[test]
#[ignore = "needs source-faker"]
fn a_catalog_by_hand_serves_a_pipe() {
    let directory = with_faker();
    let catalog = blocks(recipe("A catalog by hand"), "json").next().unwrap();
    std::fs::write(directory.path().join("catalog.json"), catalog).unwrap();
    shell(&directory, blocks(recipe("A pipe"), "sh").next().unwrap());
    assert_eq!(count(&directory, "users"), 100);
}

#[test]
#[ignore = "needs source-faker"]
fn the_line_for_cron_syncs() {
    let directory = with_faker();
    let line = blocks(recipe("Cron"), "crontab").next().unwrap();
    let command = line.splitn(6, ' ').last().unwrap();
    std::os::unix::fs::symlink(".", directory.path().join("pipelines")).unwrap();
    shell(&directory, &format!("HOME=$PWD; {command}"));
    assert_eq!(count(&directory, "users"), 100);
}

#[test]
#[ignore = "needs PyAirbyte"]
fn pyairbyte_writes_to_it() {
    let directory = with_faker();
    std::fs::write(directory.path().join("recipe.py"), blocks(recipe("PyAirbyte"), "python").next().unwrap()).unwrap();
    shell(&directory, "\"$TEST_PYAIRBYTE_PYTHON\" recipe.py");
    assert_eq!(count(&directory, "users"), 100);
}
