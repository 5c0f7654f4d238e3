//! The pieces that requests and answers share, and the schemas of the values that JSON carries as text.

use serde::de::{Error, IntoDeserializer};
use serde::{Deserialize, Deserializer, Serialize};
use strum::VariantNames;
use utoipa::openapi::{KnownFormat, ObjectBuilder, RefOr, Schema, SchemaFormat, Type};
use utoipa::{PartialSchema, ToSchema};

use crate::admin::{PAGE, Paging};
use crate::model::{Address, Domain, EventType, Operator, Scope, Time};
use crate::store::Cursor;

const DEFAULT_LIMIT: usize = 100;

#[derive(Serialize, ToSchema)]
pub struct Items<T> {
    pub items: Vec<T>,
}

/// How many items a page may have.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "usize")]
pub struct PageSize(pub usize);

impl PageSize {
    pub fn after(self, cursor: Option<Cursor>) -> Paging {
        Paging { after: cursor, limit: Some(self.0) }
    }
}

impl Default for PageSize {
    fn default() -> Self {
        Self(DEFAULT_LIMIT)
    }
}

impl TryFrom<usize> for PageSize {
    type Error = String;

    fn try_from(limit: usize) -> Result<Self, String> {
        if (1..=PAGE).contains(&limit) { Ok(Self(limit)) } else { Err(format!("it must be from 1 to {PAGE}")) }
    }
}

/// The body of a request that needs no more than who makes it.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ByOperator {
    pub by: Option<String>,
    pub note: Option<String>,
}

pub fn operator(by: Option<String>, note: Option<String>) -> Operator {
    Operator { by: by.unwrap_or_else(|| "api".into()), note }
}

/// As many as one commit takes.
pub fn batch<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    let items = Vec::deserialize(deserializer)?;
    if items.len() > PAGE { Err(Error::custom(format!("a batch holds at most {PAGE}"))) } else { Ok(items) }
}

pub fn comma_separated<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    String::deserialize(deserializer)?
        .split_terminator(',')
        .map(|name| T::deserialize(name.into_deserializer()))
        .collect()
}

macro_rules! schemas {
    ($($name:ty: $schema:expr,)*) => {$(
        impl PartialSchema for $name {
            fn schema() -> RefOr<Schema> {
                $schema.into()
            }
        }

        impl ToSchema for $name {}
    )*};
}

schemas! {
    Address: text("A mail address. Letter case does not matter.").pattern(Some("@")).examples(["ann@example.org"]),
    Domain: text("A domain name.").min_length(Some(1)).examples(["example.org"]),
    Scope: text("The name of a `[[scope]]`.").pattern(Some("^[A-Za-z0-9._-]{1,64}$")).examples(["news"]),
    Time: text("In UTC.").format(Some(SchemaFormat::KnownFormat(KnownFormat::DateTime))),
    Cursor: text("The `next` of the page before.").pattern(Some("^([0-9a-fA-F]{2})*$")),
    EventType: text("What happened.").enum_values(Some(EventType::VARIANTS.iter().copied())),
    PageSize: ObjectBuilder::new()
        .schema_type(Type::Integer)
        .minimum(Some(1))
        .maximum(Some(PAGE))
        .default(Some(DEFAULT_LIMIT.into())),
}

fn text(description: &str) -> ObjectBuilder {
    ObjectBuilder::new().schema_type(Type::String).description(Some(description))
}
