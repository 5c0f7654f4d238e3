//! Mail on its way out: whether it may go, its signed return path, counting it, and the copies that retries are sent from.

pub mod copies;
mod firing;
mod lookup;
mod recorder;

use std::net::IpAddr;

pub use self::firing::{fire, firing_of};
pub use self::lookup::{Known, look_up, prefetch};
pub use self::recorder::{COMMIT_EVERY, Recorder, SentMessage};
use crate::app::App;
use crate::config::Config;
use crate::model::Address;
use crate::trust;

/// Whether a client's mail is ours to send, and not somebody else's mail to us.
pub fn is_outgoing(config: &Config, client: Option<IpAddr>, has_logged_in: bool) -> bool {
    let is_ours = |client: IpAddr| {
        let is_listed = config.milter.networks.iter().any(|network| network.contains(&client));
        client.is_loopback() || config.trust.is_inside(client) || is_listed
    };
    has_logged_in || client.map(|client| client.to_canonical()).is_some_and(is_ours)
}

/// The signed return path that takes the place of `sender`, if that is a plain address whose bounces come to us.
pub fn signed_sender(app: &App, sender: &Address, recipient: &Address) -> Option<String> {
    let domain = app.config.domains.iter().find(|domain| domain.as_str() == sender.domain())?;
    let keys = app.signing_keys();
    let key = keys.last().filter(|_| trust::is_plain_sender(sender))?;
    Some(key.sign(recipient, domain, app.now(), app.config.trust.return_path_lifetime))
}

/// What mail is counted under where only its envelope sender is known. One with a tag differs for each recipient.
pub fn sender_name(sender: &Address) -> String {
    if trust::is_plain_sender(sender) { sender.to_string() } else { sender.whole_domain().to_string() }
}
