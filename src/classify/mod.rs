//! Reads a message into a [`Report`]. So far only the interface, and the fingerprint.

use crate::report::Report;

#[derive(Debug, Default)]
pub struct Rules;

#[derive(Debug, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct BadRule {
    line: usize,
    cause: String,
}

impl Rules {
    pub fn load(_operator_rules: Option<&str>) -> Result<Self, BadRule> {
        Ok(Self)
    }
}

#[derive(Debug, Default)]
pub struct Reader;

impl Reader {
    pub fn new(_rules: Rules, _headers: Vec<String>) -> Self {
        Self
    }

    pub fn read(&self, raw: &[u8]) -> Report {
        let mut report = Report::default();
        blake3::Hasher::new().update(raw).finalize_xof().fill(&mut report.provenance.fingerprint);
        report
    }
}
