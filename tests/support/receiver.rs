//! An application's webhook endpoint, which records what it is sent and answers as the test decides.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{ConnectInfo, Request};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::net::TcpSocket;
use tokio::runtime::Runtime;

use super::site::{fields_of, wait_until};

#[derive(Debug, Clone)]
pub struct Post {
    pub peer: SocketAddr,
    pub target: String,
    pub headers: HeaderMap,
    pub text: String,
    pub body: Value,
    pub was_accepted: bool,
}

impl Post {
    pub fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }
}

type Answer = Box<dyn FnMut(&Post) -> Response + Send>;

pub struct Receiver {
    pub url: String,
    posts: Arc<Mutex<Vec<Post>>>,
    answer: Arc<Mutex<Answer>>,
    socket: Option<TcpSocket>,
    runtime: Runtime,
}

impl Receiver {
    /// It accepts everything until it is told otherwise.
    pub fn new() -> Self {
        let mut receiver = Self::down();
        receiver.come_up();
        receiver
    }

    /// It has its port, and refuses connections.
    pub fn down() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        Self {
            url: format!("http://{}", socket.local_addr().unwrap()),
            posts: Arc::default(),
            answer: Arc::new(Mutex::new(Box::new(|_| status(204)))),
            socket: Some(socket),
            runtime: tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap(),
        }
    }

    pub fn come_up(&mut self) {
        let (posts, answer) = (self.posts.clone(), self.answer.clone());
        let take = async move |ConnectInfo(peer), request: Request| {
            let (head, body) = request.into_parts();
            let text = String::from_utf8(axum::body::to_bytes(body, usize::MAX).await.unwrap().into()).unwrap();
            let (target, body) = (head.uri.to_string(), serde_json::from_str(&text).unwrap_or_default());
            let post = Post { peer, target, headers: head.headers, text, body, was_accepted: false };
            let response = answer.lock()(&post);
            posts.lock().push(Post { was_accepted: response.status().is_success(), ..post });
            response
        };
        let _inside = self.runtime.enter();
        let listener = self.socket.take().unwrap().listen(16).unwrap();
        let app = axum::Router::new().fallback(take).into_make_service_with_connect_info::<SocketAddr>();
        self.runtime.spawn(axum::serve(listener, app).into_future());
    }

    pub fn answers(&self, answer: impl FnMut(&Post) -> Response + Send + 'static) {
        *self.answer.lock() = Box::new(answer);
    }

    /// A `[[webhook]]` table for it, with `keys` as further lines.
    pub fn table(&self, keys: &str) -> String {
        format!("[[webhook]]\nurl = '{}'\n{keys}\n", self.url)
    }

    /// Accepted or not.
    pub fn posts(&self) -> Vec<Post> {
        self.posts.lock().clone()
    }

    /// Waits until it has accepted at least `count`, and returns all that it has.
    #[track_caller]
    pub fn accepted(&self, count: usize) -> Vec<Post> {
        let accepted = || self.posts().into_iter().filter(|post| post.was_accepted).collect::<Vec<_>>();
        wait_until(|| accepted().len() >= count);
        accepted()
    }

    /// The same, as lines of the named fields of the `standard` format's `data`.
    #[track_caller]
    pub fn events(&self, count: usize, fields: &str) -> Vec<String> {
        self.accepted(count).iter().map(|post| fields_of(&post.body["data"], fields)).collect()
    }
}

pub fn status(code: u16) -> Response {
    StatusCode::from_u16(code).unwrap().into_response()
}
