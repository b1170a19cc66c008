use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::process::{Command, Stdio};

use crate::support::*;

every_dialect!(
    spec_is_a_form_that_airbyte_can_render,
    spec_accepts_a_working_config_and_its_own_defaults,
    the_config_names_the_dialect_before_the_flag_and_the_flag_before_the_environment,
    commands_may_be_given_as_flags,
    check_leaves_no_table_behind,
    check_leaves_loaded_tables_alone,
);
every_dialect!(needs [Server]: a_wrong_password_is_named_as_the_cause);

fn spec_is_a_form_that_airbyte_can_render(db: &Db) {
    let spec = Connector::spec(db.dialect());
    assert!(spec["documentationUrl"].as_str().unwrap().starts_with("https://"));
    let modes = spec["supported_destination_sync_modes"].as_array().unwrap();
    assert!(["append", "append_dedup", "overwrite"].iter().all(|&mode| modes.contains(&json!(mode))), "{modes:?}");

    let form = &spec["connectionSpecification"];
    let groups: Vec<&Value> = form["groups"].as_array().unwrap().iter().map(|group| &group["id"]).collect();
    let mut orders = HashSet::new();
    for (key, property) in form["properties"].as_object().unwrap() {
        assert!(["title", "description", "type"].iter().all(|part| property[part].is_string()), "{key}: {property}");
        assert!(groups.contains(&&property["group"]), "{key} is in no group");
        assert!(orders.insert(property["order"].as_u64().expect("an order")), "{key} shares its order");
    }
    for key in form["required"].as_array().unwrap() {
        assert!(form["properties"][key.as_str().unwrap()].is_object(), "{key} is required but not offered");
    }
}

fn spec_accepts_a_working_config_and_its_own_defaults(db: &Db) {
    let form = &Connector::spec(db.dialect())["connectionSpecification"];
    let validator = jsonschema::draft7::new(form).unwrap();
    let mut config = db.config();
    validator.validate(&config).unwrap();

    // A form that is saved untouched sends every default.
    for (key, property) in form["properties"].as_object().unwrap() {
        if let (None, Some(default)) = (config.get(key), property.get("default")) {
            config[key] = default.clone();
        }
    }
    validator.validate(&config).unwrap();
    let outcome = Connector::check(&config).run();
    assert!(outcome.check_succeeded().warnings().is_empty(), "{outcome:?}");
}

fn the_config_names_the_dialect_before_the_flag_and_the_flag_before_the_environment(db: &Db) {
    let other = if db.dialect() == "sqlite" { "postgres" } else { "sqlite" };
    let check = |config: &Value, flag: &str, variable: &str| {
        Connector::check(config).argument("--dialect").argument(flag).env("DESTINATION_DIALECT", variable).run()
    };
    let mut unnamed = db.config();
    unnamed.as_object_mut().unwrap().remove("dialect");

    check(&db.config(), other, other).check_succeeded();
    check(&unnamed, db.dialect(), other).check_succeeded();
    Connector::check(&unnamed).env("DESTINATION_DIALECT", db.dialect()).run().check_succeeded();
    let spec = Connector::new(&["spec"]).env("DESTINATION_DIALECT", db.dialect()).run();
    assert_eq!(*spec.succeeded().only("spec"), Connector::spec(db.dialect()));
}

#[test]
fn the_default_dialect_is_postgres() {
    let postgres = Connector::spec("postgres");
    assert_eq!(*Connector::new(&["spec"]).run().succeeded().only("spec"), postgres);
    // As in an image that was built with an empty DIALECT.
    assert_eq!(*Connector::new(&["spec"]).env("DESTINATION_DIALECT", "").run().succeeded().only("spec"), postgres);
    assert_ne!(Connector::spec("sqlite"), postgres);
}

#[test]
fn an_unknown_dialect_is_refused_with_the_choices() {
    let choices = ["dbase", "postgres", "sqlite"];
    Connector::new(&["spec", "--dialect", "dbase"]).run().failed("config_error").mentions(&choices);
    Connector::check(&json!({"dialect": "dbase"})).run().check_failed().mentions(&choices);
    Connector::check(&json!({"dialect": 7})).run().check_failed().mentions(&["dialect"]);
}

fn commands_may_be_given_as_flags(db: &Db) {
    let users = users();
    let spec = Connector::new(&["--spec", "--dialect", db.dialect()]).run();
    assert_eq!(*spec.succeeded().only("spec"), Connector::spec(db.dialect()));
    Connector::new(&["--check"]).config(&db.config()).run().check_succeeded();

    let mut write =
        Connector::new(&["--write"]).config(&db.config()).file("catalog", catalog(&[&users]).to_string()).start();
    write.send(records(&users, [1]));
    write.close().succeeded();
    assert_eq!(db.ids(&users), [1]);
}

fn check_leaves_no_table_behind(db: &Db) {
    Connector::check(&db.config()).run().check_succeeded();
    assert_eq!(db.tables(), [""; 0]);
}

fn check_leaves_loaded_tables_alone(db: &Db) {
    let users = users();
    db.sync(&[&users]).run(records(&users, [1])).succeeded();
    let (tables, rows) = (db.tables(), db.rows(&users));

    Connector::check(&db.config()).run().check_succeeded();
    assert_eq!((db.tables(), db.rows(&users)), (tables, rows));
}

fn a_wrong_password_is_named_as_the_cause(db: &Db) {
    let write = db.sync(&[&users()]).with("password", "not-the-right-password");
    let failure = Connector::check(&write.config).run().check_failed();
    assert_eq!(failure.mentions(&["password"]).failure_type, "config_error");
    write.connector().run().failed("config_error").mentions(&["password"]);
}

#[test]
fn a_wrong_command_line_is_answered_with_the_usage() {
    for arguments in [&[][..], &["read"], &["check"], &["write", "--config", "config.json"]] {
        let output = Command::new(binary()).args(arguments).stdin(Stdio::null()).output().unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(!output.status.success() && printed.contains("Usage:"), "{arguments:?} printed {printed}");
    }
}

#[test]
fn errors_are_shown_on_stderr_when_it_is_a_terminal() {
    use rustix::fs::{Mode, OFlags};
    use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

    let screen = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    grantpt(&screen).and_then(|()| unlockpt(&screen)).unwrap();
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let terminal = rustix::fs::open(ptsname(&screen, Vec::new()).unwrap(), flags, Mode::empty()).unwrap();

    let arguments = ["write", "--config", "no\x1b[2Jsuch.json", "--catalog", "catalog.json"];
    let output = Command::new(binary()).args(arguments).stdin(Stdio::null()).stderr(terminal).output().unwrap();
    let mut shown = Vec::new();
    // Ends in an error on Linux, once the other side is closed.
    let _ = File::from(screen).read_to_end(&mut shown);

    let shown = String::from_utf8(shown).unwrap();
    assert!(shown.starts_with("error: ") && shown.contains("such.json") && !shown.contains('\x1b'), "{shown:?}");
    assert_eq!(serde_json::from_slice::<Value>(&output.stdout).unwrap()["trace"]["type"], "ERROR");
}
