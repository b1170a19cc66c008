//! Columns that the database numbers or computes itself.

use super::fixtures::*;
use crate::support::*;
use crate::sync_modes::fixtures::*;

every_dialect!(only [postgres, bulk_postgres]: an_identity_column_keeps_the_sources_value);
every_dialect!(only [postgres, bulk_postgres, mysql, mariadb, sqlite]:
    a_numbered_column_keeps_the_sources_value,
    a_generated_column_keeps_the_databases_value,
);
every_dialect!(only [postgres, mysql, mariadb, sqlite]: a_generated_column_may_be_the_key);

fn assert_ids_are_kept(db: &Db, id_column: &str) {
    db.execute(&format!("CREATE TABLE people (id {id_column} PRIMARY KEY, v text)"));
    let keyed = people().dedup(&["id"]);
    load_data(db, &keyed, json!([{"id": 7, "v": "a"}, {"id": 7, "v": "b"}, {"id": 0, "v": "a"}]));
    assert_eq!(selected(db, "id, v", "people"), ["0 a", "7 b"]);
    load_data(db, &keyed, json!([{"id": 7, "v": "c"}, {"id": 0, "v": "c"}]));
    assert_eq!(selected(db, "id, v", "people"), ["0 c", "7 c"]);

    for stream in [people().overwrite(), refresh(people(), 2), refresh(keyed, 3)] {
        load(db, &stream, [0, 7, 50]);
        assert_eq!(db.ids(&stream), [0, 7, 50]);
    }
    db.execute("DELETE FROM people");
    let data = json!([{"id": 0, "v": "sent"}, {"v": "numbered"}, {"id": 700, "v": "sent"}, {"v": "numbered"}]);
    load_data(db, &people(), data);
    assert_eq!(selected(db, "id", "people WHERE v = 'sent'"), ["0", "700"]);
    assert_eq!(db.number("SELECT count(id) FROM people WHERE v = 'numbered'"), 2);
}

fn an_identity_column_keeps_the_sources_value(db: &Db) {
    assert_ids_are_kept(db, "bigint GENERATED ALWAYS AS IDENTITY");

    create(db, "tickets", "place bigint GENERATED ALWAYS AS IDENTITY, n bigint");
    let tickets = deduped(appended("tickets", &["place", "n"]));
    for n in [1, 2] {
        sync(db, &[&tickets], [put(&tickets, json!({"id": 1, "place": 40, "n": n}))]).succeeded();
    }
    assert_eq!(selected(db, "id, place, n", "tickets"), ["1 40 2"]);
}

fn a_numbered_column_keeps_the_sources_value(db: &Db) {
    let id_column = match db.dialect() {
        "postgres" => "bigserial",
        "mysql" => "bigint AUTO_INCREMENT",
        _ => "INTEGER",
    };
    assert_ids_are_kept(db, id_column);
}

fn a_generated_column_keeps_the_databases_value(db: &Db) {
    // Postgres has virtual columns only from version 18.
    let is_too_old = db.dialect() == "postgres" && db.number("SHOW server_version_num") < 180_000;
    let storage = if is_too_old { "STORED" } else { "VIRTUAL" };
    let generated = "twice bigint GENERATED ALWAYS AS (n * 2) STORED, thrice bigint GENERATED ALWAYS AS (n * 3)";
    create(db, "sums", &format!("n bigint, {generated} {storage}"));
    let sums = appended("sums", &["n", "twice", "thrice"]);
    for (stream, n) in [sums.clone(), deduped(sums.clone())].into_iter().chain(replacements(&sums)).zip(1..) {
        sync(db, &[&stream], [put(&stream, json!({"id": 1, "n": n, "twice": -1, "thrice": null}))]).succeeded();
        assert_eq!(selected(db, "id, twice, thrice", "sums"), [format!("1 {} {}", n * 2, n * 3)]);
    }
}

fn a_generated_column_may_be_the_key(db: &Db) {
    db.execute("CREATE TABLE people (n bigint, id bigint GENERATED ALWAYS AS (n * 2) STORED, v text, UNIQUE (id))");
    let keyed = people().field("n", Kind::Integer).dedup(&["id"]);
    let row = |n: i64, v: &str| json!({"n": n, "id": n * 2, "v": v});
    load_data(db, &keyed, json!([row(1, "a"), row(2, "a"), row(2, "b")]));
    load_data(db, &keyed, json!([row(1, "c"), row(3, "c")]));
    assert_eq!(selected(db, "id, v", "people"), ["2 c", "4 b", "6 c"]);
}
