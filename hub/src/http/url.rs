//! Web addresses: where a redirect leads, and whether that is still the same server.

use std::fmt;

use fluent_uri::UriRef;
use ureq::http::Uri;

/// An absolute HTTP or HTTPS address. It prints without its user name, password and query, which may be secrets.
#[derive(Clone)]
pub(crate) struct Url(Uri);

impl Url {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let uri: Uri = text.parse().ok()?;
        let is_web = matches!(uri.scheme_str(), Some("http" | "https"));
        // `Uri` takes a port that is no number, or is too large, for an absent one.
        let address = uri.authority()?.as_str().rsplit('@').next()?;
        let has_valid_port = uri.port_u16().is_some() || Some(address) == uri.host();
        (is_web && has_valid_port && !address.is_empty()).then_some(Self(uri))
    }

    /// Where a redirect from here to `location` leads.
    pub(crate) fn join(&self, location: &str) -> Option<Self> {
        Self::parse(location).or_else(|| {
            let base = fluent_uri::Uri::parse(self.0.to_string()).ok()?;
            Self::parse(UriRef::parse(location).ok()?.resolve_against(&base).ok()?.as_str())
        })
    }

    pub(crate) fn uri(&self) -> &Uri {
        &self.0
    }

    pub(crate) fn is_https(&self) -> bool {
        self.0.scheme_str() == Some("https")
    }

    pub(crate) fn is_localhost(&self) -> bool {
        ["localhost", "127.0.0.1", "[::1]"].iter().any(|name| name.eq_ignore_ascii_case(self.host()))
    }

    /// Whether the scheme, the host and the port are all the same.
    pub(crate) fn has_origin_of(&self, other: &Self) -> bool {
        self.is_https() == other.is_https()
            && self.host().eq_ignore_ascii_case(other.host())
            && self.port() == other.port()
    }

    fn host(&self) -> &str {
        self.0.host().unwrap_or_default()
    }

    fn port(&self) -> u16 {
        self.0.port_u16().unwrap_or(if self.is_https() { 443 } else { 80 })
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let port = self.0.port_u16().map(|port| format!(":{port}")).unwrap_or_default();
        write!(f, "{}://{}{port}{}", self.0.scheme_str().unwrap_or_default(), self.host(), self.0.path())
    }
}

#[cfg(test)]
mod tests {
    use super::Url;

    #[test]
    fn an_origin_is_a_scheme_a_host_and_a_port() {
        let hub = Url::parse("https://hub.example/mirror/a/b").unwrap();
        let cases = [
            ("/c", true),
            ("../c?d=e", true),
            ("https://HUB.example:443/c", true),
            ("//hub.example/c", true),
            ("http://hub.example/c", false),
            ("http://hub.example:443/c", false),
            ("https://hub.example:8443/c", false),
            ("https://cdn.hub.example/c", false),
            ("https://hub.example@other.example/c", false),
            ("//other.example/c", false),
        ];
        for (location, is_same) in cases {
            assert_eq!(hub.join(location).expect(location).has_origin_of(&hub), is_same, "{location}");
        }
        for location in ["ftp://hub.example/c", "file:///c", "https://hub.example:99999/c", "https:///c"] {
            assert!(hub.join(location).is_none(), "{location}");
        }
    }

    #[test]
    fn secrets_are_not_printed() {
        let url = Url::parse("https://me:sesame@hub.example:8443/a?signature=sesame").unwrap();
        assert_eq!(url.to_string(), "https://hub.example:8443/a");
    }
}
