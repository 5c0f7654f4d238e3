//! The samples, as files and over SMTP, have their expected results in the store.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::site::{Site, fields_of};

fn expected() -> BTreeMap<PathBuf, Value> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("samples");
    let by_name: BTreeMap<String, Value> = serde_json::from_str(include_str!("../samples.json")).unwrap();
    by_name.into_iter().map(|(name, result)| (folder.join(name), result)).collect()
}

fn assert_applied(site: &Site) {
    let expected = expected();
    let recipients: Vec<&Value> =
        expected.values().flat_map(|result| result["recipients"].as_array().unwrap()).collect();
    let reports = "events --type report.hard,report.soft,report.block,report.unknown,report.delayed,report.delivered,report.complaint";
    let fields = "address class reason";
    assert_eq!(
        site.rows(reports, fields),
        recipients.iter().map(|recipient| fields_of(recipient, fields)).collect::<Vec<_>>()
    );

    let check = format!(
        "check {}",
        recipients.iter().map(|recipient| fields_of(recipient, "address")).collect::<Vec<_>>().join(" ")
    );
    let statuses = recipients.iter().map(|recipient| match recipient["class"].as_str() {
        Some("hard" | "complaint") => "suppressed",
        Some("soft") => "retrying",
        _ => "ok",
    });
    assert_eq!(site.rows(&check, "status"), statuses.collect::<Vec<_>>());
    let on_nobody = expected.values().filter(|result| result["recipients"] == serde_json::json!([]));
    assert_eq!(site.json("events --type mail.kept").len(), on_nobody.count());
}

#[test]
fn as_files() {
    let mut site = Site::new();
    let status = site.at("2027-01-01").command("replay --as-new").args(expected().keys()).output().unwrap().status;
    assert!(status.success());
    assert_applied(&site);
}

#[test]
fn over_smtp_and_after_a_restart_as_duplicates() {
    let mut site = Site::new();
    site.at("2027-01-01");
    for _ in 0..2 {
        let server = site.serve("");
        let mut client = server.smtp();
        for path in expected().keys() {
            let raw = fs::read(path).unwrap();
            client.starts_data();
            for line in raw.split_inclusive(|&byte| byte == b'\n') {
                let line = line.strip_suffix(b"\n").unwrap_or(line);
                let dot: &[u8] = if line.starts_with(b".") { b"." } else { b"" };
                client.sends([dot, line.strip_suffix(b"\r").unwrap_or(line), b"\r\n"].concat());
            }
            client.says(".", "250");
        }
        assert_applied(&site.with_real_clock());
        server.stop();
        assert_applied(&site);
    }
}
