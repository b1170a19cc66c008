//! Each operation of a run fails in each way, and then each operation of its retry. A third attempt must end well.

use super::*;
use crate::store::memory::Fault;

const FAULTS: [Fault; 3] = [Fault::NotApplied, Fault::PartlyApplied, Fault::Applied];

/// What is left to send: an overwrite acknowledges nothing before its end.
fn retry_of(run: &Run, ended: &Ended) -> Run {
    let acknowledged = if run.mode == "overwrite" { 0 } else { ended.loaded };
    Run { batches: run.batches[acknowledged..].to_vec(), clock: run.clock + 100, ..run.clone() }
}

/// Calls `check` with the database and the retry that each fault of `run` leaves.
fn under_each_fault(start: &Database, run: &Run, check: &mut dyn FnMut(Mutex<Database>, Run)) {
    for (failing, fault) in (0..).flat_map(|operation| FAULTS.map(|fault| (operation, fault))) {
        let (database, mut operations) = (Mutex::new(start.clone()), 0..);
        let ended = run.play(&database, &mut |_| (operations.next() == Some(failing)).then_some(fault));
        if operations.start <= failing {
            assert!(failing > 1, "a run takes several operations");
            return ended.result.unwrap();
        }
        assert!(ended.result.is_err(), "{fault:?} at operation {failing} went unreported");
        check(database, retry_of(run, &ended));
    }
}

/// Rows that were committed but never acknowledged are sent again, so a refresh that appends may repeat them.
fn assert_recovers(start: &Database, run: &Run, expected: &[Change]) {
    let old = rows_of(&Mutex::new(start.clone()), "users");
    let rows = |database: &Mutex<Database>| {
        let mut rows = rows_of(database, "users");
        rows.dedup_by(|one, other| one == other && run.mode == "append" && run.batches.concat().contains(one));
        rows
    };
    let assert_whole = |database: &Mutex<Database>| {
        let replaces = run.generation > 0 || run.mode == "overwrite";
        assert!(!replaces || [&old[..], expected].contains(&&rows(database)[..]), "{:?}", rows(database));
    };
    under_each_fault(start, run, &mut |database, retry| {
        assert_whole(&database);
        under_each_fault(&database.into_inner().unwrap(), &retry, &mut |database, last| {
            assert_whole(&database);
            last.play(&database, &mut |_| None).result.unwrap();
            assert_eq!(rows(&database), expected);
            assert_no_stage(&database);
        });
    });
}

#[test]
fn a_first_dedup() {
    assert_recovers(&after(&[]), &dedup(&[&[(1, 2), (2, 1)], &[(1, 1), (3, 1)]]), &[(1, 2), (2, 1), (3, 1)]);
}

#[test]
fn a_dedup_with_a_new_field_that_takes_over_a_delete() {
    let start = after(&[dedup(&[&[(1, 1), (2, 1)]]), dedup(&[&[(-1, 5), (3, 1)]]).unfinished()]);
    let run = Run { extra_field: Some("added"), ..dedup(&[&[(2, 2)]]) };
    assert_recovers(&start, &run, &[(2, 2), (3, 1)]);

    let database = Mutex::new(start);
    Run { batches: vec![vec![(1, 3)]], ..run }.play(&database, &mut |_| None).result.unwrap();
    assert_eq!(rows_of(&database, "users"), [(2, 1), (3, 1)]);
}

#[test]
fn a_dedup_that_merges_on_its_way() {
    let run = Run { merges_each_batch: true, ..dedup(&[&[(-1, 5), (2, 1)], &[(3, 1)]]) };
    assert_recovers(&after(&[dedup(&[&[(1, 1)]])]), &run, &[(2, 1), (3, 1)]);
    let late_update = Run { batches: vec![vec![(-1, 5)], vec![(2, 1)], vec![(1, 3)]], ..run };
    assert_eq!(rows_of(&after(&[dedup(&[&[(1, 1)]]), late_update]).into(), "users"), [(2, 1)]);
}

#[test]
fn an_overwrite_of_a_table_with_staged_rows() {
    let start = after(&[dedup(&[&[(1, 1)]]), dedup(&[&[(2, 1)]]).unfinished()]);
    assert_recovers(&start, &overwrite(&[&[(3, 1)], &[(4, 1)]]), &[(3, 1), (4, 1)]);
}

#[test]
fn an_overwrite_that_makes_its_table() {
    assert_recovers(&after(&[]), &overwrite(&[&[(3, 1)], &[(4, 1)]]), &[(3, 1), (4, 1)]);
}

#[test]
fn a_refresh_that_resumes() {
    let start = after(&[run_in("append", &[&[(1, 1)]]), refresh(&[&[(2, 1)]]).unfinished()]);
    assert_recovers(&start, &refresh(&[&[(3, 1)], &[(4, 1)]]), &[(2, 1), (3, 1), (4, 1)]);
}

#[test]
fn a_dedup_refresh_that_resumes_under_another_key() {
    let first = Run { generation: 2, ..dedup(&[&[(2, 1), (3, 1), (3, 2)]]) };
    let start = after(&[dedup(&[&[(1, 1)]]), first.clone().unfinished()]);
    let run = Run { key: "code", extra_field: Some("code"), batches: vec![vec![(4, 1)]], ..first };
    assert_recovers(&start, &run, &[(2, 1), (3, 2), (4, 1)]);
}

#[test]
fn a_run_fails_if_its_acknowledged_rows_are_dropped_at_any_point() {
    let (start, run) = (after(&[dedup(&[&[(1, 1)]])]), dedup(&[&[(2, 1)], &[(3, 1)]]));
    let mut losses = 0;
    for dropping in 0..10 {
        let (database, mut operations, mut lost_rows) = (Mutex::new(start.clone()), 0.., false);
        let ended = run.play(&database, &mut |_| {
            if operations.next() == Some(dropping) {
                let tables = &mut database.lock().unwrap().tables;
                lost_rows = tables.extract_if(.., |name, _| name != "users").any(|(_, table)| !table.rows.is_empty());
            }
            None
        });
        if lost_rows {
            losses += 1;
            assert!(format!("{:#}", ended.result.unwrap_err()).contains("acknowledged rows are lost"));
            assert!(Run { clock: 2000, ..dedup(&[]) }.play(&database, &mut |_| None).result.is_err());
        }
    }
    assert_eq!(losses, 2);
}
