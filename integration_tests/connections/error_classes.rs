//! An error gets its class and its hint from its cause, whatever the table is called.

use crate::support::database::OwnPostgres;
use crate::support::*;

every_dialect!(only [postgres]: a_missing_right_on_a_table_is_not_taken_for_one_on_a_schema_or_database);
every_dialect!(only [mysql, mariadb]: a_triggers_missing_table_is_not_taken_for_the_streams_own);

fn a_missing_right_on_a_table_is_not_taken_for_one_on_a_schema_or_database(db: &Db) {
    let (role, password) = (db.schema(), uuid::Uuid::new_v4().to_string());
    db.execute(&format!("CREATE ROLE {role} LOGIN PASSWORD '{password}'; GRANT ALL ON SCHEMA {role} TO {role}"));
    for name in ["database_stats", "schema_changes"] {
        let stream = simple_stream(name);
        let write = db.sync(&[&stream]).with("username", role.as_str()).with("password", password.as_str());
        write.connector().run().succeeded();
        db.execute(&format!("REVOKE INSERT ON {name} FROM {role}"));
        write.run(records(&stream, [1])).failed("config_error").mentions(&[name, "GRANT SELECT, INSERT"]);
    }
}

fn a_triggers_missing_table_is_not_taken_for_the_streams_own(db: &Db) {
    let users = users();
    db.sync(&[&users]).connector().run().succeeded();
    db.execute("CREATE TRIGGER note AFTER INSERT ON users FOR EACH ROW INSERT INTO `user` VALUES (NEW.id)");
    db.sync(&[&users]).run(records(&users, [1])).failed("config_error").mentions(&["trigger"]);
}

#[test]
#[ignore = "starts a Postgres server"]
fn a_missing_replica_identity_is_named_with_its_statement() {
    let server = OwnPostgres::start();
    let (db, users) = (Db::new(server.database()), users());
    db.sync(&[&users]).connector().run().succeeded();
    // The user's own table, which the connector has no cause to change.
    db.execute(
        "CREATE TABLE audit (id bigint); CREATE PUBLICATION feed FOR TABLE audit;
         CREATE FUNCTION tidy() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT
           AS 'BEGIN DELETE FROM audit; RETURN NEW; END';
         CREATE TRIGGER tidy BEFORE INSERT ON users FOR EACH ROW EXECUTE FUNCTION tidy()",
    );
    let failure = db.sync(&[&users]).run(records(&users, [1])).failed("config_error");
    failure.mentions(&["ALTER TABLE \"audit\" REPLICA IDENTITY FULL"]);
}
