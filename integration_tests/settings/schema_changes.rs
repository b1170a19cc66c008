use crate::support::*;

every_dialect!(a_forbidden_change_fails_before_any_table_changes);

fn a_forbidden_change_fails_before_any_table_changes(db: &Db) {
    let sync = |policy: &str, streams: &[&Stream]| db.sync(streams).with("schema_changes", policy).run_bytes("");
    let (users, orders, items) = (users(), simple_stream("orders"), simple_stream("items"));
    sync("fail", &[&users, &orders]).succeeded();
    let before = [&users, &orders].map(|stream| db.columns(&db.table(stream)));
    let (added, widened) = (users.clone().field("age", Kind::Integer), Stream::new("orders").field("id", Kind::Number));

    sync("fail", &[&items, &added]).failed("config_error").mentions(&["schema_changes is fail", "Adding"]);
    let failure = sync("add_only", &[&items, &added, &widened]).failed("config_error");
    assert_eq!(failure.mentions(&["add_only", "Widening"]).stream.as_deref(), Some("orders"));
    assert_eq!([&users, &orders].map(|stream| db.columns(&db.table(stream))), before);
    assert_eq!(db.data_tables().len(), 2);

    sync("add_only", &[&added]).succeeded();
    assert_eq!(db.data_columns(&db.table(&users)).len(), 3);
}
