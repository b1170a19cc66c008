//! source-faker as the source of a connection on the simulated platform.

use std::collections::BTreeMap;

use super::faker::assert_table_holds;
use super::tool;
use crate::simulator::platform::{
    Attempt, Connection, Faults, JobKind, Mode, Namespace, Platform, SourceOutput, SourceStream,
};
use crate::support::*;

every_dialect!(only [postgres, mysql]: with_refreshes, as_a_custom_connector);

const MODES: [(&str, Mode); 3] = [("purchases", Mode::Dedup), ("products", Mode::Append), ("users", Mode::Overwrite)];

fn with_refreshes(db: &Db) {
    overwrite_dedup_retry_and_clear(db, true);
}

fn as_a_custom_connector(db: &Db) {
    overwrite_dedup_retry_and_clear(db, false);
}

fn overwrite_dedup_retry_and_clear(db: &Db, supports_refreshes: bool) {
    let mut platform = Platform::new(connection(db, supports_refreshes), 0);
    let mut sent = Sent::default();
    let complete = |users| move |catalog: &Value, state: &[Value]| SourceOutput::complete(read(users, catalog, state));

    let mut job = platform.create_job(JobKind::Sync);
    sent.add(&platform.attempt(&mut job, Faults::default(), complete(30)));
    sent.assert_stored(db);

    // The source dies after its first user, and no state is saved. It has fewer users by now.
    let mut job = platform.create_job(JobKind::Sync);
    let failed = platform.attempt(&mut job, Faults { kill: None, lost_states: usize::MAX }, |catalog, state| {
        let messages = read(20, catalog, state);
        let first_user = messages.iter().position(|message| message["record"]["stream"] == "users").unwrap();
        SourceOutput::complete(messages).dying_after(first_user + 1)
    });
    match supports_refreshes {
        true => _ = failed.run.outcome.succeeded(),
        false => _ = failed.run.outcome.failed("transient_error"),
    }
    assert_table_holds(db, "raw_users", &sent.users);
    sent.add_incremental(&failed);

    sent.add(&platform.attempt(&mut job, Faults::default(), complete(20)));
    sent.assert_stored(db);
    assert_eq!((sent.users.len(), sent.products.len()), (20, 70));

    // A custom connector is told of this clear by a reset of `users`, and of the next by nothing at all.
    for (streams, products) in [(vec![2], 70), (vec![0, 1, 2], 0)] {
        let mut job = platform.create_job(JobKind::Clear(streams));
        platform.attempt(&mut job, Faults::default(), |_, _| unreachable!()).run.outcome.succeeded();
        assert_eq!(["raw_users", "raw_products"].map(|name| db.count(&Stream::new(name))), [0, products]);
    }
    assert_eq!(db.count(&Stream::new("raw_purchases")), 0);

    let (mut job, mut sent) = (platform.create_job(JobKind::Sync), Sent::default());
    sent.add(&platform.attempt(&mut job, Faults::default(), complete(10)));
    sent.assert_stored(db);
}

/// What each table must hold.
#[derive(Default)]
struct Sent {
    /// The source stamps each record with the time, so the last of a key is its winner.
    purchases: BTreeMap<i64, Value>,
    products: Vec<Value>,
    users: Vec<Value>,
}

impl Sent {
    fn add(&mut self, attempt: &Attempt) {
        attempt.run.outcome.succeeded();
        self.add_incremental(attempt);
        self.users = records(attempt, 2).collect();
    }

    fn add_incremental(&mut self, attempt: &Attempt) {
        self.purchases.extend(records(attempt, 0).map(|data| (data["id"].as_i64().unwrap(), data)));
        self.products.extend(records(attempt, 1));
    }

    #[track_caller]
    fn assert_stored(&self, db: &Db) {
        assert_table_holds(db, "raw_purchases", &self.purchases.values().cloned().collect::<Vec<_>>());
        assert_table_holds(db, "raw_products", &self.products);
        assert_table_holds(db, "raw_users", &self.users);
    }
}

fn records(attempt: &Attempt, stream: usize) -> impl Iterator<Item = Value> {
    attempt.records(&attempt.streams[stream]).into_iter().map(|(data, _)| data.clone())
}

fn connection(db: &Db, supports_refreshes: bool) -> Connection {
    let discovered = faker("discover", &[("config", json!({"count": 1}))]).pop().unwrap();
    let stream = |(name, mode): (&str, Mode)| {
        let found = discovered["catalog"]["streams"].as_array().unwrap().iter().find(|stream| stream["name"] == name);
        SourceStream {
            name: name.to_owned(),
            namespace: None,
            json_schema: found.unwrap()["json_schema"].clone(),
            cursor: "updated_at",
            is_resumable: found.unwrap()["is_resumable"] == true,
            mode,
        }
    };
    let mut config = db.config();
    config["trust_end_of_input"] = (!supports_refreshes).into();
    Connection {
        streams: MODES.map(stream).into(),
        namespace: Namespace::DestinationDefined,
        prefix: "raw_",
        config,
        supports_refreshes,
        resumes_full_refreshes: false,
    }
}

fn read(users: u32, catalog: &Value, state: &[Value]) -> Vec<Value> {
    let config = json!({"count": users, "seed": 1, "parallelism": 1, "records_per_slice": 10});
    faker("read", &[("config", config), ("catalog", catalog.clone()), ("state", state.into())])
}

/// Runs a command with each file as the option of its name, and returns the messages.
fn faker(command: &str, files: &[(&str, Value)]) -> Vec<Value> {
    let directory = tempfile::tempdir().unwrap();
    let mut faker = tool("TEST_FAKER_BIN");
    faker.arg(command).current_dir(&directory);
    for (option, content) in files {
        std::fs::write(directory.path().join(option), content.to_string()).unwrap();
        faker.args([&format!("--{option}"), *option]);
    }
    let output = faker.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    output.stdout.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect()
}
