//! `import`: each provider's format, and the rows and files that must not be imported.

use crate::support::dsn::{Dsn, FULL};
use crate::support::site::{Ran, Site};

const NOW: &str = "2026-02-01T00:00:00Z";

/// A new site that has imported this.
fn importing(options: &str, list: impl AsRef<[u8]>) -> (Site, Ran) {
    let mut site = Site::new();
    let ran = site.at(NOW).run_with_input(&format!("import - {options}"), list);
    (site, ran)
}

#[track_caller]
fn imported(options: &str, list: impl AsRef<[u8]>, fields: &str) -> Vec<String> {
    let (site, ran) = importing(options, list);
    assert_eq!(ran.code, 0, "{ran:?}");
    site.rows("list", fields)
}

#[track_caller]
fn refusal(list: impl AsRef<[u8]>) -> String {
    let (site, ran) = importing("", list);
    assert!(ran.code == 2 && !site.path("data").exists(), "{ran:?}");
    ran.stderr
}

#[test]
fn each_providers_list_keeps_its_reasons_and_dates_and_spares_the_rest() {
    for (list, expected) in [
        (
            include_str!("../lists/sendgrid.csv"),
            &[
                "gone@example.org 2026-01-15T08:00:00Z 550 5.1.1 <alias@example.net>: Recipient address rejected: User unknown",
                "vague@example.org 2026-01-16T08:00:00Z 550 Requested action not taken, sorry",
            ][..],
        ),
        (
            include_str!("../lists/mailgun.csv"),
            &[
                "before@example.org 2026-01-16T08:00:00Z Not delivering to previously bounced address",
                "gone@example.org 2026-01-15T08:00:00Z No such user here",
            ],
        ),
        (
            include_str!("../lists/postmark.csv"),
            &[
                "annoyed@example.org 2026-01-16T08:00:00Z SpamComplaint",
                "asked@example.org 2026-01-17T08:00:00Z ManualSuppression",
                "gone@example.org 2026-01-15T08:00:00Z HardBounce",
            ],
        ),
        (
            include_str!("../lists/mailchimp.csv"),
            &["closed@example.org 2026-01-16T08:00:00Z cleaned", "gone@example.org 2026-01-15T08:00:00Z cleaned"],
        ),
        (
            include_str!("../lists/ses.csv"),
            &[
                "annoyed@example.org 2026-02-01T00:00:00Z COMPLAINT",
                "closed@example.org 2026-02-01T00:00:00Z BOUNCE",
                "gone@example.org 2026-02-01T00:00:00Z BOUNCE",
            ],
        ),
        (include_str!("../lists/listmonk.csv"), &["gone@example.org 2026-01-15T08:00:00Z blocklisted"]),
        (
            include_str!("../lists/plain.txt"),
            &[
                "gone@example.org 2026-02-01T00:00:00Z imported",
                "sales@example.org 2026-02-01T00:00:00Z imported",
                "closed@xn--bcher-kva.example 2026-02-01T00:00:00Z imported",
            ],
        ),
    ] {
        assert_eq!(imported("", list, "address since reason"), expected);
    }
}

#[test]
fn a_file_as_a_spreadsheet_saves_it_gives_the_same_result() {
    let clean = "email,reason,date\ngone@example.org,moved away,2026-01-15\n";
    let utf16 = format!("\u{feff}{}", clean.replace(',', "\t").replace('\n', "\r\n"));
    for list in [
        clean.into(),
        format!("\u{feff}{}", clean.replace(',', ";")).into(),
        utf16.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>(),
        clean.replace('\n', "\r").into(),
        format!("Emails\nExported by,admin@example.com\n,,\n{clean},,\n\n").into(),
        "sep=;\nDate; REASON; E-Mail Address\n15.01.2026; \"moved away\"; Sales <GONE@example.org>".into(),
        b"Courriel,Ville,Reason,Date\ngone@example.org,Li\xe8ge,moved away,15/01/2026\n".into(),
        r#"{"Email": "gone@example.org", "reason": "moved away", "date": "2026-01-15"}"#.into(),
    ] {
        let expected = ["gone@example.org moved away 2026-01-15T00:00:00Z"];
        assert_eq!(imported("", &list, "address reason since"), expected, "{}", String::from_utf8_lossy(&list));
    }
}

#[test]
fn only_rows_that_say_do_not_mail_are_imported() {
    for list in [
        "email,status\ngood@example.org,\nother@example.org,Subscribed\ngone@example.org,cleaned",
        "email,type\ngood@example.org,SoftBounce\nother@example.org,Blocked\ngone@example.org,HardBounce",
        "email,reason\ngood@example.org,soft bounce\nfull@example.org,Mailbox is full\ngone@example.org,said it is spam",
        "email,status,reason\ngood@example.org,bounced,554 5.7.1 Rejected as spam\ngone@example.org,bounced,",
        "email,status,reason\ngood@example.org,,550 5.1.1 User unknown\ngone@example.org,suppressed,",
        "email,Do not email\ngood@example.org,no\nother@example.org,\ngone@example.org,TRUE",
        "email,subscribed,bounced\ngood@example.org,yes,0\nother@example.org,no,0\ngone@example.org,no,1",
        "email,newsletter\ngood@example.org,subscribed\ngone@example.org,unsubscribed",
        "email,bounced_at\ngood@example.org,NULL\ngone@example.org,2026-01-15",
        "email,status,unsubscribed_at\ngood@example.org,active,2026-01-15\ngone@example.org,,2026-01-15",
        "email,code,status\ngood@example.org,451.0,4.7.1\ngone@example.org,550.0,5.1.1",
        "email,error\ngood@example.org,Connection timed out\ngone@example.org,No such user",
        "email,reason\ngood@example.org,host said: 554 rejected as spam\ngone@example.org,left",
        "good@example.org,SOFT_BOUNCE\ngone@example.org,BOUNCE",
        "good@example.org,452 4.2.2 Over quota\ngone@example.org,550 5.1.1 User unknown",
        "error,sender,recipient\ngood@example.org,other@example.org,gone@example.org",
    ] {
        assert_eq!(imported("", list, "address"), ["gone@example.org"], "{list}");
    }
}

#[test]
fn a_mailing_list_is_refused_unless_the_operator_gives_a_reason() {
    let members = include_str!("../lists/members.csv");
    assert!(refusal(members).contains("looks like a mailing list: it has the column \"First Name\""));
    assert!(refusal("Email Address,OPTIN_TIME\nreader@example.org,2025-03-01").contains("\"OPTIN_TIME\""));
    assert!(refusal("email,status\nreader@example.org,enabled").contains("its members are subscribed"));
    assert_eq!(imported("--reason 'left us'", members, "reason"), ["left us"; 4]);
}

#[test]
fn an_ambiguous_or_foreign_file_is_refused_with_the_way_out() {
    let two = "id,Email,Backup email\n1,first@example.org,second@example.org";
    assert!(refusal(two).contains("\"Email\" or \"Backup email\": choose with --column"));
    assert_eq!(imported("--column backup_email", two, "address"), ["second@example.org"]);
    assert_eq!(imported("--column 2", two, "address"), ["first@example.org"]);
    assert!(importing("--column work", two).1.stderr.contains("no column \"work\", only \"id\", \"Email\""));
    assert!(refusal("id,error\n1,550 <good@example.org>").contains("no column of addresses"));
    assert!(refusal("email,contact\n,good@example.org").contains("\"email\" or \"contact\""));
    assert!(refusal(b"PK\x03\x04\x14\0gone@example.org").contains("save it as CSV"));
    assert!(refusal("[\n{\n\"email\": \"gone@example.org\"\n}\n]").contains("not one object a line"));
}

#[test]
fn bad_rows_are_named_by_line_and_the_rest_go_on() {
    let list = "email,status,date\r\n\
        first@example.org,bounced,\"2026-01-15\r\n\"\r\n\
        good one@example.org,bounced,\r\n\
        ,bounced,\r\n\
        good@example.org,gold,\r\n\
        good@example.org,bounced,01/02/2026\r\n\
        \"good@example.org, other@example.org\",bounced,\r\n\
        good@example.org,bounced,2026-01-15,active\r\n\
        good@example.org,bounced,\"\r\nother@example.org,bounced,\"x\r\n\
        last@example.org,bounced,";
    let (site, ran) = importing("", list);
    let expected = [
        "line 4: \"good one@example.org\" is not an address",
        "line 5: this row has no address",
        "line 6: it is not clear whether \"gold\"",
        "line 7: \"01/02/2026\" could be two dates",
        "line 8: this cell has 2 addresses",
        "line 9: this row has more cells than the header",
        "line 10: a stray quote makes one row of this, up to line 11",
    ];
    assert!(expected.iter().all(|line| ran.stderr.contains(line)), "{ran:?}");
    assert_eq!((ran.code, ran.stdout.as_str()), (2, "Imported 2 of 9 rows. Left out: 7 bad.\n"));
    assert_eq!(site.rows("list", "address"), ["first@example.org", "last@example.org"]);
    assert!(
        importing("", "Old list\ngone.example.org\na@example.org").1.stderr.contains("line 2: \"gone.example.org\"")
    );
    assert_eq!(
        imported("--dates day-first", "email,date\na@example.org,01/02/2025", "since"),
        ["2025-02-01T00:00:00Z"]
    );
}

#[test]
fn repeating_changes_nothing_and_undoes_no_release() {
    let list = "email,date\nundated@example.org,\nexact@example.org,2026-02-01T00:00:00Z\n\
        local@example.org,2026-02-01 09:00\nstays@example.org,2026-01-15";
    let (mut site, _) = importing("", list);
    site.json("release undated@example.org exact@example.org local@example.org");
    let events = site.json("events");
    site.at("2026-03-01T00:00:00Z").write("list", list);
    assert_eq!(site.rows("import list", "imported already_suppressed released"), ["0 1 3"]);
    assert_eq!(site.json("events"), events);

    site.write("newer", "email,date\nexact@example.org,2026-02-01T01:00:00Z");
    assert_eq!(site.rows("import newer", "imported"), ["1"]);
}

#[test]
fn a_dry_run_counts_as_the_import_does_and_changes_nothing() {
    let site = Site::with_config("allow = [\"partner.example\"]");
    site.write("list", "gone@example.org\nGONE@example.org\nknown@example.org\nbilling@partner.example");
    let counts = |options: &str| site.rows(&format!("import list {options}"), "imported already_suppressed allowed");
    assert_eq!(counts("--dry-run"), ["2 1 1"]);
    assert!(!site.path("data").exists());
    site.json("suppress known@example.org");
    assert_eq!(counts("--dry-run"), ["1 2 1"]);
    assert_eq!(site.json("list").len(), 1);
    assert_eq!(counts(""), ["1 2 1"]);
    assert_eq!(site.rows("list", "address source"), ["gone@example.org import", "known@example.org manual"]);
}

#[test]
fn a_long_import_through_serve_is_two_events_and_cancelled_retries_have_their_own() {
    let site = Site::new();
    let server = site.serve("");
    server.deliver(Dsn::new("u4000@example.org", FULL));
    site.write("list", (0..4500).map(|n| format!("u{n:04}@example.org\n")).collect::<String>());
    assert_eq!(site.rows("import list --by postmaster --note moving", "imported retries_cancelled"), ["4500 1"]);
    assert_eq!(
        site.rows("events", "type address count by note")[2..],
        [
            "list.imported null 2000 postmaster moving",
            "address.suppressed u4000@example.org null postmaster moving",
            "retry.cancelled u4000@example.org 1 postmaster moving",
            "list.imported null 2500 postmaster moving",
        ]
    );
    assert!(site.json("retries").is_empty());
    assert_eq!(site.rows("check u4499@example.org", "status note"), ["suppressed moving"]);
}

#[test]
fn a_reason_is_kept_short_and_plain_and_an_endless_row_is_refused() {
    let list = format!("email,reason\ngone@example.org,\u{1b}[2J{}", "é".repeat(100_000));
    assert_eq!(imported("", list, "reason"), [format!("[2J{}", "é".repeat(248))]);
    let (site, ran) = importing("", format!("gone@example.org\n\"{}", "good@example.org\n".repeat(70_000)));
    assert!(ran.code == 2 && ran.stderr.contains("line 2: this row is longer than 1 MiB"), "{ran:?}");
    assert_eq!(site.rows("list", "address"), ["gone@example.org"]);
}
