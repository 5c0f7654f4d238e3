//! A DNS server on loopback (RFC 1035, UDP only) that gives every TXT query the answer that the test has set.

use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;
use std::thread;

use mail_auth::hickory_resolver::proto::op::{Message, ResponseCode};
use mail_auth::hickory_resolver::proto::rr::rdata::TXT;
use mail_auth::hickory_resolver::proto::rr::{RData, Record};
use parking_lot::Mutex;

#[derive(Clone)]
pub enum Answer {
    Text(String),
    Code(ResponseCode),
    Silence,
}

pub struct Resolver {
    pub address: SocketAddr,
    state: Arc<Mutex<(Answer, Vec<String>)>>,
}

impl Resolver {
    pub fn start(answer: Answer) -> Self {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        let resolver = Self { address: socket.local_addr().unwrap(), state: Arc::new(Mutex::new((answer, vec![]))) };
        let state = resolver.state.clone();
        thread::spawn(move || {
            let mut packet = [0; 1500];
            while let Ok((length, client)) = socket.recv_from(&mut packet) {
                let mut response = Message::from_vec(&packet[..length]).unwrap().into_response();
                let name = response.queries[0].name().clone();
                let (answer, asked) = &mut *state.lock();
                asked.push(name.to_ascii().to_lowercase());
                match answer {
                    Answer::Text(text) => {
                        // In pieces, as long keys are published.
                        let text = TXT::try_new(text.as_bytes().chunks(40)).unwrap();
                        response.add_answer(Record::from_rdata(name, 3600, RData::TXT(text)));
                    }
                    Answer::Code(code) => response.metadata.response_code = *code,
                    Answer::Silence => continue,
                }
                socket.send_to(&response.to_vec().unwrap(), client).unwrap();
            }
        });
        resolver
    }

    pub fn answer_with(&self, answer: Answer) {
        self.state.lock().0 = answer;
    }

    /// The names asked for so far.
    pub fn queries(&self) -> Vec<String> {
        self.state.lock().1.clone()
    }
}
