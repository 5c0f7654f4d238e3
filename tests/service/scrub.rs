//! `scrub`: what it leaves out, and that it changes nothing else.

use crate::support::site::Site;

fn site() -> Site {
    let site = Site::new();
    site.json("suppress gone@example.org closed@example.org");
    site
}

#[track_caller]
fn scrubbed(site: &Site, list: impl AsRef<[u8]>) -> Vec<u8> {
    site.write("list", list);
    let output = site.command("scrub list").output().unwrap();
    assert!(output.status.success(), "{output:?}");
    output.stdout
}

#[test]
fn every_other_byte_stays_in_every_encoding() {
    let site = site();
    let encodings: [fn(&str) -> Vec<u8>; 5] = [
        |text| text.into(),
        |text| format!("\u{feff}{text}").into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
        |text| encoding_rs::WINDOWS_1252.encode(text).0.into(),
    ];
    // What stands between two ~ is to be left out.
    for list in [
        "Members, März\r\n\r\nTeam;E-Mail\r\n~\"a\r\nb\";GONE@example.org\r\n~\r\n\"Köln\";\"good@example.org\"\r\nnone;\r\n",
        "~gone@example.org\r~good@example.org\r~Sales, Köln <closed@example.org>~",
        "id\tcontact\terror\n1\tgood@example.org\tgone@example.org\n~2\tgone@example.org; closed@example.org\t\n~",
        "7,g.one@example.org,\n~8,gone@example.org,\r\n~9,gone+tag@example.org,",
        "email\n~gone@example.org\n~email\ngood@example.org\n",
        "{\"email\":\"good@example.org\"}\n~{\"id\":2, \"email\":\"gone@example.org\"}\n~",
        "email,name",
        "",
    ] {
        let kept: String = list.split('~').step_by(2).collect();
        for encode in encodings {
            assert_eq!(scrubbed(&site, encode(&list.replace('~', ""))), encode(&kept), "{list}");
        }
    }
}

#[test]
fn rows_that_cannot_be_decided_stay_and_are_named() {
    let kept = "name,email\n\
        a,gone@example\u{a0}org\n\
        b,\"gone@example.org, good@example.org\"\n\
        Sales, Europe,gone@example.org\n\
        c,\n\
        d,good@example.org,\"\ne,gone@example.org,\"x\n";
    let ran = site().run_with_input("scrub -", format!("{kept}f,closed@example.org\n"));
    assert_eq!((ran.code, ran.stdout.as_str()), (2, kept));
    let expected = [
        "line 2: \"gone@example\\u{a0}org\" is not an address",
        "line 3: this cell has 2 addresses, 1 of them suppressed; the row was kept",
        "line 4: \"Europe\" is not an address",
        "line 6: a stray quote",
        "Kept 5 of 6 rows, and left out 1 as suppressed. Among those kept: 1 without an address, 4 to look at",
    ];
    assert!(expected.iter().all(|line| ran.stderr.contains(line)), "{ran:?}");
}

#[test]
fn nothing_is_printed_without_a_store_or_with_two_address_columns() {
    let two = "\u{feff}Home email,Work email\ngood@example.org,gone@example.org\n";
    for (site, options, cause) in
        [(Site::new(), "--column 1", "there is no store"), (site(), "", "\"Home email\" or \"Work email\"")]
    {
        let ran = site.run_with_input(&format!("scrub - {options}"), two);
        assert!(ran.code == 2 && ran.stdout.is_empty() && ran.stderr.contains(cause), "{ran:?}");
    }
    assert_eq!(site().run_with_input("scrub - --column 'work email'", two).stdout, "\u{feff}Home email,Work email\n");
}

#[test]
fn a_list_of_several_parts_keeps_its_order_through_serve() {
    let site = Site::new();
    let _server = site.serve("");
    let address = |n: usize| format!("u{}@d{}.example", n * 7919 % 9000, n % 7);
    site.run_with_input("import -", (0..9000).step_by(3).map(|n| address(n) + "\n").collect::<String>());
    let row = |n| format!("{},{}\n", address(n), "x".repeat(2000));
    site.write("list", (0..9000).map(row).collect::<String>());
    let ran = site.run("scrub list --json");
    assert!(ran.stdout == (0..9000).filter(|n| n % 3 != 0).map(row).collect::<String>(), "{}", ran.stderr);
    assert_eq!(ran.stderr, "{\"rows\":9000,\"removed\":3000,\"kept\":6000,\"without_address\":0,\"bad\":0}\n");
}
