//! The address of a host, in one spelling.

use std::{
    fmt,
    net::{IpAddr, SocketAddr},
};

use serde::Deserialize;
use serde_json::Value;

const SSH_PORT: u16 = 22;

/// An address and port. Two spellings of the same one are equal.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostAddress(Box<str>);

impl HostAddress {
    /// Reads `address` and `port` from the JSON of an infrastructure object's spec.
    pub fn in_spec(json: &str) -> Option<Self> {
        #[derive(Deserialize)]
        struct Spec {
            address: String,
            #[serde(default)]
            port: Value,
        }
        let Spec { address, port } = serde_json::from_str(json).ok()?;
        let port = port.as_u64().or_else(|| port.as_str()?.trim().parse().ok());
        let port = port.and_then(|port| u16::try_from(port).ok()).filter(|port| *port != 0).unwrap_or(SSH_PORT);
        let name = address.trim().trim_matches(['[', ']']).trim_end_matches('.').to_ascii_lowercase();
        let text = match name.parse::<IpAddr>() {
            Ok(ip) => SocketAddr::new(ip.to_canonical(), port).to_string(),
            Err(_) if name.is_empty() => return None,
            Err(_) => format!("{name}:{port}"),
        };
        Some(Self(text.into()))
    }
}

impl fmt::Display for HostAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
