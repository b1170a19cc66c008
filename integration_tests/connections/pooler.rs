//! The whole suite also runs through PgBouncer, as the dialect `pgbouncer`. These are its own errors.

use crate::support::*;

every_dialect!(only [pgbouncer]: a_login_that_the_pooler_refuses_is_not_retried, a_missing_database_is_suspected);

fn a_login_that_the_pooler_refuses_is_not_retried(db: &Db) {
    let mistakes = [
        ("password", "not the password", "username and password"),
        ("username", "no_such_user", "username and password"),
        ("jdbc_url_params", "options=-c work_mem=8MB", "jdbc_url_params"),
    ];
    for (key, value, hint) in mistakes {
        db.sync(&[&users()])
            .with(key, value)
            .with("retry_seconds", 1)
            .run([""])
            .failed("config_error")
            .mentions(&[hint]);
    }
}

/// The pooler passes on the server's refusal once. After that it may say only that its own logins fail.
fn a_missing_database_is_suspected(db: &Db) {
    let known_to_the_pooler = db.query("SELECT session_user").concat().remove(0);
    let config =
        db.sync(&[]).with("username", known_to_the_pooler).with("database", db.schema()).without_retries().config;
    for _ in 0..2 {
        Connector::check(&config).run().check_failed().mentions(&["database"]);
    }
}
