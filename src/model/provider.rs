//! Who runs a recipient's mail server. One provider hosts many domains, and its trouble hits them all.

use std::net::IpAddr;

use super::address::{Address, Domain};
use super::entry::Finding;

/// Domains that surely exist and that no subscriber can own, by the provider that runs them.
const BIG_PROVIDERS: &[(&str, &[&str])] = &[
    ("google.com", &["gmail.com", "googlemail.com"]),
    (
        "outlook.com",
        &["outlook.com", "hotmail.com", "live.com", "msn.com", "hotmail.co.uk", "hotmail.fr", "hotmail.de"],
    ),
    ("yahoodns.net", &["yahoo.com", "ymail.com", "aol.com", "yahoo.co.uk", "yahoo.fr", "yahoo.de"]),
    ("icloud.com", &["icloud.com", "me.com", "mac.com"]),
    ("protonmail.ch", &["proton.me", "protonmail.com"]),
    ("messagingengine.com", &["fastmail.com"]),
    ("zoho.com", &["zoho.com"]),
    ("comcast.net", &["comcast.net"]),
    ("btinternet.com", &["btinternet.com"]),
    ("gmx.net", &["gmx.net", "gmx.de", "gmx.com"]),
    ("web.de", &["web.de"]),
    ("t-online.de", &["t-online.de"]),
    ("orange.fr", &["orange.fr", "wanadoo.fr"]),
    ("free.fr", &["free.fr"]),
    ("libero.it", &["libero.it"]),
    ("seznam.cz", &["seznam.cz"]),
    ("wp.pl", &["wp.pl"]),
    ("mail.ru", &["mail.ru"]),
    ("yandex.ru", &["yandex.ru", "yandex.com"]),
    ("uol.com.br", &["uol.com.br"]),
    ("yahoo.co.jp", &["yahoo.co.jp"]),
    ("naver.com", &["naver.com"]),
    ("qq.com", &["qq.com"]),
    ("netease.com", &["163.com", "126.com"]),
];

/// The big provider that runs the address's domain, if one does. A subdomain may not exist, and has none.
pub fn big_provider_of(address: &Address) -> Option<&'static str> {
    let domain = address.domain();
    BIG_PROVIDERS.iter().find(|(_, domains)| domains.contains(&domain)).map(|(provider, _)| *provider)
}

/// All that is known of the provider before a server has answered: a big one, or else the registered domain.
pub fn provider_by_address(address: &Address) -> &str {
    big_provider_of(address).unwrap_or_else(|| address.registered_domain())
}

/// A big provider, or else the registered domain of the server that refused, or else that of the address.
pub fn provider_of(address: &Address, finding: &Finding) -> Option<Domain> {
    // From outside, only the address is proven. Its owner could name any server.
    let is_told = finding.is_first_hand() && big_provider_of(address).is_none();
    let server = finding.verdict.remote_server.as_deref().filter(|_| is_told);
    server.and_then(operator_of).or_else(|| provider_by_address(address).parse().ok())
}

fn operator_of(server: &str) -> Option<Domain> {
    let name: Domain = server.parse().ok().filter(|_| server.parse::<IpAddr>().is_err())?;
    name.registered()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn servers_count_under_their_registered_domain() {
        assert_eq!(operator_of("MX3.eu.Example.co.uk."), "example.co.uk".parse().ok());
        assert_eq!(operator_of("mx.example.公司.cn"), "example.xn--55qx5d.cn".parse().ok());
        assert_eq!(["192.0.2.1", "[192.0.2.1]", "localhost"].map(operator_of), [None, None, None]);
    }
}
