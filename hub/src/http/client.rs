//! Sending requests and following their redirects. This file alone decides who gets the token.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use sinew_ops_core::{Error, Result};
use ureq::http::{HeaderValue, Method, Request, Response, header};
use ureq::{Agent, Body, ProxyProtocol};

use super::answer::{Answer, Credentials, commit_in};
use super::proxy::proxy_for;
use super::retry::Failure;
use super::tls;
use super::url::Url;

const MAX_REDIRECTS: u32 = 10;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

/// How to reach a hub. It has no `Debug`, since it holds secrets.
#[derive(Clone)]
pub(crate) struct Server {
    pub(crate) endpoint: String,
    pub(crate) token: Option<String>,
    /// How long the server may stay silent when it is asked about a file, and when it sends one.
    pub(crate) head_timeout: Duration,
    pub(crate) get_timeout: Duration,
}

impl Server {
    pub(crate) fn new(endpoint: &str) -> Self {
        let endpoint = endpoint.trim_end_matches('/').to_owned();
        Self { endpoint, token: None, head_timeout: DEFAULT_TIMEOUT, get_timeout: DEFAULT_TIMEOUT }
    }

    /// The error doesn't show the endpoint, which may hold a password.
    pub(crate) fn url(&self, path: &str) -> Result<Url> {
        let url = Url::parse(&self.endpoint).and_then(|_| Url::parse(&format!("{}{path}", self.endpoint)));
        url.ok_or_else(|| Error::invalid("HF_ENDPOINT must be a web address, such as https://huggingface.co"))
    }
}

pub(crate) struct Client {
    agent: Agent,
    server: Server,
    has_tls: bool,
    has_connected: AtomicBool,
}

impl Client {
    pub(crate) fn new(server: Server) -> Self {
        let tls = tls::config();
        let has_tls = tls.is_some();
        let config = Agent::config_builder()
            .tls_config(tls.unwrap_or_default())
            .user_agent(concat!("sinew/", env!("CARGO_PKG_VERSION")))
            // Sizes and ranges count the file's own bytes.
            .accept_encoding("identity")
            .http_status_as_error(false)
            // ureq would keep the token on a redirect to another port.
            .max_redirects(0)
            .timeout_connect(Some(DEFAULT_TIMEOUT));
        Self { agent: config.build().into(), server, has_tls, has_connected: AtomicBool::new(false) }
    }

    pub(crate) fn head(&self, path: &str) -> Result<Answer, Failure> {
        self.follow(Method::HEAD, path, 0)
    }

    pub(crate) fn get(&self, path: &str, offset: u64) -> Result<Answer, Failure> {
        self.follow(Method::GET, path, offset)
    }

    fn follow(&self, method: Method, path: &str, offset: u64) -> Result<Answer, Failure> {
        let start = self.server.url(path)?;
        let mut url = start.clone();
        let mut has_left_hub = false;
        let mut commit = None;
        for _ in 0..=MAX_REDIRECTS {
            let proxy = proxy_for(&url)?;
            let has_tls_proxy = proxy.as_ref().is_some_and(|proxy| proxy.protocol() == ProxyProtocol::Https);
            if !self.has_tls && (url.is_https() || has_tls_proxy) {
                return Err(Failure::fatal(tls::UNSUPPORTED));
            }
            let credentials = match self.server.token {
                // Not even a redirect back gets the token, since another server has then chosen the address.
                _ if has_left_hub => Credentials::LeftBehind,
                None => Credentials::None,
                Some(_) if proxy.is_some() && !url.is_https() => Credentials::HiddenFromProxy,
                Some(_) => Credentials::Sent,
            };
            let response = self.send(self.request(&method, &url, offset, credentials)?, proxy)?;
            commit = commit.or_else(|| commit_in(&response));
            // The hub describes a large file in its redirect. The store that it points to knows nothing of commits.
            let is_description = method == Method::HEAD && response.headers().contains_key("x-linked-etag");
            if !response.status().is_redirection() || is_description {
                return Answer::new(response, commit, credentials);
            }
            let next = response.headers().get(header::LOCATION).and_then(|location| url.join(location.to_str().ok()?));
            url = next.ok_or_else(|| Failure::fatal("a redirect leads to no web address"))?;
            has_left_hub |= !url.has_origin_of(&start);
        }
        Err(Failure::fatal("there are too many redirects"))
    }

    fn request(&self, method: &Method, url: &Url, offset: u64, credentials: Credentials) -> Result<Request<()>> {
        let mut request = Request::builder().method(method).uri(url.uri());
        if offset > 0 {
            request = request.header(header::RANGE, format!("bytes={offset}-"));
        }
        if let (Credentials::Sent, Some(token)) = (credentials, &self.server.token) {
            request = request.header(header::AUTHORIZATION, bearer(token)?);
        }
        request.body(()).map_err(Error::invalid)
    }

    fn send(&self, request: Request<()>, proxy: Option<ureq::Proxy>) -> Result<Response<Body>, Failure> {
        let timeout = if request.method() == Method::HEAD { self.server.head_timeout } else { self.server.get_timeout };
        let request = self.agent.configure_request(request).proxy(proxy).timeout_per_read(Some(timeout)).build();
        let response = self.agent.run(request).map_err(|error| self.failure(error))?;
        self.has_connected.store(true, Ordering::Relaxed);
        Ok(response)
    }

    fn failure(&self, error: ureq::Error) -> Failure {
        use io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, InvalidData, TimedOut, UnexpectedEof};
        use ureq::Error::{BadUri, ConnectProxyFailed, ConnectionFailed, HostNotFound, Io, Timeout};

        // Without a network the error should come at once. A network that worked a moment ago may come back.
        let has_connected = self.has_connected.load(Ordering::Relaxed);
        let is_transient = match &error {
            Timeout(_) => true,
            Io(error) => match error.kind() {
                BrokenPipe | ConnectionAborted | ConnectionReset | TimedOut | UnexpectedEof => true,
                // This is how a bad certificate arrives.
                InvalidData => false,
                _ => has_connected,
            },
            ConnectionFailed | ConnectProxyFailed(_) | HostNotFound => has_connected,
            // Its text has the whole address.
            BadUri(_) => return Failure::fatal("the address is malformed"),
            _ => false,
        };
        if is_transient { Failure::transient(error) } else { Failure::fatal(error) }
    }
}

fn bearer(token: &str) -> Result<HeaderValue> {
    let is_word = token.bytes().all(|byte| byte.is_ascii_graphic());
    let value = HeaderValue::from_str(&format!("Bearer {token}")).ok().filter(|_| is_word);
    let mut value = value.ok_or_else(|| Error::invalid("HF_TOKEN, or the token file, must be one word of ASCII"))?;
    value.set_sensitive(true);
    Ok(value)
}
