//! On Postgres, a view that blocks a widening is made again as it was, or else left alone.

use super::*;

every_dialect!(only [postgres]:
    a_view_is_made_again_with_all_that_belongs_to_it,
    a_view_needs_to_compile_only_once_every_column_is_widened,
    what_cannot_be_made_again_is_named_and_stays,
    drop_cascade_drops_only_what_cannot_be_made_again,
    a_view_of_another_role_needs_membership_in_it,
);

fn with(kind: Kind) -> Stream {
    Stream::new("t").field("id", Kind::Integer).field("a", kind).field("b", kind)
}

fn set_up(db: &Db, sql: &str) {
    let before = with(Kind::Integer);
    db.sync(&[&before]).run([before.record(json!({"id": 1, "a": 5, "b": 5}))]).succeeded();
    db.execute(sql);
}

fn widen(db: &Db, kind: Kind, drop_cascade: bool) -> Outcome {
    let after = with(kind);
    db.sync(&[&after]).with("drop_cascade", drop_cascade).run([after.record(json!({"id": 2, "a": 1.5, "b": 1.5}))])
}

fn views(db: &Db) -> Vec<String> {
    texts(
        db,
        "SELECT relname FROM pg_class WHERE relnamespace = current_schema::regnamespace AND relkind IN ('v', 'm') ORDER BY 1",
    )
}

fn a_view_is_made_again_with_all_that_belongs_to_it(db: &Db) {
    let [owner, reader, guest] = ["owner", "reader", "guest"].map(|role| db.namespace(role));
    let schema = db.schema();
    set_up(
        db,
        &format!(
            r#"CREATE ROLE {owner}; CREATE ROLE {reader}; CREATE ROLE {guest};
            GRANT USAGE ON SCHEMA {schema} TO PUBLIC; GRANT ALL ON t TO {owner};
            CREATE VIEW base (id, "A's") WITH (security_barrier) AS SELECT id, a FROM t WHERE a > 0 WITH LOCAL CHECK OPTION;
            CREATE VIEW middle AS SELECT id FROM base; CREATE VIEW above AS SELECT * FROM base JOIN middle USING (id);
            ALTER VIEW base OWNER TO {owner}; ALTER VIEW base ALTER id SET DEFAULT 7;
            COMMENT ON VIEW base IS 'it''s \ mine'; COMMENT ON COLUMN base."A's" IS 'amount';
            GRANT SELECT ON base TO {reader} WITH GRANT OPTION; GRANT UPDATE ("A's") ON base TO PUBLIC;
            REVOKE DELETE ON base FROM {owner}; SET ROLE {reader}; GRANT SELECT ON base TO {guest}; RESET ROLE;
            CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
            CREATE TRIGGER skips INSTEAD OF INSERT ON above FOR EACH ROW EXECUTE FUNCTION skip();
            CREATE RULE keeps AS ON DELETE TO above DO INSTEAD NOTHING;
            COMMENT ON TRIGGER skips ON above IS 'a trigger'; COMMENT ON RULE keeps ON above IS 'a rule';
            ALTER DEFAULT PRIVILEGES IN SCHEMA {schema} GRANT INSERT ON TABLES TO {guest}"#
        ),
    );
    let facts = "SELECT relname, relowner::regrole, coalesce(relacl, acldefault('r', relowner)), reloptions, obj_description(c.oid), \
          ARRAY(SELECT (attname, attacl, atthasdef, col_description(c.oid, attnum)) FROM pg_attribute WHERE attrelid = c.oid ORDER BY attnum), \
          ARRAY(SELECT (pg_get_triggerdef(t.oid), obj_description(t.oid)) FROM pg_trigger t WHERE tgrelid = c.oid), \
          ARRAY(SELECT (rulename, obj_description(r.oid)) FROM pg_rewrite r WHERE ev_class = c.oid ORDER BY rulename) \
        FROM pg_class c WHERE relnamespace = current_schema::regnamespace AND relkind = 'v' ORDER BY 1";
    let before = texts(db, facts);
    widen(db, Kind::Number, false).succeeded().logged("INFO", &["view", "above"]);
    assert_eq!(texts(db, facts), before);
    assert_eq!(texts(db, r#"SELECT "A's" FROM above ORDER BY id"#), ["5", "1.5"]);
}

fn a_view_needs_to_compile_only_once_every_column_is_widened(db: &Db) {
    set_up(db, "CREATE VIEW of_b AS SELECT b FROM t; CREATE VIEW same AS SELECT a FROM t JOIN of_b ON a = of_b.b");
    widen(db, Kind::Text, false).succeeded();
    assert_eq!(texts(db, "SELECT a FROM same ORDER BY 1"), ["1.5", "5"]);
}

const OBSTACLES: [(&str, &str); 4] = [
    ("CREATE VIEW sums AS SELECT sum(a) FROM plain", "DROP VIEW sums"),
    ("CREATE MATERIALIZED VIEW cached AS SELECT a FROM plain", "DROP MATERIALIZED VIEW cached"),
    (
        "CREATE VIEW typed AS SELECT a FROM t; CREATE FUNCTION rows() RETURNS SETOF typed LANGUAGE sql AS 'TABLE typed'",
        "DROP VIEW typed CASCADE",
    ),
    ("CREATE VIEW counted AS SELECT a FROM t; CREATE SEQUENCE counter OWNED BY counted.a", "DROP VIEW counted"),
];

fn what_cannot_be_made_again_is_named_and_stays(db: &Db) {
    set_up(db, "CREATE VIEW plain AS SELECT a FROM t");
    for ((create, drop), name) in OBSTACLES.into_iter().zip(["sums", "cached", "typed", "counted"]) {
        db.execute(create);
        widen(db, Kind::Text, false).failed("config_error").mentions(&[name, "drop_cascade"]);
        assert_eq!((views(db).len(), db.number("SELECT sum(a) FROM plain")), (2, 5));
        db.execute(drop);
    }
}

fn drop_cascade_drops_only_what_cannot_be_made_again(db: &Db) {
    set_up(db, "CREATE VIEW plain AS SELECT a FROM t");
    OBSTACLES.iter().for_each(|(create, _)| db.execute(create));
    db.execute("CREATE VIEW of_sums AS TABLE sums; CREATE VIEW of_cached AS TABLE cached");
    widen(db, Kind::Text, true).succeeded().warned(&["of_sums"]).warned(&["typed"]);
    assert_eq!(views(db), ["plain"]);
}

fn a_view_of_another_role_needs_membership_in_it(db: &Db) {
    let (loader, analyst, schema) = (db.namespace("loader"), db.namespace("analyst"), db.schema());
    db.execute(&format!(
        "CREATE ROLE {loader} LOGIN PASSWORD 'loader'; CREATE ROLE {analyst}; GRANT ALL ON SCHEMA {schema} TO {loader}, {analyst}"
    ));
    let sync = |kind| {
        db.sync(&[&with(kind)]).with("username", &*loader).with("password", "loader").run(records(&with(kind), [1]))
    };
    sync(Kind::Integer).succeeded();
    db.execute(&format!("CREATE VIEW plain AS SELECT a FROM t; ALTER VIEW plain OWNER TO {analyst}"));
    sync(Kind::Number).failed("config_error").mentions(&["plain", "owner"]);
    db.execute(&format!("GRANT {analyst} TO {loader}"));
    sync(Kind::Number).succeeded();
    assert_eq!(texts(db, "SELECT relowner::regrole FROM pg_class WHERE oid = 'plain'::regclass"), [analyst]);
}
