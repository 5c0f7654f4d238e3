//! The syntax that all mail shares: headers, MIME parts, encodings and addresses.

pub mod addresses;
mod decode;
pub mod fields;
pub mod headers;
pub mod mime;
