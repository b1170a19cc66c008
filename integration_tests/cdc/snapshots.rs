//! A snapshot's rows have no position in the source's log, so their cursor is null.

use super::fixtures::*;
use crate::support::*;
use crate::sync_modes::fixtures::*;

every_dialect!(a_snapshot_supersedes_what_was_emitted_before_it);

/// A record's cursor, `emitted_at` and `v`.
type Step = (Option<i64>, i64, &'static str);

/// A key's records, then its final `v` in a CDC stream and in any other.
const CASES: [(&[Step], &str, &str); 6] = [
    (&[(Some(5), 1, "change"), (None, 2, "snapshot")], "snapshot", "change"),
    (&[(None, 2, "snapshot"), (Some(5), 1, "change")], "snapshot", "change"),
    (&[(Some(5), 2, "change"), (None, 1, "snapshot")], "change", "change"),
    (&[(Some(5), 1, "change"), (None, 1, "snapshot")], "change", "change"),
    (&[(None, 2, "newer"), (None, 1, "older")], "newer", "newer"),
    (&[(Some(5), 1, "old log"), (None, 2, "snapshot"), (Some(1), 3, "new log")], "new log", "old log"),
];

fn a_snapshot_supersedes_what_was_emitted_before_it(db: &Db) {
    let cdc = changes();
    let plain = Stream::new("plain").fields(people().kinds).field("at", Kind::Integer).dedup(&["id"]).cursor("at");
    let (mut syncs, mut in_cdc, mut in_plain) = ([Vec::new(), Vec::new()], Vec::new(), Vec::new());
    for (steps, cdc_winner, plain_winner) in CASES {
        // Each case is split between the syncs at every point.
        for split in 0..=steps.len() {
            let id = in_cdc.len();
            for (position, (at, emitted, v)) in steps.iter().enumerate() {
                let record =
                    |stream: &Stream| stream.record_at(json!({"id": id, "at": at, "v": v}), EMITTED_AT + emitted);
                syncs[usize::from(position >= split)].extend([&cdc, &plain].map(record));
            }
            in_cdc.push(json!([id, cdc_winner]));
            in_plain.push(json!([id, plain_winner]));
        }
    }
    // A snapshot also outlasts an earlier delete.
    syncs[1].extend([cdc.record(delete(99, 5)), cdc.record_at(json!({"id": 99, "v": "back"}), EMITTED_AT + 1)]);
    in_cdc.push(json!([99, "back"]));
    for input in syncs {
        db.sync(&[&cdc, &plain]).run(input).succeeded();
    }
    db.assert_rows(&cdc, &["id", "v"], in_cdc.into());
    db.assert_rows(&plain, &["id", "v"], in_plain.into());
}
