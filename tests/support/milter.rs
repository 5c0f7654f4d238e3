//! Plays a mail server towards the milter. It offers no shortcut, so every step gets a reply.

use std::io::{Read, Write};
use std::net::TcpStream;

use super::conversation::PATIENCE;
use super::site::Server;

pub struct Milter {
    stream: TcpStream,
    /// Whether it plays Postfix's SMTP server, and not the `sendmail` command.
    pub is_smtp: bool,
    pub login: &'static str,
}

pub fn letter(from: &str, id: &str) -> String {
    format!("From: {from}\r\nSubject: Your\r\n\tinvoice\r\nMessage-ID: <{id}>\r\n\r\n.Please pay {id}.\r\n")
}

impl Milter {
    pub fn connect(server: &Server, client: &str) -> Self {
        let stream = TcpStream::connect(server.address("milter")).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).and(stream.set_nodelay(true)).unwrap();
        let mut milter = Self { stream, is_smtp: true, login: "" };
        milter.write(&[&b"O"[..], &6_u32.to_be_bytes(), &0x1ff_u32.to_be_bytes(), &[0; 4]].concat());
        milter.read();
        assert_eq!(milter.ask(&format!("Cclient\x004\x04\x01{client}\0")), "c");
        milter
    }

    pub fn local(server: &Server) -> Self {
        Self::connect(server, "127.0.0.1")
    }

    /// Returns every reply other than "continue", each as its letter and its words.
    pub fn send(&mut self, sender: &str, recipients: &[&str], message: &str) -> Vec<String> {
        self.write(format!("DM{{auth_authen}}\0{}\0", self.login).as_bytes());
        let mut replies = vec![self.ask(&format!("M<{sender}>\0"))];
        for recipient in recipients {
            self.write(if self.is_smtp { b"DR{rcpt_mailer}\0smtp\0" } else { b"DR" });
            replies.push(self.ask(&format!("R<{recipient}>\0")));
        }
        if replies[1..].contains(&"c".into()) {
            let (headers, body) = message.split_once("\r\n\r\n").unwrap();
            for (name, value) in
                headers.replace("\r\n\t", "\n\t").split("\r\n").filter_map(|line| line.split_once(": "))
            {
                replies.push(self.ask(&format!("L{name}\0{value}\0")));
            }
            replies.extend([self.ask(&format!("B{body}")), self.ask("E")]);
            while replies.last().unwrap().starts_with(['e', 'h', '-']) {
                replies.push(self.read());
            }
        }
        self.write(b"A");
        replies.into_iter().filter(|reply| reply != "c").collect()
    }

    fn ask(&mut self, packet: &str) -> String {
        self.write(packet.as_bytes());
        self.read()
    }

    fn write(&mut self, packet: &[u8]) {
        self.stream.write_all(&[&(packet.len() as u32).to_be_bytes()[..], packet].concat()).unwrap();
    }

    fn read(&mut self) -> String {
        let mut length = [0; 4];
        self.stream.read_exact(&mut length).unwrap();
        let mut packet = vec![0; u32::from_be_bytes(length) as usize];
        self.stream.read_exact(&mut packet).unwrap();
        String::from_utf8_lossy(&packet).trim_end_matches('\0').replace('\0', " ")
    }
}
