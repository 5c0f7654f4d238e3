//! A scope: one kind of mail, such as a newsletter, with complaints and opt-outs of its own.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;
use serde_with::DeserializeFromStr;

/// Names a message's scope where its envelope sender no longer shows it, having been replaced by a signed one.
pub const SCOPE_HEADER: &str = "X-Bouncebox-Scope";

/// A scope's name, in lower case.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, DeserializeFromStr)]
pub struct Scope(String);

impl Scope {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Scope {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        let is_name = is_plain && (1..=64).contains(&name.len());
        is_name.then(|| Self(name.to_ascii_lowercase())).ok_or("a scope's name is 1 to 64 letters, digits, - _ or .")
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
