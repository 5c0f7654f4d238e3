//! Files as users have them.

use std::fs::{self, File};
use std::process::Stdio;

use crate::{classify, classify_command, gist, reports, sample, sample_path};

const GONE: &str = "bounce gone@example.com=hard";
const FULL: &str = "bounce full@example.com=soft";
const FROM_LINE: &str = "From MAILER-DAEMON Thu Jan 15 08:00:00 2026\n";

#[test]
fn an_mbox_gives_its_messages_in_order_with_their_positions() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("bounces");
    let pair =
        [sample("hard-no-such-user.eml"), sample("soft-mailbox-full.eml")].map(|raw| format!("{FROM_LINE}{raw}\n"));
    fs::write(&path, pair.concat().repeat(200)).unwrap();
    let output = classify([&path]);
    let reports = reports(&output);
    assert_eq!(reports.len(), 400);
    for (index, report) in reports.iter().enumerate() {
        assert_eq!((report["source"].as_str(), &report["position"]), (path.to_str(), &(index + 1).into()));
        assert_eq!(gist(report), [GONE, FULL][index % 2]);
    }
    assert_eq!(String::from_utf8_lossy(&output.stderr), "400 messages: 200 hard, 200 soft\n");
}

#[test]
fn a_maildir_gives_its_mail_and_none_of_its_bookkeeping() {
    let maildir = tempfile::tempdir().unwrap();
    for folder in ["cur", "new", "tmp", ".Old/cur", ".Old/new"] {
        fs::create_dir_all(maildir.path().join(folder)).unwrap();
    }
    for (name, content) in [
        (".Old/cur/1:2,S", sample("soft-mailbox-full.eml")),
        ("new/2", format!("{FROM_LINE}{}\nFrom here on, an epilogue.\n", sample("hard-no-such-user.eml"))),
        ("tmp/3", sample("block-spam.eml")),
        ("dovecot-uidlist", "3 V1 N1".to_owned()),
    ] {
        fs::write(maildir.path().join(name), content).unwrap();
    }
    let output = classify([maildir.path()]);
    assert!(output.status.success());
    assert_eq!(reports(&output).iter().map(gist).collect::<Vec<_>>(), [FULL, GONE]);
}

#[test]
fn a_dash_reads_standard_input() {
    let input = File::open(sample_path("hard-no-such-user.eml")).unwrap();
    let reports = reports(&classify_command().args(["--json", "-"]).stdin(input).output().unwrap());
    assert_eq!((reports[0]["source"].as_str(), gist(&reports[0]).as_str()), (Some("-"), GONE));
}

#[test]
fn a_piped_message_is_not_split_at_a_from_in_its_body() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, format!("{FROM_LINE}Subject: hello\n\nFrom me\n{}", sample("hard-no-such-user.eml"))).unwrap();
    let output = classify_command().args(["--json", "-"]).stdin(file.reopen().unwrap()).output().unwrap();
    assert_eq!(reports(&output).iter().map(gist).collect::<Vec<_>>(), ["other"]);
}

#[test]
fn a_file_that_is_not_mail_is_named_with_its_cause_and_the_rest_go_on() {
    let folder = tempfile::tempdir().unwrap();
    for (content, cause) in [
        (b"".as_slice(), "it is empty"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\0\0\0\0", "Outlook .msg"),
        (b"PK\x03\x04\x14\0\0\0", "an archive (zip)"),
        (b"\x1f\x8b\x08\0\0\0", "an archive (gz)"),
        (b"\xff\xfeF\0r\0", "UTF-16"),
        (b"address,name\n", "does not begin with a header"),
    ] {
        let path = folder.path().join("file");
        fs::write(&path, content).unwrap();
        let output = classify([&path, &sample_path("hard-no-such-user.eml")]);
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(errors.contains(path.to_str().unwrap()) && errors.contains(cause), "{errors}");
        assert_eq!((output.status.code(), gist(&reports(&output)[0]).as_str()), (Some(2), GONE));
    }
    assert_eq!(classify([folder.path().join("missing")]).status.code(), Some(2));
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let paths = vec![sample_path("hard-no-such-user.eml"); 1000];
    let mut command = classify_command();
    let mut child = command.arg("--json").args(paths).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}
