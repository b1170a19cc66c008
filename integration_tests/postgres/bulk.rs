//! `load_method: bulk` uses COPY only where COPY does what INSERT does.

use super::{created, grant_schema, sync_as_new_role};
use crate::support::*;

every_dialect!(only [postgres, bulk_postgres]:
    the_load_method_picks_the_statement,
    row_security_is_applied,
    a_rule_is_applied,
    columns_of_the_users_own_types_are_loaded,
    a_column_whose_type_changes_during_the_sync_is_not_misread,
    an_identity_column_takes_the_sources_value,
    a_trigger_with_much_to_say_does_not_stall_the_load,
);

fn the_load_method_picks_the_statement(db: &Db) {
    db.execute(
        "CREATE TABLE typed (statement text DEFAULT substring(current_query(), 'COPY|INSERT'), code varchar(3))",
    );
    let fields = Kind::ALL.map(|kind| (format!("a_{kind:?}"), kind));
    let typed = Stream::new("typed").fields(fields).field("code", Kind::Text);
    let write = db.sync(&[&typed]);
    write.run([typed.record("{}")]).succeeded();

    let expected = if write.config["load_method"] == "bulk" { "COPY" } else { "INSERT" };
    db.assert_rows(&typed, &["statement"], json!([[expected]]));
}

fn row_security_is_applied(db: &Db) {
    let users = users();
    let write = sync_as_new_role(db, &[&users]);
    grant_schema(db);
    write.connector().run().succeeded();
    db.execute(
        "ALTER TABLE users ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
         CREATE POLICY positive ON users USING (true) WITH CHECK (id > 0)",
    );
    write.run(records(&users, [1, 2])).succeeded();
    write.run(records(&users, [-3])).failed("config_error").mentions(&["row-level security", "line 1"]);
    write.with("on_rejected_row", "quarantine").run(records(&users, [4, -5])).succeeded();
    assert_eq!((db.ids(&users), db.rejected().len()), (vec![1, 2, 4], 1));
}

fn a_rule_is_applied(db: &Db) {
    let (users, audit) = (created(db), Stream::new("audit"));
    db.execute(
        "CREATE TABLE audit (id bigint);
         CREATE RULE audit AS ON INSERT TO users DO ALSO INSERT INTO audit VALUES (NEW.id)",
    );
    db.sync(&[&users]).run(records(&users, 1..=3)).succeeded();
    assert_eq!((db.ids(&users), db.ids(&audit)), (vec![1, 2, 3], vec![1, 2, 3]));
}

fn columns_of_the_users_own_types_are_loaded(db: &Db) {
    db.execute("CREATE TYPE mood AS ENUM ('calm'); CREATE DOMAIN short AS varchar(20)");
    // The interval is sixteen bytes long, so its text would also pass for the binary form of another.
    let values = [
        ("uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
        ("interval", "10 days 02:03:04"),
        ("inet", "192.0.2.1"),
        ("mood", "calm"),
        ("short", "a domain"),
        ("bytea", "\\x00ff"),
    ];
    for (sql_type, text) in values {
        let stream = simple_stream(&format!("of_{sql_type}"));
        db.execute(&format!("CREATE TABLE {} (name {sql_type})", stream.name));
        db.sync(&[&stream]).run([stream.record(json!({"name": text}))]).succeeded();
        db.assert_rows(&stream, &["name"], json!([[text]]));
    }
}

fn a_column_whose_type_changes_during_the_sync_is_not_misread(db: &Db) {
    let users = users();
    let mut running = db.sync(&[&users]).eager().start();
    running.send([users.record(json!({"id": 1})), users.state(1)]);
    running.next_checkpoint();

    // Both types take eight bytes.
    db.execute("ALTER TABLE users ALTER id TYPE double precision");
    running.send(records(&users, [2]));
    running.close().succeeded();
    db.assert_rows(&users, &["id"], json!([[1], [2]]));
}

fn an_identity_column_takes_the_sources_value(db: &Db) {
    let users = users();
    db.execute("CREATE TABLE users (id bigint GENERATED ALWAYS AS IDENTITY)");
    db.sync(&[&users]).run(records(&users, [7])).succeeded();
    assert_eq!(db.ids(&users), [7]);
}

fn a_trigger_with_much_to_say_does_not_stall_the_load(db: &Db) {
    let users = created(db);
    db.execute(
        "CREATE FUNCTION talk() RETURNS trigger LANGUAGE plpgsql
           AS $$ BEGIN RAISE NOTICE '%', repeat(NEW.name, 4); RETURN NEW; END $$;
         CREATE TRIGGER talk BEFORE INSERT ON users FOR EACH ROW EXECUTE FUNCTION talk()",
    );
    db.sync(&[&users]).run(padded_records(&users, 1..=400, 10_000)).succeeded().never_printed("xxxx");
    assert_eq!(db.count(&users), 400);
}
