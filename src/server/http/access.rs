//! Who may do what: bearer tokens (RFC 6750), one for everything and optionally one for reading.

use std::fs;
use std::net::IpAddr;
use std::path::Path;

use anyhow::{Context, ensure};
use axum::extract::Request;
use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, StatusCode};

use super::problem::Problem;
use crate::app::random_secret;
use crate::config::{self, Token};

const GENERATED: &str = "http-token";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Permission {
    Read,
    Write,
}

/// Comes with every request.
#[derive(Debug, Clone, Copy)]
pub struct Caller {
    /// A Unix socket counts as loopback.
    pub peer: IpAddr,
    pub access: Option<Permission>,
}

pub struct Tokens {
    write: Token,
    read: Option<Token>,
}

impl Tokens {
    pub fn load(settings: &config::Http, data_folder: &Path) -> anyhow::Result<Self> {
        let write = match settings.token {
            Some(token) => token,
            None => {
                let file = data_folder.join(GENERATED);
                generated_token(&file).with_context(|| format!("the HTTP token in {}", file.display()))?
            }
        };
        Self::new(write, settings.read_token)
    }

    pub fn new(write: Token, read: Option<Token>) -> anyhow::Result<Self> {
        ensure!(read != Some(write), "http.read_token must differ from the token that may write");
        Ok(Self { write, read })
    }

    pub fn access(&self, headers: &HeaderMap) -> Option<Permission> {
        let (scheme, token) = headers.get(AUTHORIZATION)?.as_bytes().split_at_checked("Bearer ".len())?;
        let token = scheme.eq_ignore_ascii_case(b"Bearer ").then(|| Token::presented(token.trim_ascii()))?;
        if token == self.write {
            Some(Permission::Write)
        } else {
            (Some(token) == self.read).then_some(Permission::Read)
        }
    }
}

fn generated_token(file: &Path) -> anyhow::Result<Token> {
    if !file.try_exists()? {
        config::write_private(file, &(random_secret()? + "\n"))?;
    }
    tracing::info!(file = %file.display(), "the HTTP token is in a file");
    fs::read_to_string(file)?.trim().to_owned().try_into().map_err(anyhow::Error::msg)
}

pub fn require(needed: Permission, request: &Request) -> Result<(), Problem> {
    match request.extensions().get::<Caller>().and_then(|caller| caller.access) {
        Some(access) if access >= needed => Ok(()),
        Some(_) => Err(Problem::new(StatusCode::FORBIDDEN, "this token may only read")),
        None => Err(Problem::new(
            StatusCode::UNAUTHORIZED,
            format!(
                "the token is missing or wrong: send `Authorization: Bearer TOKEN` with http.token, or else with the \
                 one in the data folder's {GENERATED} file"
            ),
        )),
    }
}
