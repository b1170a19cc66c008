use crate::support::*;

every_dialect!(only [mysql, mariadb]: a_postgres_config_is_told_that_mysql_answers);

fn a_postgres_config_is_told_that_mysql_answers(db: &Db) {
    let (host, port) = (&db.config()["host"], &db.config()["port"]);
    for mode in ["prefer", "disable"] {
        let config =
            json!({"host": host, "port": port, "database": "shop", "username": "loader", "ssl_mode": {"mode": mode}});
        Connector::check(&config).run().check_failed().mentions(&["a MySQL server answers", "\"dialect\": \"mysql\""]);
    }
}
