//! A client of the HTTP API.

use std::fs;
use std::net::SocketAddr;

use serde_json::Value;
use ureq::http::{HeaderMap, Request};

use super::conversation::PATIENCE;
use super::site::{Server, Site, fields_of};

pub struct Api {
    pub address: SocketAddr,
    /// The whole value of the header, if one is to be sent.
    pub authorization: Option<String>,
    agent: ureq::Agent,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

/// A new site with its service, and a client that has the generated token.
#[track_caller]
pub fn serving(toml: &str) -> (Site, Server, Api) {
    let site = Site::with_config(toml);
    let server = site.serve("--http 127.0.0.1:0 --domain bounces.example.com");
    let api = Api::of(&site, &server);
    (site, server, api)
}

impl Api {
    pub fn of(site: &Site, server: &Server) -> Self {
        let token = fs::read_to_string(site.path("data/http-token")).ok();
        Self::new(server.address("http"), token.map(|token| format!("Bearer {}", token.trim())))
    }

    fn new(address: SocketAddr, authorization: Option<String>) -> Self {
        let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
        Self { address, authorization, agent: config.timeout_global(Some(PATIENCE)).build().into() }
    }

    pub fn authorized_by(&self, authorization: Option<&str>) -> Self {
        Self::new(self.address, authorization.map(str::to_owned))
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Reply {
        self.send("GET", path, "application/json", "")
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Reply {
        self.send("POST", path, "application/json", &body.to_string())
    }

    #[track_caller]
    pub fn post_message(&self, query: &str, message: impl ToString) -> Reply {
        self.send("POST", &format!("/v1/messages{query}"), "message/rfc822", &message.to_string())
    }

    #[track_caller]
    pub fn send(&self, method: &str, path: &str, media_type: &str, body: &str) -> Reply {
        let mut request = Request::builder().method(method).uri(format!("http://{}{path}", self.address));
        if let Some(authorization) = &self.authorization {
            request = request.header("Authorization", authorization);
        }
        let response = self.agent.run(request.header("Content-Type", media_type).body(body).unwrap());
        let (head, mut body) = response.unwrap().into_parts();
        Reply { status: head.status.as_u16(), headers: head.headers, text: body.read_to_string().unwrap() }
    }
}

impl Reply {
    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.status, 200, "{self:?}");
        serde_json::from_str(&self.text).unwrap()
    }

    /// The named fields of each object in the array `list`.
    #[track_caller]
    pub fn rows(&self, list: &str, fields: &str) -> Vec<String> {
        self.json()[list].as_array().unwrap().iter().map(|item| fields_of(item, fields)).collect()
    }

    /// It must be a problem document, with this status and these words in its detail.
    #[track_caller]
    pub fn is_problem(&self, status: u16, words: &str) {
        assert_eq!(self.status, status, "{self:?}");
        assert_eq!(self.headers["content-type"], "application/problem+json");
        let problem: Value = serde_json::from_str(&self.text).unwrap();
        assert!(problem["status"] == status && problem["title"].is_string(), "{problem}");
        assert!(problem["detail"].as_str().unwrap().contains(words), "{problem}");
    }
}
