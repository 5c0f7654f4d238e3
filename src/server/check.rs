//! Finds what would keep the service from starting. It opens no store and creates nothing, so it can run beside one.

use std::io::ErrorKind;
use std::os::unix::net::UnixStream;

use anyhow::{Context, ensure};

use super::listener::Endpoint;
use super::{Endpoints, http, smtp};
use crate::app::{Settings, load_reader};
use crate::trust::dkim;

/// Run by root, it reads files as the data folder's owner, who is the one that will have to.
pub fn check(Settings { config, folder, location, .. }: &Settings, endpoints: &Endpoints) -> anyhow::Result<()> {
    folder.as_owner(|| {
        load_reader(config)?;
        dkim::Verifier::new(config)?;
        http::check(&config.http)?;
        location.check_tls_files()?;
        smtp::check(config, endpoints.smtp.iter().chain(&endpoints.lmtp))
    })?;

    let is_serving = folder.with_socket(|path| UnixStream::connect(path)).is_ok();
    let all = by_option(endpoints);
    for (position, (option, endpoint)) in all.iter().enumerate() {
        let earlier = &all[..position];
        ensure!(!earlier.iter().any(|(_, other)| other.overlaps(endpoint)), "{endpoint} is given to two listeners");
        // A running service holds its own ports.
        let probed = endpoint.probe().or_else(|error| match error.kind() {
            ErrorKind::AddrInUse if is_serving => Ok(()),
            _ => Err(error),
        });
        probed.with_context(|| format!("cannot listen for --{option} on {endpoint}"))?;
    }
    Ok(())
}

fn by_option(Endpoints { smtp, lmtp, http, policy, milter }: &Endpoints) -> Vec<(&str, &Endpoint)> {
    let options = [("smtp", smtp), ("lmtp", lmtp), ("http", http), ("policy", policy), ("milter", milter)].into_iter();
    options.flat_map(|(option, endpoints)| endpoints.iter().map(move |endpoint| (option, endpoint))).collect()
}
