//! The part of a report that is written for people. Many reports have nothing else.

pub mod bounce;
pub mod kind;
mod mentions;
pub mod passages;
mod quotation;
pub mod reply;
pub mod returned;
pub mod sendmail;
pub mod wrapping;
