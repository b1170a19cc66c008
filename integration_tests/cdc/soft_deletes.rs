//! Most sources send a delete with little more than its key.

use super::fixtures::*;
use crate::support::*;
use crate::sync_modes::fixtures::*;

every_dialect!(a_soft_delete_keeps_the_last_values_where_it_has_none);

fn a_soft_delete_keeps_the_last_values_where_it_has_none(db: &Db) {
    let changes = changes();
    let delete_with = |id: i64, v: Value| json!({"id": id, "at": 9, "v": v, DELETED_AT: NOON});
    let nulling = |id: i64| json!({"id": id, "at": 2, "v": null});
    let histories = |base: i64| {
        [
            (vec![delete(base, 9)], json!("first")),
            (vec![delete_with(base + 1, Value::Null)], json!("first")),
            (vec![delete_with(base + 2, json!("own"))], json!("own")),
            (vec![upsert(base + 3, 2, "second"), delete(base + 3, 9)], json!("second")),
            (vec![upsert(base + 4, 2, UNCHANGED), delete(base + 4, 9)], json!("first")),
            (vec![delete_with(base + 5, json!(UNCHANGED))], json!("first")),
            (vec![nulling(base + 6), delete(base + 6, 9)], Value::Null),
        ]
    };
    let inserts = |base: i64| (base..base + 7).map(|id| upsert(id, 1, "first"));
    let write = db.sync(&[&changes]).with("cdc_deletion_mode", "Soft delete");
    write.run(lines(&changes, inserts(0))).succeeded();
    let (later, last_values): (Vec<_>, Vec<_>) = [0, 7].into_iter().flat_map(histories).unzip();
    write.run(lines(&changes, inserts(7).chain(later.concat()))).succeeded();
    let expected = last_values.iter().enumerate().map(|(id, v)| json!([id, v, 9, NOON]));
    db.assert_rows(&changes, &["id", "v", "at", DELETED_AT], expected.collect());
}
