//! The parts of the protocol that fakesnow lacks.

use std::collections::HashSet;

use super::{Request, Response, Service};
use crate::support::*;

const POLL: &str = "/queries/01ab/result";

fn load_three(service: &Service) -> Outcome {
    let users = users();
    service.sync(&[&users]).run([records(&users, 1..=3), vec![users.state(1)]].concat())
}

fn assert_loaded_once(service: &Service) {
    assert_eq!(load_three(service).succeeded().counts(), [(3, 0)]);
    assert_eq!(service.committed_users(), 3);
}

fn distinct(requests: &[Request], parameter: &str) -> usize {
    requests.iter().map(|request| request.parameter(parameter).unwrap()).collect::<HashSet<_>>().len()
}

fn still_running(code: &str) -> Response {
    Response::json(json!({"success": true, "code": code, "data": {"getResultUrl": POLL}}))
}

fn token_expired() -> Response {
    Response::failure("390112", "", "Your session has expired.")
}

#[test]
fn rows_travel_in_a_bind_in_statements_of_bounded_size() {
    let (service, users) =
        (Service::start(), Stream::new("users").field("id", Kind::Integer).field("name", Kind::Text));
    let lines = [records(&users, 1..=20_001), padded_records(&users, 1..=30, 100_000)].concat();
    service
        .sync(&[&users])
        .run([lines, padded_records(&users, [1], 3_000_000), records(&users, [1])].concat())
        .succeeded();

    let inserts = service.requests(Request::loads_users);
    assert_eq!(service.committed_users(), 20_033);
    assert_eq!(inserts.iter().map(Request::sql).collect::<HashSet<_>>().len(), 1, "the text holds no data");
    for insert in &inserts {
        let rows = serde_json::from_str::<Vec<Value>>(insert.bound()).unwrap().len();
        let bytes = insert.sql().len() + insert.bound().len();
        assert!(rows <= 10_000 && (bytes <= 1_000_000 || rows == 1), "{rows} rows in {bytes} bytes");
    }
    assert!(inserts.len() < 15, "{} statements for 9 MB", inserts.len());
}

#[test]
fn numbers_and_nanoseconds_travel_as_text_with_every_digit() {
    let service = Service::start();
    let users = Stream::new("users").fields([("a", Kind::Integer), ("b", Kind::Number), ("c", Kind::TimestampTz)]);
    let (integer, number) = ("9".repeat(38), "12345678901234567890.123456789");
    let record = users.record(format!(r#"{{"a":{integer},"b":{number},"c":"2024-01-01T01:00:00.123456789+01:00"}}"#));
    service.sync(&[&users]).with("number_data_type", "NUMBER(38,9)").run([record]).succeeded();

    let bound = service.requests(Request::loads_users)[0].bound().to_owned();
    assert!(bound.contains(&format!(r#""{integer}","{number}","2024-01-01T00:00:00.123456789+00:00""#)), "{bound}");
}

#[test]
fn a_long_statement_is_polled_through_faults_and_an_expired_token() {
    let mut polls = vec![still_running("333333"), token_expired(), Response::status(502), still_running("333334")];
    let mut result = None;
    let service = Service::with(move |request, account| match request.path() {
        POLL => polls.pop().or_else(|| result.take()),
        _ if request.loads_users() => {
            result = Some(account.answer(request));
            Some(still_running("333334"))
        }
        _ => None,
    });
    assert_loaded_once(&service);

    let polls = service.requests(|request| request.path() == POLL);
    assert_eq!((polls.len(), service.requests(Request::loads_users).len()), (5, 1));
    assert_ne!(polls[2].token(), polls[3].token());
}

#[test]
fn a_renewed_token_keeps_the_transaction_and_the_request_id() {
    let (mut loaded, mut expired) = (false, false);
    let service = Service::with(move |request, _| {
        loaded |= request.loads_users();
        (loaded && request.sql() == "COMMIT" && !std::mem::replace(&mut expired, true)).then(token_expired)
    });
    assert_loaded_once(&service);

    let all = service.requests(|_| true);
    let renewed_at = all.iter().position(|request| request.path() == "/session/token-request").unwrap();
    let [before, renewal, after] = &all[renewed_at - 1..=renewed_at + 1] else { unreachable!() };
    assert_eq!(renewal.body, json!({"oldSessionToken": before.token(), "requestType": "RENEW"}));
    assert_eq!((after.sql(), after.parameter("requestId")), ("COMMIT", before.parameter("requestId")));
    assert_eq!(service.requests(Request::loads_users).len(), 1);
}

#[test]
fn a_session_that_cannot_be_renewed_is_replaced_and_its_batch_sent_again() {
    let mut inserts = 0;
    let service = Service::with(move |request, _| {
        inserts += usize::from(request.loads_users());
        match request.path() {
            "/session/token-request" => Some(Response::failure("390114", "", "Authentication token has expired.")),
            _ => (request.loads_users() && inserts == 2).then(token_expired),
        }
    });
    let users = users();
    service.sync(&[&users]).with("max_rows_per_insert", 2).run(records(&users, 1..=3)).succeeded();
    assert_eq!(service.committed_users(), 3);
    let inserts = service.requests(Request::loads_users);
    assert_ne!(inserts[0].token(), inserts.last().unwrap().token());
}

#[test]
fn a_request_that_is_turned_away_is_sent_again_under_its_id() {
    let faults = [500, 429, 408, 503];
    let is_commit: fn(&Request) -> bool = |request| request.sql() == "COMMIT";
    for (is_struck, statuses) in [(is_commit, faults), (Request::is_login, faults), (Request::loads_users, [429; 4])] {
        let mut left = statuses.into_iter();
        let service = Service::with(move |request, _| is_struck(request).then(|| left.next().map(Response::status))?);
        assert_loaded_once(&service);

        let tries = &service.requests(is_struck)[..5];
        assert_eq!((distinct(tries, "requestId"), distinct(tries, "request_guid")), (1, 5));
        assert!(tries.iter().all(|request| request.body == tries[0].body));
        let marks = |request: &Request| ["retry", "retryCount", "retryReason"].map(|name| request.parameter(name));
        assert_eq!(marks(&tries[0]), [None, None, None]);
        assert_eq!(marks(&tries[2]).map(Option::unwrap), ["true", "2", "429"]);
    }
}

/// The mock, like fakesnow, runs a statement as often as it is sent.
#[test]
fn an_insert_that_ran_and_was_reported_as_failed_is_not_doubled() {
    for status in [500, 502, 503, 504] {
        let mut struck = false;
        let service = Service::with(move |request, account| {
            (request.loads_users() && !std::mem::replace(&mut struck, true)).then(|| {
                account.answer(request);
                Response::status(status)
            })
        });
        assert_loaded_once(&service);
    }
}

#[test]
fn a_service_that_stays_down_earns_no_state() {
    let (service, users) = (Service::with(|request, _| request.loads_users().then(|| Response::status(429))), users());
    let outcome =
        service.sync(&[&users]).with("retry_seconds", 0.2).run([records(&users, [1]), vec![users.state(1)]].concat());
    outcome.failed("transient_error").mentions(&["429", "retry_seconds"]);
    assert_eq!((outcome.checkpoints(), service.committed_users()), (vec![], 0));
}

#[test]
fn every_session_is_ended() {
    let (service, streams) = (Service::start(), ["a", "b", "c", "d"].map(simple_stream));
    let mut running = service.sync(&streams.each_ref()).eager().with("max_writers", 3).start();
    eventually("every writer has loaded rows", || {
        running.send(streams.iter().flat_map(|stream| records(stream, [1])));
        let inserts = service.requests(|request| request.sql().starts_with("INSERT"));
        inserts.iter().map(Request::token).collect::<HashSet<_>>().len() == 3
    });
    running.close().succeeded();
    Connector::check(&service.sync(&[]).config).run().check_succeeded();
    assert_eq!(service.seen.lock().unwrap().0.sessions.len(), 0);
}

#[test]
fn a_refusal_names_the_grant_or_setting_and_no_value() {
    for (statement, code, state, message, hint) in [
        ("CREATE SCHEMA", "003001", "42501", "Insufficient privileges to operate on database", "GRANT CREATE SCHEMA"),
        ("CREATE TABLE", "003001", "42501", "Insufficient privileges to operate on schema", "CREATE TABLE ON SCHEMA"),
        ("INSERT", "003001", "42501", "Insufficient privileges to operate on table 'Notes on database'", "OWNERSHIP"),
        ("INSERT", "000606", "57P03", "No active warehouse selected", "GRANT USAGE ON WAREHOUSE"),
        ("INSERT", "000630", "57014", "Statement reached its timeout", "STATEMENT_TIMEOUT_IN_SECONDS"),
        ("INSERT", "100078", "22000", "String 'quince' is too long", "100078"),
    ] {
        let service = Service::with(move |request, _| {
            request.sql().starts_with(statement).then(|| Response::failure(code, state, message))
        });
        Connector::check(&service.sync(&[]).config).run().never_printed("quince").check_failed().mentions(&[hint]);
    }
}

/// Answers SHOW TABLES with all its rows in two chunks, and says that the second has `extra` rows more than it has.
fn chunking_service(extra: usize) -> Service {
    let mut has_failed = false;
    Service::with(move |request, account| {
        let rows: Vec<String> = account.tables.keys().map(|name| json!([name, ""]).to_string()).collect();
        let (first, second) = rows.split_at(rows.len() / 2);
        match request.path() {
            "/storage/1" if !std::mem::replace(&mut has_failed, true) => Some(Response::status(503)),
            "/storage/1" => Some(Response::zipped(first.join(",").as_bytes())),
            "/storage/2" => Some(Response { status: 200, body: second.join(",\n").into() }),
            _ if request.sql().starts_with("SHOW TABLES") => {
                let chunk = |number, rows| json!({"url": format!("http://{}/storage/{number}?signature=quince", request.headers["host"]), "rowCount": rows});
                Some(Response::success(json!({
                    "queryResultFormat": "json", "rowtype": [{"name": "name"}, {"name": "comment"}], "rowset": [],
                    "chunks": [chunk(1, first.len()), chunk(2, second.len() + extra)],
                    "chunkHeaders": {"x-storage-key": "key"},
                })))
            }
            _ => None,
        }
    })
}

#[test]
fn chunks_are_fetched_with_their_own_key_and_without_the_token() {
    // A sync fails unless it finds the table that it has made.
    let service = chunking_service(0);
    load_three(&service).succeeded().never_printed("quince");
    let downloads = service.requests(|request| request.path().starts_with("/storage"));
    assert!(downloads.len() > 2);
    assert!(downloads.iter().all(|request| request.headers["x-storage-key"] == "key" && request.token().is_none()));

    load_three(&chunking_service(1)).failed("system_error").mentions(&["chunk"]);
}

#[test]
fn a_schema_with_more_than_show_returns_is_read_in_parts() {
    let service = Service::with(|request, _| match request.sql() {
        sql if sql.starts_with("SHOW TABLES") && !sql.ends_with("FROM 'A09999'") => {
            Some(Response::rows(&["name", "comment"], (0..10_000).map(|at| json!([format!("A{at:05}"), ""])).collect()))
        }
        sql if sql.starts_with("SHOW COLUMNS IN SCHEMA") => Some(Response::failure("090153", "22000", "Too many.")),
        sql if sql.starts_with("SHOW COLUMNS IN TABLE") && !sql.contains("_AIRBYTE") => {
            let names = ["table_name", "column_name", "data_type", "null?", "default", "autoincrement", "kind"];
            let (table, text) = (sql.rsplit('"').nth(1), r#"{"type":"TEXT","length":16777216}"#);
            Some(Response::rows(&names, json!([[table, "NAME", text, "true", "", "", "COLUMN"]])))
        }
        _ => None,
    });
    let (users, orders) = (users(), simple_stream("orders"));
    for _ in 0..2 {
        service.sync(&[&users, &orders]).run(records(&users, [1])).succeeded();
    }
    assert!(service.statements().contains(&r#"SHOW COLUMNS IN TABLE "SHOP"."PUBLIC"."ORDERS""#.to_owned()));
}
