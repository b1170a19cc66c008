//! The one backoff loop.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use tracing::warn;

use super::error::{Class, DbResult};
use crate::config::Settings;

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

thread_local! {
    static RETRIES: RefCell<Arc<AtomicU64>> = RefCell::default();
}

/// From now on, this thread adds each of its retries to `retries`.
pub fn count_in(retries: Arc<AtomicU64>) {
    RETRIES.set(retries);
}

/// How long transient faults are retried, from the first of them.
#[derive(Clone, Copy)]
pub struct RetryPolicy(Duration);

impl RetryPolicy {
    pub fn of(settings: &Settings) -> Self {
        Self(Duration::from_secs_f64(settings.retry_seconds))
    }

    /// Never returns a transient fault, so that an outer loop does not retry it again.
    pub fn run<T>(self, mut attempt: impl FnMut() -> DbResult<T>) -> DbResult<T> {
        let (mut deadline, mut pause) = (None, FIRST_PAUSE);
        loop {
            let mut fault = match attempt() {
                Err(fault) if fault.class == Class::Transient => fault,
                result => return result,
            };
            let left =
                deadline.get_or_insert_with(|| Instant::now() + self.0).saturating_duration_since(Instant::now());
            if left.is_zero() {
                if !self.0.is_zero() {
                    fault.message += &format!(" (retried for {} s, within retry_seconds)", self.0.as_secs_f64());
                }
                return Err(fault.reclassified(Class::Transient, Class::Exhausted));
            }
            warn!("Retrying for up to {:.0} s more: {fault}", left.as_secs_f64());
            // Jitter keeps writers that failed together from colliding again.
            std::thread::sleep(pause.mul_f64(0.5 + fastrand::f64()).min(left));
            pause = (pause * 2).min(LONGEST_PAUSE);
            RETRIES.with_borrow(|retries| retries.fetch_add(1, Ordering::Relaxed));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::error::DbError;

    fn attempts(timeout: Duration, faults: &[Class]) -> (usize, Option<Class>) {
        let mut made = 0;
        let result = RetryPolicy(timeout).run(|| {
            made += 1;
            faults.get(made - 1).map_or(Ok(()), |&class| Err(DbError::new(class, "fault")))
        });
        (made, result.err().map(|fault| fault.class))
    }

    #[test]
    fn retries_only_transient_faults_and_only_while_there_is_time() {
        let long = Duration::from_secs(3600);
        assert_eq!(attempts(long, &[Class::Transient, Class::Transient]), (3, None));
        assert_eq!(attempts(long, &[Class::Transient, Class::Config]), (2, Some(Class::Config)));
        assert_eq!(attempts(Duration::ZERO, &[Class::Transient]), (1, Some(Class::Exhausted)));
    }
}
