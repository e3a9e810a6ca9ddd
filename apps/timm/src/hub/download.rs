//! The Hub's HTTP interface.

use std::fmt::Display;
use std::io::{Read, Write};
use std::sync::Arc;
use std::time::Duration;

use ring::digest;
use sinew_registry::{Error, Result};
use ureq::http::{Method, Request, Response};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};

use super::cache::is_plain;
use super::url::Url;

/// How long the server may stay silent.
const PATIENCE: Option<Duration> = Some(Duration::from_secs(60));
const MAX_REDIRECTS: u32 = 5;

pub(super) struct Client<'a> {
    agent: Agent,
    endpoint: &'a str,
    token: Option<&'a str>,
}

/// A file on the server.
pub(super) struct Remote {
    url: String,
    pub(super) commit: String,
    /// Names the content. For a large file it is the SHA-256.
    pub(super) etag: String,
    pub(super) size: Option<u64>,
}

fn failure(url: &str, why: impl Display) -> Error {
    let url = Url::parse(url).map_or("from HF_ENDPOINT".to_owned(), |url| url.to_string());
    Error::invalid(format!("cannot download {url}: {why}"))
}

impl<'a> Client<'a> {
    pub(super) fn new(endpoint: &'a str, token: Option<&'a str>) -> Self {
        #[allow(
            deprecated,
            reason = "it lacks post-quantum key exchange, but the other provider takes minutes to build"
        )]
        let provider = rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(Arc::new(provider));
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .user_agent(concat!("sinew/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            // ureq would keep the token on a redirect to another port.
            .max_redirects(0)
            .timeout_connect(PATIENCE)
            .timeout_per_read(PATIENCE);
        // A proxy could not reach a mirror on this machine.
        let is_local = Url::parse(endpoint).is_some_and(|url| url.is_localhost());
        let config = if is_local { config.proxy(None) } else { config };
        Self { agent: config.build().into(), endpoint, token }
    }

    /// Follows the redirects from `url`, which is on the hub. Once one has left it, the token stays behind.
    fn get(&self, url: &str) -> Result<Response<Body>> {
        let start = Url::parse(url).ok_or_else(|| failure(url, "it is not a web address"))?;
        let (mut at, mut is_on_hub) = (start.clone(), true);
        for _ in 0..=MAX_REDIRECTS {
            let response = self.send(url, Method::GET, &at, is_on_hub)?;
            if !response.status().is_redirection() {
                return Ok(response);
            }
            let next = response.headers().get("location").and_then(|location| at.join(location.to_str().ok()?));
            at = next.ok_or_else(|| failure(url, "a redirect leads to no web address"))?;
            is_on_hub &= at.has_origin_of(&start);
        }
        Err(failure(url, "there are too many redirects"))
    }

    /// One request, to `at`, on the way to `url`.
    fn send(&self, url: &str, method: Method, at: &Url, is_on_hub: bool) -> Result<Response<Body>> {
        let mut request = Request::builder().method(method).uri(at.uri());
        let has_proxy = self.agent.config().proxy().is_some_and(|proxy| !proxy.is_no_proxy(at.uri()));
        // Without TLS a proxy could read the token.
        if let Some(token) = self.token.filter(|_| is_on_hub && (at.is_https() || !has_proxy)) {
            if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
                return Err(failure(url, "HF_TOKEN must be one word of ASCII"));
            }
            request = request.header("authorization", format!("Bearer {token}"));
        }
        let request = request.body(()).map_err(|error| failure(url, error))?;
        let response = self.agent.run(request).map_err(|error| failure(url, error))?;
        let hint = match response.status().as_u16() {
            ..=399 => return Ok(response),
            401 | 403 => "; check the name, or set HF_TOKEN if the model is private",
            404 => "; check the name, and that it is a timm model with safetensors weights",
            _ => "",
        };
        Err(failure(url, format_args!("the server says {}{hint}", response.status())))
    }

    /// Asks what is at `path`. The answer is in the headers of the Hub itself, not of the server that it redirects to.
    pub(super) fn describe(&self, path: &str) -> Result<Remote> {
        let mut url = format!("{}{path}", self.endpoint);
        for _ in 0..MAX_REDIRECTS {
            let at = Url::parse(&url).ok_or_else(|| failure(&url, "it is not a web address"))?;
            let response = self.send(&url, Method::HEAD, &at, true)?;
            let header = |name: &str| response.headers().get(name)?.to_str().ok();
            let moved = header("location").filter(|_| response.status().is_redirection());
            let own = |name: &str| header(name).filter(|_| moved.is_none());
            let etag =
                header("x-linked-etag").or(own("etag")).map(|etag| etag.trim_start_matches("W/").trim_matches('"'));
            match (header("x-repo-commit").zip(etag), moved) {
                (Some((commit, etag)), _) if is_plain(commit) && is_plain(etag) => {
                    let size = header("x-linked-size").or(own("content-length")).and_then(|size| size.parse().ok());
                    return Ok(Remote { url, commit: commit.to_owned(), etag: etag.to_owned(), size });
                }
                // A renamed model redirects within the Hub.
                (None, Some(path)) if path.starts_with('/') => url = format!("{}{path}", self.endpoint),
                _ => {
                    return Err(failure(
                        &url,
                        "the answer is not that of a Hugging Face hub; check HF_ENDPOINT and any proxy",
                    ));
                }
            }
        }
        Err(failure(&url, "there are too many redirects"))
    }

    /// Writes the file to `to`. It is an error if that isn't all of it, or is more than `limit` bytes.
    pub(super) fn download(&self, remote: &Remote, limit: u64, to: &mut dyn Write) -> Result<()> {
        let url = &remote.url;
        let too_large = || failure(url, format_args!("it is past the limit of {} MiB", limit >> 20));
        if remote.size.is_some_and(|size| size > limit) {
            return Err(too_large());
        }
        let mut body = self.get(url)?.into_body().into_reader();
        let (mut hash, mut chunk, mut received) = (digest::Context::new(&digest::SHA256), vec![0; 1 << 16], 0);
        loop {
            let len =
                body.read(&mut chunk).map_err(|error| failure(url, format_args!("after {received} bytes: {error}")))?;
            received += len as u64;
            match len {
                0 => break,
                _ if received > limit => return Err(too_large()),
                _ => hash.update(&chunk[..len]),
            }
            to.write_all(&chunk[..len]).map_err(|error| failure(url, format_args!("writing to the cache: {error}")))?;
        }
        if let Some(size) = remote.size.filter(|&size| size != received) {
            return Err(failure(url, format_args!("expected {size} bytes, got {received}")));
        }
        let hash: String = hash.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
        if remote.etag.len() == hash.len() && remote.etag != hash {
            return Err(failure(url, "the content does not match its SHA-256"));
        }
        Ok(())
    }
}
