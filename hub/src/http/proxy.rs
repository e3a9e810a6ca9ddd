//! Which proxy a request goes through.

use sinew_ops_core::{Error, Result};
use ureq::{Proxy, ProxyProtocol};

use super::url::Url;
use crate::environment;

const VARIABLES: [&str; 6] = ["ALL_PROXY", "all_proxy", "HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"];

/// The first HTTP proxy in the environment. Left to itself, ureq would silently go around one that it cannot use.
pub(super) fn proxy_for(url: &Url) -> Result<Option<Proxy>> {
    let Some(first) = VARIABLES.into_iter().find(|name| environment::text(name).is_some()) else { return Ok(None) };
    // A proxy could not reach a mirror on this machine.
    if url.is_localhost() || Proxy::try_from_env().is_some_and(|proxy| proxy.is_no_proxy(url.uri())) {
        return Ok(None);
    }
    let mut proxies = VARIABLES.into_iter().filter_map(|name| Proxy::new(&environment::text(name)?).ok());
    match proxies.find(|proxy| matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https)) {
        Some(proxy) => Ok(Some(proxy)),
        None => Err(Error::invalid(format!("{first} is not an HTTP proxy; set HTTPS_PROXY to one"))),
    }
}
