//! Debezium sends a placeholder for a large value that an update left alone.

use super::fixtures::*;
use crate::support::*;
use crate::sync_modes::fixtures::*;

every_dialect!(
    each_form_of_placeholder_keeps_the_value_before_it,
    the_value_before_a_placeholder_is_found_by_cursor_even_after_a_crash,
    a_placeholder_with_no_earlier_value_is_null_and_flagged,
);

const LARGE: [&str; 4] = ["longText", "blob", "tags", "bytes"];

fn documents() -> Stream {
    let base64 = json!({"type": ["null", "string"], "contentEncoding": "base64"});
    let arrays = [("tags", Kind::Array), ("bytes", Kind::Array)];
    changes().field("longText", Kind::Text).field_with_schema("blob", Kind::Text, base64).fields(arrays)
}

fn placeholders() -> [Value; 4] {
    let base64 = "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==";
    [json!(UNCHANGED), json!(base64), json!([UNCHANGED]), json!(UNCHANGED.as_bytes())]
}

fn values(version: i64) -> [Value; 4] {
    [
        json!(format!("text {version}")),
        json!(format!("AP8{version}")),
        json!([format!("tag {version}")]),
        json!([version]),
    ]
}

/// Has those of `large` that `sent` lists, and placeholders for the rest.
fn document(id: i64, at: i64, large: [Value; 4], sent: &[usize]) -> Value {
    let mut data = upsert(id, at, "any");
    for (position, (value, placeholder)) in large.into_iter().zip(placeholders()).enumerate() {
        data[LARGE[position]] = if sent.contains(&position) { value } else { placeholder };
    }
    data
}

fn whole(id: i64, at: i64) -> Value {
    document(id, at, values(at), &[0, 1, 2, 3])
}

fn untouched(id: i64, at: i64) -> Value {
    document(id, at, values(at), &[])
}

#[track_caller]
fn assert_unflagged(row: &Row, at: i64, large: [Value; 4]) {
    assert_eq!((row["at"].int(), row.pick(&LARGE)), (at, large.map(Cell::from).to_vec()), "{row:?}");
    assert!(row.changes().is_empty(), "{row:?}");
}

fn each_form_of_placeholder_keeps_the_value_before_it(db: &Db) {
    let history = |id: i64| {
        vec![
            whole(id, 1),
            document(id, 2, values(2), &[0]),
            document(id, 3, values(3), &[2]),
            untouched(id, 4),
            document(id, 5, Default::default(), &[3]),
        ]
    };
    // Each id's history is split between the syncs at another point.
    let (first, second): (Vec<_>, Vec<_>) =
        (1..=5).map(|id| (history(id)[..id as usize].to_vec(), history(id)[id as usize..].to_vec())).unzip();
    load_data(db, &documents(), first.concat().into());
    load_data(db, &documents(), second.concat().into());
    let rows = db.rows_by_id(&documents());
    assert_eq!(rows.len(), 5);
    for row in rows {
        assert_unflagged(&row, 5, [json!("text 2"), json!("AP81"), json!(["tag 3"]), Value::Null]);
    }
}

fn the_value_before_a_placeholder_is_found_by_cursor_even_after_a_crash(db: &Db) {
    let documents = documents();
    load_data(db, &documents, json!([whole(1, 1), whole(2, 1), whole(3, 3)]));
    interrupt(db, &documents, lines(&documents, [whole(1, 3), untouched(2, 2), whole(4, 3), untouched(5, 4)]));
    let late = [whole(1, 2), whole(3, 2), whole(5, 3), whole(5, 2)];
    load_data(db, &documents, (1..=4).map(|id| untouched(id, 4)).chain(late).collect());
    let rows = db.rows_by_id(&documents);
    assert_eq!(rows.len(), 5);
    for (row, version) in rows.iter().zip([3, 1, 3, 3, 3]) {
        assert_unflagged(row, 4, values(version));
    }
}

fn a_placeholder_with_no_earlier_value_is_null_and_flagged(db: &Db) {
    let documents = documents();
    let nulled = |row: &Row| {
        assert!(row.changes().iter().all(|entry| entry["change"] == "NULLED"), "{row:?}");
        let mut fields: Vec<_> =
            row.changes().iter().map(|entry| entry["field"].as_str().unwrap().to_owned()).collect();
        fields.sort();
        assert!(fields.iter().all(|field| row[field.as_str()].is_null()), "{row:?}");
        fields
    };
    // The first makes the table, and the second merges into it.
    for (none, some) in [(1, 2), (3, 4)] {
        let data = json!([untouched(none, 1), document(some, 1, values(1), &[1, 2]), untouched(some, 2)]);
        load_data(db, &documents, data);
        let rows = db.rows_by_id(&documents);
        assert_eq!(nulled(&rows[none as usize - 1]), ["blob", "bytes", "longText", "tags"]);
        assert_eq!(nulled(&rows[some as usize - 1]), ["bytes", "longText"]);
    }
    load_data(db, &documents, json!([whole(1, 2), untouched(1, 3)]));
    assert_unflagged(&db.rows_by_id(&documents)[0], 3, values(2));

    let log = Stream::new("log").fields(documents.kinds.clone());
    load_data(db, &log, json!([untouched(1, 1)]));
    assert_unflagged(&db.rows(&log)[0], 1, placeholders());
}
