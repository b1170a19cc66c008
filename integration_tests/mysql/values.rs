use super::*;

every_dialect!(only [mysql, mariadb]:
    values_at_the_edges_of_each_type,
    values_are_judged_by_the_columns_that_the_table_has,
    a_float_with_a_scale_is_flagged_where_it_rounds,
    the_key_0_is_no_request_for_a_new_one,
    text_is_judged_by_its_columns_character_set,
    labels_years_and_bytes_are_not_left_to_the_server,
);

fn values_at_the_edges_of_each_type(db: &Db) {
    let mut cases = Cases::new();
    cases.of(Kind::Integer).kept(&["-9223372036854775808"]).nulled(TOO_LARGE, &["9223372036854775808"]);
    let largest = format!("{}.{}", "9".repeat(35), "9".repeat(30));
    cases.of(Kind::Number).kept(&[&largest, "-1e-30", "1e34"]).nulled(TOO_LARGE, &["1e35"]).changed("4e-31", "0", CUT);
    let depth = if is_mariadb(db) { 31 } else { 100 };
    cases.of(Kind::Array).kept(&[&nested(depth), "[18446744073709551615]"]).nulled(TOO_LARGE, &[&nested(depth + 1)]);
    cases.exact_or_flagged("[1e400]", "[1e400]");
    cases.of(Kind::Date).kept(&[r#""0001-01-01""#, r#""9999-12-31""#]).nulled(TOO_LARGE, &[r#""0000-12-31""#]);
    cases.of(Kind::TimestampTz).kept(&[r#""9999-12-31T23:59:59.999999Z""#, r#""0001-01-01T00:00:00Z""#]);
    cases.nulled(TOO_LARGE, &[r#""9999-12-31T23:30:00-01:00""#, r#""0001-01-01T00:00:00+01:00""#]);
    cases.check(db);
}

fn values_are_judged_by_the_columns_that_the_table_has(db: &Db) {
    db.execute(
        "CREATE TABLE cases (small mediumint, counter bigint unsigned, price decimal(5,2),
           ratio float, wide double, code varchar(3), padded char(3), note tinytext, at datetime, stamp timestamp(3) NULL)
         CHARACTER SET utf8mb4",
    );
    let columns = db.columns(&db.locate(None, "cases"));
    let mut cases = Cases::new();
    cases.field("small", Kind::Integer).kept(&["8388607", "-8388608"]).nulled(TOO_LARGE, &["8388608"]);
    cases.field("counter", Kind::Integer).kept(&["18446744073709551615"]);
    cases.nulled(TOO_LARGE, &["-1", "18446744073709551616"]);
    cases.field("price", Kind::Number).kept(&["999.99"]).changed("1.005", "1.01", CUT).nulled(TOO_LARGE, &["999.995"]);
    cases.field("ratio", Kind::Number).kept(&["0.5"]).nulled(TOO_LARGE, &["1e39"]);
    cases.field("wide", Kind::Number).kept(&["0.1", "1e308"]).changed("9007199254740993", "9007199254740992", CUT);
    cases.field("code", Kind::Text).kept(&[r#""名前😀""#, r#""a ""#]).changed(r#""名前😀!""#, r#""名前😀""#, CUT);
    cases.field("padded", Kind::Text).kept(&[r#"" a""#]).changed(r#""a ""#, r#""a""#, CUT);
    cases.field("note", Kind::Text).changed(
        &json!("é".repeat(128)).to_string(),
        &json!("é".repeat(127)).to_string(),
        CUT,
    );
    cases.field("at", Kind::Timestamp).changed(r#""2024-01-31T23:59:59.75""#, r#""2024-01-31T23:59:59""#, CUT);
    cases.field("stamp", Kind::TimestampTz).kept(&[r#""1970-01-01T00:00:01Z""#, r#""2038-01-19T03:14:07.999Z""#]);
    cases.nulled(TOO_LARGE, &[r#""1970-01-01T00:00:00Z""#, r#""2038-01-19T03:14:08Z""#]);
    cases.check(db);

    let after = db.columns(&db.table(cases.stream()));
    assert!(columns.iter().all(|(name, sql_type)| after[name] == *sql_type), "{after:?}");
}

fn text_is_judged_by_its_columns_character_set(db: &Db) {
    db.execute("CREATE TABLE cases (three text CHARSET utf8mb3, west text CHARSET latin1, plain text CHARSET ascii)");
    let mut cases = Cases::new();
    cases.field("three", Kind::Text).kept(&[r#""名前""#]).changed(r#""a😀""#, r#""a\ufffd""#, ALTERED);
    cases.field("west", Kind::Text).kept(&[r#""Größe €™""#]).changed(r#""ő\u0080""#, r#""??""#, ALTERED);
    cases.field("plain", Kind::Text).changed(r#""café""#, r#""caf?""#, ALTERED);
    cases.field("added", Kind::Text).kept(&[r#""😀""#]);
    cases.check(db);
}

fn labels_years_and_bytes_are_not_left_to_the_server(db: &Db) {
    db.execute(
        r"CREATE TABLE cases (fruit enum('apple', 'it''s', 'a\b'), days set('mon', 'tue'), born year, code binary(3),
           bytes varbinary(2))",
    );
    let mut cases = Cases::new();
    cases.field("fruit", Kind::Text).kept(&[r#""apple""#, r#""it's""#, r#""a\\b""#]);
    cases.nulled(WRONG_TYPE, &[r#""APPLE""#, r#""1""#, r#""apple ""#, r#""s""#, r#""tangerine""#]);
    cases.field("days", Kind::Text).kept(&[r#""""#, r#""mon,tue""#]).nulled(WRONG_TYPE, &[r#""3""#, r#""mon,""#]);
    cases.changed(r#""tue,mon,tue""#, r#""mon,tue""#, ALTERED);
    cases.field("born", Kind::Integer).read_as(r#""1901""#, &["1901"]).nulled(TOO_LARGE, &["24", "2156"]);
    cases.field("code", Kind::Text).kept(&[r#""abc""#]).changed(r#""ab""#, r#""ab\u0000""#, ALTERED);
    cases.field("bytes", Kind::Text).changed(r#""abc""#, r#""ab""#, CUT);
    cases.check(db);
}

fn a_float_with_a_scale_is_flagged_where_it_rounds(db: &Db) {
    db.execute("CREATE TABLE cases (single float(20,4), wide double(30,4))");
    let mut cases = Cases::new();
    cases.field("single", Kind::Number).kept(&["0.1", "-12.5"]).changed("123456789.1234", "123456792", CUT);
    cases.changed("12345.6", "12345.5996", CUT).changed("0.00004", "0", CUT);
    cases.field("wide", Kind::Number).kept(&["123456789.1234"]).changed("9007199254740993", "9007199254740992", CUT);
    cases.check(db);
}

fn the_key_0_is_no_request_for_a_new_one(db: &Db) {
    let users = users().dedup(&["id"]);
    db.execute("CREATE TABLE users (id bigint AUTO_INCREMENT PRIMARY KEY)");
    for _ in 0..2 {
        db.sync(&[&users]).run(records(&users, [0])).succeeded();
    }
    assert_eq!(db.ids(&users), [0]);
}
