use crate::support::*;

every_dialect!(
    a_state_is_echoed_whole_with_our_count,
    each_stream_state_counts_its_own_records_since_the_last,
    global_and_legacy_states_count_all_streams_and_keep_their_order,
    states_of_a_stream_keep_their_order_over_many_small_batches,
    a_state_comes_back_after_the_flush_interval_while_the_input_is_silent,
    a_trickle_of_records_does_not_put_off_the_flush,
    a_state_comes_back_when_a_full_buffer_is_flushed,
    a_state_alone_forces_no_flush_and_holds_up_no_other_stream,
    a_global_state_waits_for_every_stream,
    a_state_for_a_stream_outside_the_catalog_is_echoed,
    waiting_states_never_stop_the_reading,
    a_source_count_that_differs_draws_a_warning,
    acknowledged_rows_survive_a_kill,
    records_are_loaded_though_the_source_reports_a_failure,
);
every_dialect!(needs [Locks]: a_state_waits_for_the_commit);

fn unhurried(write: Write) -> Write {
    write.with("flush_interval_seconds", 3600)
}

fn a_state_is_echoed_whole_with_our_count(db: &Db) {
    let users = users();
    let cursor = r#"{"big":123456789012345678901234567890,"exact":0.10,"text":"\u0000é"}"#;
    let state = format!(
        r#"{{"type":"STATE","outer":1,"state":{{"id":7,"type":"STREAM","new":[null],"sourceStats":{{"recordCount":2.0}},"destinationStats":{{"recordCount":9.0}},"stream":{{"stream_descriptor":{{"name":"users"}},"stream_state":{cursor}}}}}}}"#
    );
    let outcome = db.sync(&[&users]).run([records(&users, 1..=2), vec![state.clone()]].concat());

    let echoes: Vec<_> = outcome.succeeded().lines.iter().filter(|line| line.contains(r#""STATE""#)).collect();
    let [echo] = echoes[..] else { panic!("{outcome:?}") };
    assert_eq!(Cell::parse(echo), Cell::parse(&state.replace("9.0", "2.0")));
    assert!(echo.contains(cursor) && echo.contains(r#""destinationStats":{"recordCount":2.0"#), "{echo}");
    assert!(outcome.warnings().is_empty(), "{outcome:?}");
}

fn each_stream_state_counts_its_own_records_since_the_last(db: &Db) {
    let (a, b) = (simple_stream("a"), simple_stream("b"));
    let lines = [
        records(&a, 1..=3),
        records(&b, 1..=5),
        vec![a.state(1), a.state(2)],
        records(&a, [4]),
        vec![b.state(3), a.state(4)],
        records(&b, [6]),
    ];
    let outcome = db.sync(&[&a, &b]).run(lines.concat());

    let mut counts: Vec<_> = outcome.succeeded().checkpoints().into_iter().zip(outcome.counts()).collect();
    counts.sort();
    assert_eq!(counts, [(1, (3, 0)), (2, (0, 0)), (3, (5, 0)), (4, (1, 0))]);
    assert_eq!((db.count(&a), db.count(&b)), (4, 6));
}

fn global_and_legacy_states_count_all_streams_and_keep_their_order(db: &Db) {
    let (a, b) = (simple_stream("a"), simple_stream("b"));
    let forms: [&dyn Fn(i64) -> String; 4] = [
        &|checkpoint| global_state(&[&a], checkpoint),
        &legacy_state,
        &|checkpoint| json!({"type": "STATE", "state": {"data": {"checkpoint": checkpoint}}}).to_string(),
        // As PyAirbyte's cache spells it.
        &|checkpoint| {
            legacy_state(checkpoint)
                .replace(r#""LEGACY""#, r#""GLOBAL","stream":null,"global_":null,"global_":{"stream_states":[]}"#)
        },
    ];
    for state in forms {
        let lines = [records(&a, 1..=2), records(&b, [1]), vec![state(1), state(2)], records(&b, [2]), vec![state(3)]];
        let outcome = db.sync(&[&a, &b]).run(lines.concat());
        assert_eq!(outcome.succeeded().checkpoints(), [1, 2, 3]);
        assert_eq!(outcome.counts(), [(3, 0), (0, 0), (1, 0)]);
    }
}

fn states_of_a_stream_keep_their_order_over_many_small_batches(db: &Db) {
    let streams = ["a", "b", "c"].map(simple_stream);
    let lines = (0..90).flat_map(|step| {
        let stream = &streams[step as usize % 3];
        [padded_records(stream, step * 4..step * 4 + 4, step as usize * 7 % 11 * 1000), vec![stream.state(step)]]
            .concat()
    });
    let outcome = db.sync(&streams.each_ref()).with("max_rows_per_insert", 7).with("buffer_size_mib", 1).run(lines);

    for (first, stream) in (0..).zip(&streams) {
        let own: Vec<i64> = outcome.succeeded().checkpoints().into_iter().filter(|step| step % 3 == first).collect();
        assert_eq!(own, (first..90).step_by(3).collect::<Vec<_>>());
        assert_eq!(db.count(stream), 120);
    }
}

fn a_state_comes_back_after_the_flush_interval_while_the_input_is_silent(db: &Db) {
    let users = users();
    let mut running = db.sync(&[&users]).with("flush_interval_seconds", 0.2).start();
    for id in 1..=2 {
        running.send([users.record(json!({"id": id})), users.state(id)]);
        assert_eq!(running.next_checkpoint(), id);
        assert_eq!(db.count(&users), id);
    }
    running.close().succeeded();
}

fn a_trickle_of_records_does_not_put_off_the_flush(db: &Db) {
    let users = users();
    let mut running = db.sync(&[&users]).with("flush_interval_seconds", 0.3).start();
    running.send([users.record("{}"), users.state(1)]);
    let mut sent = 1;
    eventually("the state comes back", || {
        running.send([users.record("{}")]);
        sent += 1;
        assert!(sent < 9_000, "only a full batch would be flushed");
        running.checkpoints() == [1]
    });
    running.close().succeeded();
    assert_eq!(db.count(&users), sent);
}

fn a_state_comes_back_when_a_full_buffer_is_flushed(db: &Db) {
    let users = users();
    let mut running = unhurried(db.sync(&[&users])).with("buffer_size_mib", 1).start();
    running.send([records(&users, [0]), vec![users.state(1)], padded_records(&users, 1..=200, 10_000)].concat());

    assert_eq!(running.next_checkpoint(), 1);
    assert!(db.ids(&users).contains(&0));
    running.close().succeeded();
}

fn a_state_alone_forces_no_flush_and_holds_up_no_other_stream(db: &Db) {
    let (busy, idle) = (simple_stream("busy"), simple_stream("idle"));
    let mut running = unhurried(db.sync(&[&busy, &idle])).start();
    running.send([busy.record("{}"), busy.state(1), idle.state(2)]);

    assert_eq!(running.next_checkpoint(), 2);
    give_it_a_chance();
    assert_eq!((running.checkpoints(), db.count(&busy)), (vec![2], 0));
    assert_eq!(running.close().succeeded().checkpoints(), [2, 1]);
}

fn a_global_state_waits_for_every_stream(db: &Db) {
    let (small, large) = (simple_stream("small"), simple_stream("large"));
    let mut running = unhurried(db.sync(&[&small, &large])).with("buffer_size_mib", 1).start();
    running.send([global_state(&[&large], 0), small.record("{}"), large.record("{}"), global_state(&[&large], 1)]);
    running.next_checkpoint();
    running.send(padded_records(&large, 1..=200, 10_000));
    eventually("the larger stream is flushed", || db.count(&large) > 0);
    give_it_a_chance();

    // Under pressure the largest batch goes first, so the one small row is still waiting.
    assert_eq!((running.checkpoints(), db.count(&small)), (vec![0], 0));
    assert_eq!(running.close().succeeded().checkpoints(), [0, 1]);
}

fn a_state_for_a_stream_outside_the_catalog_is_echoed(db: &Db) {
    let outcome = db.sync(&[&users()]).run([simple_stream("parent").state(1)]);
    assert_eq!((outcome.succeeded().checkpoints(), outcome.counts()), (vec![1], vec![(0, 0)]));

    // It may be meant for a stream whose records are still in the buffer.
    let (users, idle) = (users(), simple_stream("idle"));
    let mut running = unhurried(db.sync(&[&users, &idle])).start();
    running.send([users.record("{}"), users.clone().namespace("other").state(2), idle.state(1)]);
    assert_eq!(running.next_checkpoint(), 1);
    assert_eq!(running.close().succeeded().checkpoints(), [1, 2]);
}

fn waiting_states_never_stop_the_reading(db: &Db) {
    let (users, idle) = (users(), simple_stream("idle"));
    let temporary = tempfile::tempdir().unwrap();
    let write = unhurried(db.sync(&[&users, &idle])).with("buffer_size_mib", 1);
    let mut running = write.connector().env("TMPDIR", temporary.path().to_str().unwrap()).start();
    let padding = json!({"padding": "x".repeat(40_000)});
    running.send([users.record("{}")]);
    running.send((1..=300).map(|checkpoint| users.state_with(checkpoint, padding.clone())));
    running.send([idle.state(0)]);
    assert_eq!(running.next_checkpoint(), 0);

    if cfg!(target_os = "linux") {
        let open_files = std::fs::read_dir(format!("/proc/{}/fd", running.pid())).unwrap();
        let mut open_files = open_files.filter_map(|entry| entry.ok()?.path().read_link().ok());
        assert!(open_files.any(|path| path.starts_with(temporary.path())), "12 MB of states are held in memory");
    }
    let outcome = running.close();
    assert_eq!(outcome.succeeded().checkpoints(), (0..=300).collect::<Vec<_>>());
    assert!(outcome.states()[1..].iter().all(|state| state["padding"] == padding["padding"]));
    assert_eq!(std::fs::read_dir(&temporary).unwrap().count(), 0);
}

fn a_source_count_that_differs_draws_a_warning(db: &Db) {
    let users = users();
    let state = users.state_with(1, json!({"sourceStats": {"recordCount": 57.0}}));
    let outcome = db.sync(&[&users]).run([records(&users, 1..=43), vec![state]].concat());
    assert_eq!(outcome.succeeded().warned(&["57", "43"]).counts(), [(43, 0)]);
}

fn acknowledged_rows_survive_a_kill(db: &Db) {
    let users = users();
    let mut running = db.sync(&[&users]).with("max_rows_per_insert", 50).with("buffer_size_mib", 1).start();
    let slice = |end: i64| [padded_records(&users, end - 29..=end, 1000), vec![users.state(end)]].concat();
    running.send((30..=6000).step_by(30).flat_map(slice));
    while running.next_checkpoint() < 1000 {}

    let last = *running.kill().checkpoints().last().unwrap();
    let acknowledged: Vec<i64> = db.ids(&users).into_iter().filter(|&id| id <= last).collect();
    assert_eq!(acknowledged, (1..=last).collect::<Vec<_>>());
}

fn records_are_loaded_though_the_source_reports_a_failure(db: &Db) {
    let users = users();
    let lines = [users.record(json!({"id": 1})), users.state(1), users.status("INCOMPLETE"), error_trace()];
    let outcome = db.sync(&[&users]).run(lines);
    outcome.failed("system_error").mentions(&["the source failed"]);
    assert_eq!((outcome.checkpoints(), db.ids(&users)), (vec![1], vec![1]));
}

fn a_state_waits_for_the_commit(db: &Db) {
    let users = users();
    let mut running = db.sync(&[&users]).eager().start();
    running.send([users.record(json!({"id": 1})), users.state(1)]);
    running.next_checkpoint();

    let lock = db.lock(&users);
    running.send([users.record(json!({"id": 2})), users.state(2)]);
    give_it_a_chance();
    assert_eq!(running.checkpoints(), [1]);

    drop(lock);
    assert_eq!(running.next_checkpoint(), 2);
    assert_eq!(db.ids(&users), [1, 2]);
    running.close().succeeded();
}
