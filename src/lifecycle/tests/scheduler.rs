//! Plays two runs in every order of their operations. Two orders that have led to the same database, and given each
//! run the same answers, go on alike; so only the first of them is followed further.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::mpsc::{Receiver, Sender, channel};

use super::*;

/// A run on its own thread, held before an operation.
struct Held {
    /// The answers that it has had. `None` once it has ended.
    next: Option<String>,
    requests: Receiver<String>,
    permits: Sender<()>,
}

impl Held {
    fn step(&mut self) {
        self.permits.send(()).unwrap();
        self.next = self.requests.recv().ok();
    }
}

/// `at_end` is called the moment that a run ends, and `check` when both have. Returns the number of orders.
pub fn each_interleaving(
    start: &Database,
    runs: [&Run; 2],
    at_end: impl Fn(&Mutex<Database>, &Run, &Ended) + Sync,
    mut check: impl FnMut(&Mutex<Database>, [Ended; 2]),
) -> usize {
    // Wherever both runs could go on: which one did.
    let mut choices: Vec<usize> = Vec::new();
    let mut visited = HashSet::new();
    for orders in 1.. {
        let database = Mutex::new(start.clone());
        let ended = std::thread::scope(|scope| {
            let [(first, one), (second, other)] = runs.map(|run| {
                let ((request, requests), (permits, permit)) = (channel(), channel());
                let (database, at_end) = (&database, &at_end);
                let thread = scope.spawn(move || {
                    let mut wait = move |answers: &str| {
                        request.send(answers.to_owned()).unwrap();
                        permit.recv().map(|()| None).unwrap()
                    };
                    let ended = run.play(database, &mut wait);
                    at_end(database, run, &ended);
                    ended
                });
                (Held { next: requests.recv().ok(), requests, permits }, thread)
            });
            follow(&mut choices, &mut visited, &database, [first, second]);
            [one, other].map(|thread| thread.join().unwrap())
        });
        check(&database, ended);
        while choices.pop_if(|choice| *choice == 1).is_some() {}
        match choices.last_mut() {
            Some(choice) => *choice = 1,
            None => return orders,
        }
    }
    unreachable!()
}

/// Follows `choices` as far as they go, and from there prefers the first run.
fn follow(choices: &mut Vec<usize>, visited: &mut HashSet<u64>, database: &Mutex<Database>, mut runs: [Held; 2]) {
    let mut made = 0;
    while runs.iter().all(|run| run.next.is_some()) {
        if made == choices.len() {
            let (database, mut state) = (database.lock().unwrap(), DefaultHasher::new());
            let rows: Vec<_> = database.tables.values().map(|table| (table.columns.len(), &table.rows)).collect();
            (database.outline(), rows, &runs[0].next, &runs[1].next).hash(&mut state);
            if !visited.insert(state.finish()) {
                break;
            }
            choices.push(0);
        }
        runs[choices[made]].step();
        made += 1;
    }
    for mut run in runs {
        while run.next.is_some() {
            run.step();
        }
    }
}
