//! Two runs on one table at once. The second has the later clock, whichever starts first.

use super::scheduler::each_interleaving;
use super::*;

fn later(run: Run) -> Run {
    Run { clock: 2000, ..run }
}

/// Merges what is left staged.
fn recover(database: &Mutex<Database>) {
    Run { clock: 3000, ..dedup(&[]) }.play(database, &mut |_| None).result.unwrap();
}

fn assert_rows_are_in(database: &Mutex<Database>, run: &Run, ended: &Ended) {
    let rows = rows_of(database, "users");
    let is_in = |&(id, at): &Change| rows.iter().any(|stored| stored.0 == id && stored.1 >= at);
    assert!(ended.result.is_err() || !run.reaches_the_end || run.batches.iter().flatten().all(is_in), "{rows:?}");
}

#[test]
fn two_dedups_both_succeed_and_lose_nothing() {
    let (first, second) = (dedup(&[&[(1, 3), (2, 1)]]), later(dedup(&[&[(1, 2), (3, 1)]])));
    let orders =
        each_interleaving(&after(&[dedup(&[&[(1, 1)]])]), [&first, &second], assert_rows_are_in, |database, ended| {
            ended.into_iter().for_each(|ended| ended.result.unwrap());
            assert_eq!(rows_of(database, "users"), [(1, 3), (2, 1), (3, 1)]);
            assert_no_stage(database);
        });
    assert!(orders > 100, "{orders}");
}

#[test]
fn a_dedup_keeps_its_delete_and_merges_its_rows_when_a_run_that_dies_takes_them() {
    let (first, second) = (dedup(&[&[(-1, 5), (2, 1)], &[(1, 3)]]), later(dedup(&[]).unfinished()));
    each_interleaving(
        &after(&[dedup(&[&[(1, 1)]])]),
        [&first, &second],
        |_, _, _| {},
        |database, [first, _]| {
            first.result.unwrap();
            assert_eq!(rows_of(database, "users"), [(2, 1)]);
        },
    );
}

#[test]
fn two_appends_take_over_a_refreshs_rows_once() {
    let start = after(&[run_in("append", &[&[(1, 1)]]), refresh(&[&[(2, 1)]]).unfinished()]);
    let (first, second) = (run_in("append", &[&[(3, 1)]]), later(run_in("append", &[&[(4, 1)]])));
    each_interleaving(&start, [&first, &second], assert_rows_are_in, |database, ended| {
        ended.into_iter().for_each(|ended| ended.result.unwrap());
        assert_eq!(rows_of(database, "users"), [(1, 1), (2, 1), (3, 1), (4, 1)]);
        assert_no_stage(database);
    });
}

#[test]
fn of_two_overwrites_one_is_published_whole() {
    let (first, second) = (overwrite(&[&[(2, 1)], &[(3, 1)]]), later(overwrite(&[&[(4, 1)]])));
    let at_end = |database: &Mutex<Database>, run: &Run, ended: &Ended| {
        assert!(ended.result.is_err() || rows_of(database, "users") == run.batches.concat());
    };
    each_interleaving(&after(&[overwrite(&[&[(1, 1)]])]), [&first, &second], at_end, |database, ended| {
        assert!(ended.iter().any(|ended| ended.result.is_ok()), "both failed");
        assert!([first.batches.concat(), second.batches.concat()].contains(&rows_of(database, "users")));
        assert_no_stage(database);
    });
}

#[test]
fn two_refreshes_publish_each_acknowledged_row_once() {
    let (first, second) = (refresh(&[&[(2, 1)]]), later(refresh(&[&[(3, 1)]])));
    each_interleaving(&after(&[overwrite(&[&[(1, 1)]])]), [&first, &second], assert_rows_are_in, |database, ended| {
        assert!(ended.iter().any(|ended| ended.result.is_ok()), "both failed");
        let acknowledged =
            [&first, &second].into_iter().zip(&ended).flat_map(|(run, ended)| &run.batches[..ended.loaded]);
        assert_eq!(rows_of(database, "users"), acknowledged.flatten().copied().collect::<Vec<_>>());
        assert_no_stage(database);
    });
}

#[test]
fn an_unfinished_replacement_costs_a_dedup_no_row() {
    let first = dedup(&[&[(2, 1)], &[(3, 1)]]);
    for second in [refresh(&[]), overwrite(&[&[(4, 1)]])].map(|run| later(run.unfinished())) {
        each_interleaving(
            &after(&[dedup(&[&[(1, 1)]])]),
            [&first, &second],
            assert_rows_are_in,
            |database, [dedup, _]| {
                dedup.result.unwrap();
                recover(database);
                assert_eq!(rows_of(database, "users"), [(1, 1), (2, 1), (3, 1)]);
                assert_no_stage(database);
            },
        );
    }
}

#[test]
fn first_syncs_of_names_that_differ_in_case_get_a_table_each() {
    let (first, second) = (run_in("append", &[&[(1, 1)]]), Run { stream: "Users", ..later(overwrite(&[&[(2, 1)]])) });
    each_interleaving(
        &after(&[]),
        [&first, &second],
        |_, _, _| {},
        |database, ended| {
            ended.into_iter().for_each(|ended| ended.result.unwrap());
            let names: Vec<_> = database.lock().unwrap().tables.keys().cloned().collect();
            let mut tables: Vec<_> = names.iter().map(|name| rows_of(database, name)).collect();
            tables.sort();
            assert!(tables == [[(1, 1)], [(2, 1)]] && !names[0].eq_ignore_ascii_case(&names[1]), "{names:?}");
        },
    );
}
