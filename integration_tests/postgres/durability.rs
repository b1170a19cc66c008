//! Tables and servers that cannot hold what a STATE promises, or that replicate it.

use crate::support::database::OwnPostgres;
use crate::support::*;

every_dialect!(only [postgres]:
    an_unlogged_table_or_partition_is_refused,
    every_mode_works_under_a_publication,
    a_published_schema_takes_a_dedup_and_then_an_overwrite,
    an_identity_that_the_user_chose_is_named_in_the_error,
);

fn an_unlogged_table_or_partition_is_refused(db: &Db) {
    db.execute(
        "CREATE UNLOGGED TABLE users (id bigint); CREATE TABLE parted (id bigint) PARTITION BY RANGE (id);
         CREATE UNLOGGED TABLE part PARTITION OF parted DEFAULT",
    );
    for stream in [users(), simple_stream("parted").dedup(&["id"])] {
        let lines = || [stream.record(json!({"id": 1})), stream.state(1)];
        let outcome = db.sync(&[&stream]).run(lines());
        let failure = outcome.failed("config_error");
        failure.mentions(&["crash", "allow_non_durable"]);
        assert_eq!((outcome.checkpoints(), db.count(&stream)), (vec![], 0));

        assert_eq!(db.sync(&[&stream]).with("allow_non_durable", true).run(lines()).succeeded().checkpoints(), [1]);
        db.execute(failure.message.split_once("run: ").unwrap().1);
        db.sync(&[&stream]).run(lines()).succeeded();
    }
}

#[test]
#[ignore = "needs Postgres's programs"]
fn a_server_that_does_not_sync_to_disk_draws_a_warning() {
    let mut server = OwnPostgres::start();
    server.append("postgresql.conf", "fsync = off");
    server.restart("fast");
    Db::new(server.database()).sync(&[&users()]).connector().run().succeeded().warned(&["fsync"]);
}

/// A publication of all tables would disturb the other tests, so it gets a database of its own.
fn with_own_database(db: &Db, test: impl FnOnce(&Db)) {
    db.execute(&format!("CREATE DATABASE {}", db.schema()));
    test(&Db::new(database::Postgres::open_database(&db.schema())));
    eventually("the database is dropped", || {
        db.connect().try_execute(&format!("DROP DATABASE {}", db.schema())).is_ok()
    });
}

fn every_mode_works_under_a_publication(db: &Db) {
    with_own_database(db, |db| {
        let (earlier, later) = (simple_stream("earlier"), simple_stream("later"));
        db.sync(&[&earlier]).run(records(&earlier, [1])).succeeded();
        db.execute("ALTER TABLE earlier ADD CHECK (id < 9); CREATE PUBLICATION everything FOR ALL TABLES");
        Connector::check(&db.config()).run().check_succeeded();
        for (stream, ids) in [(earlier, &[1, 9][..]), (later, &[1])] {
            let overwrite = stream.clone().overwrite();
            for mode in [&overwrite, &overwrite, &stream.clone().dedup(&["id"]), &stream.generation(2, 2, 20)] {
                let lines = [records(mode, ids.iter().copied()), vec![mode.complete()]].concat();
                db.sync(&[mode]).with("on_rejected_row", "quarantine").run(lines).succeeded();
                assert_eq!(db.ids(mode), [1]);
            }
        }
        db.execute("DELETE FROM _airbyte_rejected");
    });
}

fn a_published_schema_takes_a_dedup_and_then_an_overwrite(db: &Db) {
    // Earlier versions cannot publish a schema.
    if db.number("SHOW server_version_num") < 150_000 {
        return;
    }
    with_own_database(db, |db| {
        db.execute(&format!("CREATE PUBLICATION feed FOR TABLES IN SCHEMA {}", db.schema()));
        Connector::check(&db.config()).run().check_succeeded();
        for (mode, id) in [(users().dedup(&["id"]), 1), (users().dedup(&["id"]), 1), (users().overwrite(), 2)] {
            db.sync(&[&mode]).run(records(&mode, [id])).succeeded();
            assert_eq!(db.ids(&mode), [id]);
        }
    });
}

fn an_identity_that_the_user_chose_is_named_in_the_error(db: &Db) {
    with_own_database(db, |db| {
        let users = users().overwrite();
        db.sync(&[&users]).run(records(&users, [1])).succeeded();
        db.execute("ALTER TABLE users REPLICA IDENTITY NOTHING; CREATE PUBLICATION one FOR TABLE users");
        db.sync(&[&users]).run(records(&users, [2])).failed("config_error").mentions(&["users", "replica identity"]);
        assert_eq!(db.ids(&users), [1]);
    });
}
