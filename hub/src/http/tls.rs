//! Choosing the cryptography behind HTTPS.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use ureq::tls::{RootCerts, TlsConfig};

pub(super) const UNSUPPORTED: &str =
    "this processor lacks instructions that HTTPS needs here; build with the feature `ring` of sinew-hub";

/// There is none if this build has no cryptography for this processor.
pub(super) fn config() -> Option<TlsConfig> {
    let config = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
    Some(config.unversioned_rustls_crypto_provider(Arc::new(provider()?)).build())
}

#[cfg(feature = "ring")]
fn provider() -> Option<CryptoProvider> {
    #[allow(deprecated, reason = "it only lacks post-quantum key exchange")]
    Some(rustls::crypto::ring::default_provider())
}

/// Graviola needs no C compiler, but panics on a processor without these instructions.
#[cfg(not(feature = "ring"))]
fn provider() -> Option<CryptoProvider> {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("adx")
        && is_x86_feature_detected!("aes")
        && is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("pclmulqdq")
    {
        return Some(rustls_graviola::default_provider());
    }
    // Here `aes` includes PMULL.
    #[cfg(target_arch = "aarch64")]
    if std::arch::is_aarch64_feature_detected!("aes") && std::arch::is_aarch64_feature_detected!("sha2") {
        return Some(rustls_graviola::default_provider());
    }
    None
}
