//! When to try again, and when to give up.

use std::fmt::Display;
use std::thread;
use std::time::{Duration, SystemTime};

use sinew_ops_core::{Error, Result};
use ureq::http::HeaderMap;

use crate::Hub;

/// The hub counts requests over five minutes. A server that asks for much longer is down.
const MAX_WAIT: Duration = Duration::from_secs(360);

#[derive(Clone, Copy)]
pub(crate) struct Backoff {
    pub(crate) retries: u32,
    pub(crate) first_wait: Duration,
}

impl Default for Backoff {
    fn default() -> Self {
        Self { retries: 6, first_wait: Duration::from_millis(250) }
    }
}

impl Backoff {
    fn wait(self, earlier_retries: u32, requested: Duration) -> Duration {
        self.first_wait.saturating_mul(2u32.saturating_pow(earlier_retries)).min(MAX_WAIT).max(requested)
    }
}

/// Why a request failed.
pub(crate) enum Failure {
    /// The same request may succeed later, though not before the `wait` that the server asked for.
    Transient {
        why: String,
        wait: Duration,
    },
    Fatal(Error),
}

impl Failure {
    pub(crate) fn transient(why: impl Display) -> Self {
        Self::Transient { why: why.to_string(), wait: Duration::ZERO }
    }

    pub(crate) fn fatal(why: impl Display) -> Self {
        Self::Fatal(Error::invalid(why))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Fatal(error)
    }
}

/// The attempts at one file.
pub(crate) struct Retry<'a> {
    hub: &'a Hub,
    file: &'a str,
    retries: u32,
}

impl<'a> Retry<'a> {
    pub(crate) fn new(hub: &'a Hub, file: &'a str) -> Self {
        Self { hub, file, retries: 0 }
    }

    pub(crate) fn reset(&mut self) {
        self.retries = 0;
    }

    /// Sleeps until the next attempt is due. It fails if there should be none.
    pub(crate) fn wait_after(&mut self, failure: Failure) -> Result<()> {
        let (why, requested) = match failure {
            Failure::Transient { why, wait } => (why, wait),
            Failure::Fatal(error) => return Err(error),
        };
        if requested > MAX_WAIT {
            return Err(Error::invalid(format!("{why}, and asks to wait {} s", requested.as_secs())));
        }
        if self.retries == self.hub.backoff.retries {
            return Err(Error::invalid(format!("{why}; gave up after {} retries", self.retries)));
        }
        let wait = self.hub.backoff.wait(self.retries, requested);
        (self.hub.notify)(&format!("{}: {why}; trying again in {:.1} s", self.file, wait.as_secs_f64()));
        thread::sleep(wait);
        self.retries += 1;
        Ok(())
    }
}

/// How long the server asks to be left alone.
pub(super) fn requested_wait(headers: &HeaderMap) -> Duration {
    let header = |name| headers.get(name)?.to_str().ok();
    let wait = header("retry-after").and_then(retry_after).or_else(|| rate_limit_reset(header("ratelimit")?));
    wait.unwrap_or_default()
}

/// A number of seconds, or a date.
fn retry_after(value: &str) -> Option<Duration> {
    let until_date = || httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).ok();
    value.parse().map(Duration::from_secs).ok().or_else(until_date)
}

/// In `"resolvers";r=0;t=55`, no requests remain for the next 55 seconds.
fn rate_limit_reset(value: &str) -> Option<Duration> {
    let field = |name| value.split(';').find_map(|field| field.trim().strip_prefix(name)?.parse::<u64>().ok());
    field("t=").filter(|_| field("r=") == Some(0)).map(Duration::from_secs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_double_unless_the_server_asks_for_more() {
        let seconds = |retries, requested| Backoff::default().wait(retries, Duration::from_secs(requested));
        let cases = [(0, 0), (1, 0), (5, 0), (0, 30), (5, 1), (1000, 0)];
        assert_eq!(cases.map(|(n, asked)| seconds(n, asked).as_secs_f64()), [0.25, 0.5, 8.0, 30.0, 8.0, 360.0]);
    }
}
