use crate::support::*;

every_dialect!(only [postgres]: secrets_come_from_the_environment_and_from_files);
every_dialect!(only [sqlite]: any_value_given_as_a_secret_is_hidden, a_wrong_option_is_refused_and_not_repeated);

fn with_secret(connector: Connector, option: &str) -> Connector {
    connector.argument("--secret").argument(option)
}

fn secrets_come_from_the_environment_and_from_files(db: &Db) {
    let (mut config, file) = (db.config(), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, format!("{}\n", config["password"].as_str().unwrap())).unwrap();
    config["password"] = "env:PASSWORD".into();
    let check = Connector::check(&config).env("PASSWORD", db.config()["password"].as_str().unwrap());
    check.run().check_failed().mentions(&["password"]);

    with_secret(check.clone(), "password=env:PASSWORD").run().check_succeeded();
    let from_file = with_secret(check, &format!("password=file:{}", file.path().display()));
    from_file.run().check_succeeded();
    with_secret(from_file, "ssl_mode.mode=env:MODE")
        .env("MODE", "odd")
        .run()
        .check_failed()
        .mentions(&["ssl_mode.mode"]);
}

fn any_value_given_as_a_secret_is_hidden(db: &Db) {
    let write = with_secret(db.sync(&[&users()]).connector(), "path=env:PLACE").env("PLACE", "hush-hush/missing.db");
    write.run().never_printed("hush-hush/missing.db").failed("config_error").mentions(&["***"]);
}

fn a_wrong_option_is_refused_and_not_repeated(db: &Db) {
    for (option, words) in [
        ("password=hunter2", "KEY=env:NAME"),
        ("hunter2", "KEY=env:NAME"),
        ("a..b=env:SET", "KEY=env:NAME"),
        ("path=env:NOT_SET", "NOT_SET"),
        ("path=env:EMPTY", "is empty"),
        ("path=file:nowhere", "nowhere"),
        ("path.inner=env:SET", "not an object"),
    ] {
        let check = with_secret(Connector::check(&db.config()), option).env("SET", "hunter2").env("EMPTY", "");
        check.run().never_printed("hunter2").check_failed().mentions(&[words]);
    }
}
