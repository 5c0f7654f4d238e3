//! The one answer to "may this mail go?": an address's own suppressions, and those of its whole domain.

use crate::model::{Address, History, Scope, Source, Suppression, Time};
use crate::store::{HISTORIES, Read, Result, Transaction};

/// What is known of an address, and of its domain.
#[derive(Default)]
pub struct Known {
    pub own: History,
    domain: History,
}

impl Known {
    pub fn of(store: &impl Read, address: &Address) -> Result<Self> {
        Ok(look_up(store, std::slice::from_ref(address))?.pop().unwrap_or_default())
    }

    /// What stops mail of `scope`, and whether that is for the whole domain. One for all mail comes first.
    pub fn suppression(&self, scope: Option<&Scope>, now: Time) -> Option<(&Suppression, bool)> {
        // Anyone can sign up as *@example.org and have that bounce, so only an operator's entry stands for a domain.
        let of_domain = self.domain.suppressions_for(scope, now).filter(|one| one.source == Source::Manual);
        let all = self.own.suppressions_for(scope, now).map(|one| (one, false)).chain(of_domain.map(|one| (one, true)));
        all.min_by_key(|(suppression, _)| suppression.scope.is_some())
    }
}

/// In one read. Addresses that are sorted by domain need each domain only once.
pub fn look_up(store: &impl Read, addresses: &[Address]) -> Result<Vec<Known>> {
    let by_domain = || addresses.chunk_by(|one, next| one.domain() == next.domain());
    let domains: Vec<_> = by_domain().map(|run| run[0].whole_domain()).collect();
    let mut own = store.get_many(HISTORIES, addresses.iter().chain(&domains))?;
    let of_domains = own.split_off(addresses.len());
    let of_each = by_domain().zip(of_domains).flat_map(|(run, domain)| std::iter::repeat_n(domain, run.len()));
    let known = |(own, domain): (Option<_>, Option<_>)| Known {
        own: own.unwrap_or_default(),
        domain: domain.unwrap_or_default(),
    };
    Ok(own.into_iter().zip(of_each).map(known).collect())
}

/// Reads ahead what [`look_up`] will need.
pub fn prefetch<'a>(transaction: &mut Transaction, addresses: impl IntoIterator<Item = &'a Address>) -> Result<()> {
    let keys: Vec<_> = addresses.into_iter().flat_map(|address| [address.clone(), address.whole_domain()]).collect();
    transaction.prefetch(HISTORIES, &keys)
}
