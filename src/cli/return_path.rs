//! `return-path`: signed envelope senders, and their keys.

use super::Context;
use super::options::OperatorArgs;
use super::output::{Tabular, cell};
use crate::admin::{Keys, Rotate, Sign};
use crate::model::{Address, Domain};
use crate::server::control::Access;
use crate::trust::SigningKey;

/// Print the signed envelope sender for mail to an address
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("task").args(["addresses", "keys", "rotate"]).required(true), after_help = "\
Examples:
  sendmail -f \"$(bouncebox return-path ann@example.org)\" ann@example.org < invoice.eml
  bouncebox return-path --keys")]
pub struct Args {
    #[arg(value_name = "ADDRESS")]
    addresses: Vec<Address>,

    /// The domain of the return path [default: the first of `domains`]
    #[arg(long, value_name = "NAME")]
    domain: Option<Domain>,

    /// Print the secret keys, for an application that signs by itself
    #[arg(long)]
    keys: bool,

    /// Sign with a new key; the old ones verify until what they signed has expired
    #[arg(long)]
    rotate: bool,

    /// With --rotate: stop believing the old keys at once, as after a leak
    #[arg(long, conflicts_with_all = ["addresses", "keys"])]
    revoke: bool,

    #[command(flatten)]
    operator: OperatorArgs,
}

pub fn run(args: Args, context: &mut Context) -> anyhow::Result<()> {
    let Args { addresses, domain, keys, rotate, revoke, operator } = args;
    // A new store would have a new key, and the service would hold every report on what that signs.
    let mut client = context.client(Access::Existing);
    if keys || rotate {
        let keys = if rotate { client.call(Rotate { revoke, operator: operator.into() }) } else { client.call(Keys) }?;
        return Ok(context.output.rows(&keys)?);
    }
    let signed = client.call(Sign { addresses, domain })?;
    if context.output.is_json() {
        Ok(context.output.objects(&signed)?)
    } else {
        Ok(context.output.aligned(signed.into_iter().map(|signed| vec![signed.return_path]))?)
    }
}

impl Tabular for SigningKey {
    const COLUMNS: &[&str] = &["SECRET", "CREATED", "VERIFIES UNTIL"];

    fn cells(&self) -> Vec<String> {
        vec![self.secret.clone(), self.created_at.to_string(), cell(self.valid_until)]
    }
}
