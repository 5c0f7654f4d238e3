//! What the tests of the service are built from: an installation, clients, test mail, and real and mock servers.

pub mod api;
pub mod conversation;
pub mod database;
pub mod disk;
pub mod dsn;
pub mod exim;
pub mod load;
pub mod mail_server;
pub mod milter;
pub mod postfix;
pub mod receiver;
pub mod resolver;
pub mod site;
