use crate::support::*;

every_dialect!(only [sqlite]: the_example_files_load, an_existing_file_keeps_its_journal_mode_and_its_tables, a_reader_does_not_block_a_load);

fn the_example_files_load(db: &Db) {
    let example = |name| std::fs::read_to_string(format!("{}/examples/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let [config, catalog] = ["config.json", "catalog.json"].map(|name| serde_json::from_str(&example(name)).unwrap());
    let outcome =
        Write::new(config, catalog).with("path", db.config()["path"].take()).run_bytes(example("messages.jsonl"));

    assert_eq!(outcome.succeeded().counts(), [(3, 0)]);
    let expected = json!([
        ["first", 12.5, 1, "2025-03-01T09:30:00.000000Z", r#"{"city":"Oslo"}"#],
        ["zweite Größe", 1200.75, 0, "2025-06-15T12:30:00.000000Z", null],
        ["", null, null, null, null],
    ]);
    db.assert_rows(&Stream::new("users"), &["name", "balance", "active", "signed_up_at", "address"], expected);
}

fn an_existing_file_keeps_its_journal_mode_and_its_tables(db: &Db) {
    let users = users();
    db.execute("CREATE TABLE mine (id); INSERT INTO mine VALUES (7)");
    db.sync(&[&users]).run(records(&users, [1])).succeeded();

    assert_eq!(db.connect().query("PRAGMA journal_mode"), [[Some("delete".to_owned())]]);
    assert_eq!((db.number("SELECT id FROM mine"), db.ids(&users)), (7, vec![1]));
}

fn a_reader_does_not_block_a_load(db: &Db) {
    let users = users();
    db.sync(&[&users]).run(records(&users, [1])).succeeded();
    let mut reader = db.connect();
    reader.execute("BEGIN");
    assert_eq!(reader.number("SELECT count(*) FROM users"), 1);

    db.sync(&[&users]).run(records(&users, [2])).succeeded();
    assert_eq!((reader.number("SELECT count(*) FROM users"), db.count(&users)), (1, 2));
}

#[test]
fn a_path_that_cannot_keep_rows_is_refused() {
    let directory = tempfile::tempdir().unwrap();
    let (notes, text) = (directory.path().join("notes.txt"), "not a database, and not to be overwritten\n".repeat(20));
    std::fs::write(&notes, &text).unwrap();

    let paths = [
        json!(notes),
        json!(directory.path()),
        json!(directory.path().join("absent/new.db")),
        json!(":memory:"),
        json!("file:a?mode=memory"),
        json!(""),
    ];
    for path in paths {
        let (config, users) = (json!({"dialect": "sqlite", "path": path}), users());
        Connector::check(&config).run().check_failed().mentions(&["path"]);
        Write::new(config, catalog(&[&users])).run(records(&users, [1])).failed("config_error").mentions(&["path"]);
    }
    assert_eq!(std::fs::read_to_string(notes).unwrap(), text);
}

#[test]
fn a_finished_load_is_all_in_one_file() {
    let (directory, users) = (tempfile::tempdir().unwrap(), users());
    let path = directory.path().join("my größe.db");
    Write::new(json!({"dialect": "sqlite", "path": path}), catalog(&[&users])).run(records(&users, [1])).succeeded();

    let files: Vec<_> = std::fs::read_dir(&directory).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!(files, [path]);
}
