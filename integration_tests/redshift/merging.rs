use super::recorded;
use crate::support::*;

every_dialect!(only [redshift]: a_view_that_blocks_a_change_of_type_is_named_or_dropped, a_table_of_airbytes_is_carried_on);

/// By Postgres's planner, told to avoid every other join. It can hash only what Redshift's can: equalities.
#[test]
#[ignore = "needs Redshift's emulator"]
fn every_join_of_a_merge_can_be_hashed() {
    let (db, statements) = recorded();
    let key = [("a", Kind::Integer), ("b", Kind::Text), ("c", Kind::TimestampTz), ("d", Kind::Boolean)];
    let stream = Stream::new("keyed").fields(key).dedup(&key.map(|(field, _)| field));
    for _ in 0..2 {
        db.sync(&[&stream]).run([stream.record(json!({"a": null})), stream.record(json!({"a": 0}))]).succeeded();
    }
    db.assert_rows(&stream, &["a"], json!([[null], [0]]));

    let statements = statements();
    let makes_staging = |sql: &&String| sql.starts_with("CREATE TABLE") && sql.contains("_airbyte_stage");
    statements.iter().filter(makes_staging).for_each(|sql| db.execute(sql));
    db.execute("SET enable_nestloop = off; SET enable_mergejoin = off");
    let merges: Vec<_> = statements.iter().filter(|sql| sql.contains("row_number")).collect();
    assert!(merges.len() >= 6);
    for sql in merges {
        let plan: String = db.query(&format!("EXPLAIN {sql}")).into_iter().flatten().flatten().collect();
        assert!(plan.contains("Hash Cond") && !plan.contains("Nested Loop") && !plan.contains("Join Filter"), "{plan}");
    }
}

#[test]
#[ignore = "needs Redshift's emulator"]
fn an_isolation_violation_is_retried() {
    let ((db, statements), users) = (recorded(), users().dedup(&["id"]));
    let named = |name| [users.record(json!({"id": 1, "name": name}))];
    db.sync(&[&users]).run(named("first")).succeeded();
    let mut other = db.connect();
    other.execute(&format!("BEGIN; UPDATE {} SET name = 'theirs'", db.sql_table("users")));

    let mut running = db.sync(&[&users]).start();
    running.send(named("ours").into_iter().chain([users.complete()]));
    running.end_input();
    let updates = || statements().iter().filter(|sql| sql.starts_with("UPDATE") && sql.contains("row_number")).count();
    eventually("the second merge has its snapshot", || updates() == 2);
    other.execute("COMMIT");

    running.close().succeeded().warned(&["Retrying", "1023"]);
    db.assert_rows(&users, &["name"], json!([["ours"]]));
}

fn a_view_that_blocks_a_change_of_type_is_named_or_dropped(db: &Db) {
    let with_v = |kind| Stream::new("people").field("id", Kind::Integer).field("v", kind);
    let (before, after) = (with_v(Kind::Integer), with_v(Kind::Text));
    db.sync(&[&before]).run([before.record(json!({"id": 1, "v": 5}))]).succeeded();
    let [table, of_v, of_ids] = ["people", "of_v", "of_ids"].map(|name| db.sql_table(name));
    db.execute(&format!("CREATE VIEW {of_v} AS SELECT v FROM {table}; CREATE VIEW {of_ids} AS SELECT id FROM {table}"));

    let lines = [after.record(json!({"id": 2, "v": "x"}))];
    db.sync(&[&after]).run(&lines).failed("config_error").mentions(&["of_v", "drop_cascade"]);
    assert_eq!(db.number(&format!("SELECT sum(v) FROM {of_v}")), 5);

    db.sync(&[&after]).with("drop_cascade", true).run(&lines).succeeded().warned(&["of_v"]);
    db.assert_rows(&after, &["v"], json!([["5"], ["x"]]));
    assert_eq!(db.number(&format!("SELECT sum(id) FROM {of_ids}")), 3);
}

fn a_table_of_airbytes_is_carried_on(db: &Db) {
    let (users, table) = (users().dedup(&["id"]), db.sql_table("users"));
    db.execute(&format!(
        "CREATE TABLE {table} (id bigint, name varchar(65535), _airbyte_raw_id varchar(36) NOT NULL, \
           _airbyte_extracted_at timestamptz NOT NULL, _airbyte_generation_id bigint, _airbyte_meta super NOT NULL);
         INSERT INTO {table} VALUES (1, 'old', 'a', '2020-01-01', 0, JSON_PARSE('{{}}')), \
           (2, 'old', 'b', '2020-01-01', 0, JSON_PARSE('{{}}'))"
    ));
    let columns = db.columns(&db.table(&users));
    db.sync(&[&users]).run([2, 3].map(|id| users.record(json!({"id": id, "name": "new"})))).succeeded();

    db.assert_rows(&users, &["id", "name"], json!([[1, "old"], [2, "new"], [3, "new"]]));
    assert_eq!(db.columns(&db.table(&users)), columns);
}
