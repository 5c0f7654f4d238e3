//! `[[scope]]`: the kinds of mail that have complaints and opt-outs of their own.

use serde::Deserialize;

use super::AddressOrDomain;
use crate::model::{Address, Scope};

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(try_from = "Vec<ScopeSettings>")]
pub struct Scopes(Vec<ScopeSettings>);

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ScopeSettings {
    name: Scope,
    #[serde(default)]
    senders: Vec<AddressOrDomain>,
    keep_copies: Option<bool>,
}

impl TryFrom<Vec<ScopeSettings>> for Scopes {
    type Error = String;

    fn try_from(scopes: Vec<ScopeSettings>) -> Result<Self, String> {
        for (index, ScopeSettings { name, senders, .. }) in scopes.iter().enumerate() {
            for earlier in &scopes[..index] {
                if earlier.name == *name {
                    return Err(format!("two scopes are named {name}"));
                } else if senders.iter().any(|sender| earlier.senders.contains(sender)) {
                    return Err(format!("the scopes {} and {name} have a sender in common", earlier.name));
                }
            }
        }
        Ok(Self(scopes))
    }
}

impl Scopes {
    fn get(&self, name: &Scope) -> Option<&ScopeSettings> {
        self.0.iter().find(|scope| scope.name == *name)
    }

    /// A mistyped name must not pass for a scope in which nobody has complained.
    pub fn check(&self, name: Option<&Scope>) -> Result<(), String> {
        let Some(name) = name.filter(|name| self.get(name).is_none()) else { return Ok(()) };
        let names: Vec<_> = self.0.iter().map(|scope| scope.name.as_str()).collect();
        let known = if names.is_empty() { "no [[scope]]".into() } else { names.join(", ") };
        Err(format!("there is no scope {name}: the configuration has {known}"))
    }

    /// A scope that lists the address, with or without its `+tag`, comes before one that lists its domain.
    pub fn of_sender(&self, sender: &Address) -> Option<&Scope> {
        let senders = self.0.iter().flat_map(|scope| scope.senders.iter().map(move |listed| (listed, &scope.name)));
        let untagged = sender
            .local_part()
            .split_once('+')
            .and_then(|(name, _)| format!("{name}@{}", sender.domain()).parse().ok());
        let matching =
            senders.filter(|(listed, _)| untagged.iter().chain([sender]).any(|sender| listed.matches(sender)));
        matching.min_by_key(|(listed, _)| matches!(listed, AddressOrDomain::Domain(_))).map(|(_, name)| name)
    }

    /// The scope that a message's header names, or else that of its envelope sender, or else that of its `From`.
    pub fn of_message(&self, named: Option<&Scope>, sender: Option<&Address>, from: Option<&str>) -> Option<Scope> {
        let named = named.and_then(|name| Some(&self.get(name)?.name));
        let by_from = || self.0.first().and_then(|_| self.of_sender(&from?.parse().ok()?));
        named.or_else(|| self.of_sender(sender?)).or_else(by_from).cloned()
    }

    pub fn keeps_copies(&self, name: Option<&Scope>) -> bool {
        name.and_then(|name| self.get(name)?.keep_copies).unwrap_or(true)
    }
}
