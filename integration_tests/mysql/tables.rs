//! A table's limits, and what outlasts its changes although DDL commits.

use super::*;

every_dialect!(only [mysql, mariadb]:
    views_grants_indexes_and_comments_outlast_an_overwrite,
    a_widened_column_keeps_its_place_comment_index_and_view,
    a_change_of_type_that_was_cut_short_is_finished,
    a_cursor_widened_by_a_run_that_then_failed_awaits_its_refresh,
    a_change_that_waits_for_a_reader_gives_way,
    an_index_that_cannot_cover_json_is_named,
    a_table_without_transactions_is_refused_with_the_fix,
    a_key_may_have_more_and_longer_parts_than_an_index,
    a_full_table_takes_a_new_key_and_long_values,
);

fn views_grants_indexes_and_comments_outlast_an_overwrite(db: &Db) {
    let (users, reader) = (users().overwrite(), db.schema());
    load(db, &users, json!([{"id": 1}]));
    db.execute(&format!(
        "CREATE VIEW ids AS SELECT id FROM users; ALTER TABLE users ADD INDEX mine (id), COMMENT 'kept';
         CREATE USER {reader}; GRANT SELECT ON users TO {reader}"
    ));
    for id in [2, 3] {
        load(db, &users, json!([{"id": id}]));
        assert_eq!(texts(db, "SELECT id FROM ids"), [id.to_string()]);
    }
    let definition = texts(db, "SHOW CREATE TABLE users").concat();
    assert!(definition.contains("mine") && definition.contains("kept"), "{definition}");
    assert!(texts(db, &format!("SHOW GRANTS FOR {reader}")).concat().contains("users"));
}

fn with_v(kind: Kind) -> Stream {
    Stream::new("things").fields([("id", Kind::Integer), ("v", kind), ("last", Kind::Integer)])
}

fn a_widened_column_keeps_its_place_comment_index_and_view(db: &Db) {
    load(db, &with_v(Kind::Integer), json!([{"id": 1, "v": 7}]));
    db.execute(
        "ALTER TABLE things MODIFY v bigint COMMENT 'it''s \\ mine', ADD UNIQUE mine (v, id);
         CREATE VIEW seen AS SELECT v FROM things",
    );
    load(db, &with_v(Kind::Number), json!([{"id": 2, "v": 1.5}]));
    load(db, &with_v(Kind::Text), json!([{"id": 3, "v": "abc"}]));

    assert_eq!(texts(db, "SELECT v FROM seen ORDER BY v"), ["1.5", "7", "abc"]);
    assert_eq!(db.data_columns(&db.table(&with_v(Kind::Text))), ["id", "v", "last"]);
    let ours = "table_schema = database() AND table_name = 'things'";
    let comment = format!("SELECT column_comment FROM information_schema.columns WHERE {ours} AND column_name = 'v'");
    assert_eq!(texts(db, &comment), [r"it's \ mine"]);
    let index = format!(
        "SELECT column_name FROM information_schema.statistics WHERE {ours} AND index_name = 'mine' AND non_unique = 0 \
         ORDER BY seq_in_index"
    );
    assert_eq!(texts(db, &index), ["v", "id"]);
}

fn a_change_of_type_that_was_cut_short_is_finished(db: &Db) {
    load(db, &with_v(Kind::Boolean), json!([{"id": 1, "v": true}]));
    db.execute("ALTER TABLE things ADD _airbyte_converted longtext AS (concat(v, '?')) STORED INVISIBLE");
    load(db, &with_v(Kind::Boolean), json!([{"id": 2, "v": false}]));
    load(db, &with_v(Kind::Text), json!([{"id": 3, "v": "abc"}]));
    db.assert_rows(&with_v(Kind::Text), &["id", "v"], json!([[1, "true"], [2, "false"], [3, "abc"]]));
    assert!(!texts(db, "SHOW CREATE TABLE things").concat().contains("_airbyte_converted"));
}

fn a_cursor_widened_by_a_run_that_then_failed_awaits_its_refresh(db: &Db) {
    let versioned = |kind| with_v(kind).dedup(&["id"]).cursor("v");
    load(db, &versioned(Kind::Integer), json!([{"id": 1, "v": 9}]));
    db.execute("CREATE TRIGGER cut BEFORE INSERT ON _airbyte_streams FOR EACH ROW SIGNAL SQLSTATE '45000'");
    let textual = versioned(Kind::Text);
    db.sync(&[&textual.clone().generation(2, 2, 2)]).connector().run().failed("config_error");
    db.execute("DROP TRIGGER cut");
    assert_eq!(db.columns(&db.table(&textual))["v"], "longtext");

    db.sync(&[&textual])
        .run(lines(&textual, json!([{"id": 1, "v": 10}])))
        .failed("config_error")
        .mentions(&["refresh"]);
}

fn a_change_that_waits_for_a_reader_gives_way(db: &Db) {
    load(db, &users(), json!([{"id": 1}]));
    let mut reader = db.connect();
    reader.execute("BEGIN; SELECT id FROM users");
    let wider = users().field("more", Kind::Text);
    let write = db.sync(&[&wider]).with("stall_timeout_seconds", 1).without_retries();
    write.run(records(&wider, [2])).failed("transient_error").mentions(&["users", "Lock wait timeout"]);
    drop(reader);
    write.run(records(&wider, [2])).succeeded();
    assert_eq!(db.ids(&wider), [1, 2]);
}

fn an_index_that_cannot_cover_json_is_named(db: &Db) {
    load(db, &with_v(Kind::Text), json!([{"id": 1, "v": "abc"}]));
    db.execute("CREATE FULLTEXT INDEX mine ON things (v)");
    let wider = with_v(Kind::Json);
    let stream = with_v(Kind::Array);
    db.sync(&[&stream]).run(records(&stream, [2])).failed("config_error").mentions(&["mine", "Drop the index"]);
    db.execute("DROP INDEX mine ON things");
    load(db, &stream, json!([{"id": 2, "v": [1]}]));
    db.assert_rows(&wider, &["id", "v"], json!([[1, "abc"], [2, [1]]]));
}

fn a_table_without_transactions_is_refused_with_the_fix(db: &Db) {
    let users = users();
    db.execute("CREATE TABLE users (id bigint) ENGINE = MyISAM");
    let failure = db.sync(&[&users]).run(records(&users, [1])).failed("config_error");
    db.execute(failure.mentions(&["MyISAM"]).message.split_once("Run: ").unwrap().1);
    load(db, &users, json!([{"id": 1}]));
    assert_eq!(db.ids(&users), [1]);
}

fn a_key_may_have_more_and_longer_parts_than_an_index(db: &Db) {
    let parts: Vec<String> = (0..20).map(|number| format!("k{number}")).collect();
    let stream = users().fields(parts.iter().map(|part| (part, Kind::Text)));
    let stream = stream.dedup(&parts.iter().map(String::as_str).collect::<Vec<_>>());
    let row = |id: i64, last: &str| {
        let mut row: Value = parts.iter().map(|part| (part, "😀".repeat(1000))).collect();
        (row["id"], row["k19"]) = (id.into(), ("😀".repeat(1000) + last).into());
        row
    };
    load(db, &stream, json!([row(1, "a"), row(2, "b"), row(3, "b")]));
    load(db, &stream, json!([row(4, "a"), row(5, "c")]));
    assert_eq!(db.ids(&stream), [3, 4, 5]);
}

fn a_full_table_takes_a_new_key_and_long_values(db: &Db) {
    let fields: Vec<String> = (0..250).map(|number| format!("f{number}")).collect();
    let stream = Stream::new("wide").fields(fields.iter().map(|field| (field, Kind::Text))).field("id", Kind::Integer);
    let row = |id: i64, bytes: usize| {
        let mut row: Value = fields.iter().map(|field| (field, "x".repeat(bytes))).collect();
        (row["id"], row["f249"]) = (id.into(), format!("key {id}").into());
        row
    };
    load(db, &stream, json!([row(1, 40), row(2, 1000)]));
    load(db, &stream.clone().dedup(&["f249", "id"]), json!([row(1, 41), row(3, 40)]));
    let lengths = db.query("SELECT id, length(f0) FROM wide ORDER BY id").concat();
    assert_eq!(lengths.into_iter().flatten().collect::<Vec<_>>(), ["1", "41", "2", "1000", "3", "40"]);
}
