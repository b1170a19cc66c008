//! A JSON array fills an array column.

use super::*;

every_dialect!(only [postgres, bulk_postgres]:
    a_json_array_fills_an_array_column,
    each_element_is_judged_by_the_element_type,
    an_array_is_a_key_and_a_refused_one_is_quarantined,
);

/// A stored array, as the server prints it.
fn printed(literal: &str) -> String {
    json!(literal).to_string()
}

fn a_json_array_fills_an_array_column(db: &Db) {
    create_cases(db, &[("words", "text[]"), ("numbers", "int[]")]);
    let mut cases = Cases::new();
    cases.field("words", Kind::Array).read_as(&printed(r#"{a,"b,\"c"}"#), &[r#"["a","b,\"c"]"#]);
    cases.read_as(
        &printed(r#"{"",NULL,"NULL"," {\\} ",é,1,"{\"a\":[1]}"}"#),
        &[r#"["",null,"NULL"," {\\} ","é",1,{"a": [1]}]"#],
    );
    cases.read_as(&printed("{}"), &["[]", "[ ]"]).kept(&["null"]);
    cases.changed(r#"["a\u0000"]"#, &printed("{a\u{fffd}}"), ALTERED);
    cases.field("numbers", Kind::Array).read_as(&printed("{1,2}"), &["[1,2]", r#"[ 1.0, "2" ]"#, r#""[1, 2]""#]);
    cases.read_as(&printed("{{1,2},{3,NULL}}"), &["[[1,2],[3,null]]"]).kept(&[r#""{1,2}""#, r#""[0:1]={1,2}""#]);
    cases.changed(r#""{1, 2}""#, &printed("{1,2}"), ALTERED);
    cases.nulled(WRONG_TYPE, &["[[1],[2,3]]", "[1,[2]]", "[[1],2]", "[[1],null]", "[[],[]]", "[[[1]],[2]]"]);
    cases.nulled(WRONG_TYPE, &["1", r#"{"a":1}"#, r#""one""#]).nulled(TOO_LARGE, &["[[[[[[[1]]]]]]]", &nested(500)]);
    cases.changed(r#"[1,"x"]"#, &printed("{1,NULL}"), ALTERED).changed("[1,3000000000]", &printed("{1,NULL}"), CUT);
    check_in_every_mode(db, &cases);
}

fn each_element_is_judged_by_the_element_type(db: &Db) {
    db.execute("SET TimeZone = 'UTC'; CREATE TYPE mood AS ENUM ('calm', 'a b'); CREATE DOMAIN price AS numeric(5,2)");
    let id = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11";
    let table = [
        ("boolean[]", r#"[true,"0"]"#, "{t,f}", None),
        ("numeric(5,2)[]", "[1.5,1e2]", "{1.50,100.00}", None),
        ("numeric(5,2)[]", "[1.005]", "{1.01}", Some(CUT)),
        ("price[]", "[1.5]", "{1.50}", None),
        ("money[]", "[1.5]", "{$1.50}", None),
        ("real[]", "[0.1,16777217]", "{0.1,1.6777216e+07}", Some(CUT)),
        ("float8[]", "[0.1,1e300]", "{0.1,1e+300}", None),
        ("varchar(2)[]", r#"["abc"]"#, "{ab}", Some(CUT)),
        ("char(2)[]", r#"["a"]"#, r#"{"a "}"#, Some(ALTERED)),
        ("date[]", r#"["2024/01/31","0044-03-15 BC","infinity"]"#, r#"{2024-01-31,"0044-03-15 BC",infinity}"#, None),
        ("timestamptz[]", r#"["2024-01-31T10:00:00.5+01:00"]"#, r#"{"2024-01-31 09:00:00.5+00"}"#, None),
        ("timestamp(0)[]", r#"["2024-01-31T10:00:00.9"]"#, r#"{"2024-01-31 10:00:00"}"#, Some(CUT)),
        ("timetz[]", r#"["10:00+05:30"]"#, "{10:00:00+05:30}", None),
        ("jsonb[]", r#"[[1],{"a":"\""},"b",null]"#, r#"{[1],"{\"a\": \"\\\"\"}","\"b\"",NULL}"#, None),
        ("uuid[]", &format!("[{:?}]", id.to_uppercase()), &format!("{{{id}}}"), None),
        ("bytea[]", r#"["a\\"]"#, r#"{"\\x615c"}"#, None),
        ("mood[]", r#"["calm","a b",null]"#, r#"{calm,"a b",NULL}"#, None),
        ("interval(0)[]", r#"["00:00:01.25"]"#, "{00:00:01}", Some(ALTERED)),
        ("bit(2)[]", r#"["01"]"#, "{01}", None),
        ("bit(2)[]", r#"["011"]"#, "{01}", Some(ALTERED)),
    ];
    let fields: Vec<_> = (0..table.len()).map(|number| format!("a{number}")).collect();
    create_cases(db, &fields.iter().zip(&table).map(|(field, case)| (field.as_str(), case.0)).collect::<Vec<_>>());
    let mut cases = Cases::new();
    for (field, (_, input, stored, flag)) in fields.iter().zip(table) {
        match flag {
            Some(flag) => cases.field(field, Kind::Array).changed(input, &printed(stored), flag),
            None => cases.field(field, Kind::Array).read_as(&printed(stored), &[input]),
        };
    }
    check_in_every_mode(db, &cases);
}

fn an_array_is_a_key_and_a_refused_one_is_quarantined(db: &Db) {
    create_cases(db, &[("path", "int[] CHECK (0 < ALL (path))"), ("files", "bytea[]")]);
    let files = json!({"type": "array", "items": {"type": "string", "contentEncoding": "base64"}});
    let stream = Cases::new().field("path", Kind::Array).stream().clone();
    let stream = stream.field_with_schema("files", Kind::Array, files).dedup(&["path"]);
    for (id, path) in [(1, "[1,2]"), (2, "[1.0, 2]"), (3, "[0]")] {
        let record = stream.record(format!(r#"{{"id":{id},"path":{path},"files":["AP8Q"]}}"#));
        db.sync(&[&stream]).with("on_rejected_row", "quarantine").run([record]).succeeded();
    }
    assert_eq!(texts(db, "SELECT id, path, files[1] FROM cases"), ["2", "{1,2}", r"\x00ff10"]);
    assert_eq!(db.rejected()[0]["record"].json()["path"], json!([0]));
}
