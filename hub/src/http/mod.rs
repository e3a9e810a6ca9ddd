//! The hub's HTTP interface. Nothing here knows of the cache.

mod answer;
mod client;
mod listing;
mod proxy;
mod retry;
mod tls;
mod url;

pub(crate) use self::answer::{Answer, Entry, Metadata};
pub(crate) use self::client::{Client, Server};
pub(crate) use self::listing::Listing;
pub(crate) use self::retry::{Backoff, Failure, Retry};
