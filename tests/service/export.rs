//! `export`, and importing what it wrote.

use crate::support::dsn::{Dsn, FULL, HARD};
use crate::support::site::Site;

/// One suppression from each source, with text that a spreadsheet would run.
fn site_with_every_kind() -> Site {
    let mut site = Site::new();
    for day in ["01", "10", "20"] {
        site.at(&format!("2026-01-{day}T08:00:00.250Z")).receive(Dsn::new("full@example.org", FULL));
    }
    site.receive(Dsn::new("gone@example.org", &format!("{HARD};=1+1")));
    site.json(
        r#"suppress --reason '@SUM(A1)' --note ' -2, "two"
=3 ' =1+1@example.org +a@example.org <-a@example.org> "'a@example.org" '"a b"@example.org' "#,
    );
    site.run_with_input("import -", "email,reason,date\nold@example.org,soft bounces for years,2020-01-15");
    site
}

#[test]
fn an_export_imports_back_unchanged_in_both_forms() {
    let site = site_with_every_kind();
    let listed = site.json("list");
    assert_eq!(listed.len(), 8);
    assert_eq!(site.rows("list --source soft-history", "until evidence"), ["2026-02-19T08:00:00.250Z operator"]);
    for form in ["", "--json"] {
        let (exported, mut other) = (site.run(&format!("export {form}")).stdout, Site::new());
        other.at("2026-01-25T00:00:00Z").write("list", &exported);
        assert_eq!(other.rows("import list --note moving", "imported"), ["8"]);
        assert_eq!(other.json("list"), listed);
        assert_eq!(other.run(&format!("export {form}")).stdout, exported);
        assert_eq!(other.run("scrub list").stdout.lines().count(), usize::from(form.is_empty()));

        let mut late = Site::new();
        late.at("2026-03-01T00:00:00Z").write("list", &exported);
        assert_eq!(late.rows("import list", "imported expired"), ["7 1"]);
    }
}

#[test]
fn padding_after_the_separators_is_not_part_of_an_export() {
    let site = Site::new();
    site.run_with_input(
        "import -",
        "address, status, reason, source, since\na@example.org, suppressed, left, manual, ",
    );
    assert_eq!(site.rows("list", "source reason"), ["manual left"]);
}

#[test]
fn no_cell_can_run_as_a_formula_whatever_the_spreadsheet_splits_at() {
    let exported = site_with_every_kind().run("export").stdout;
    assert!(exported.contains("'=1+1@example.org,suppressed,'@SUM(A1),manual,"), "{exported}");
    for separator in [b',', b';', b'\t'] {
        let rows = csv::ReaderBuilder::new().delimiter(separator).flexible(true).from_reader(exported.as_bytes());
        for row in rows.into_records().map(Result::unwrap) {
            assert!(!row.iter().any(|cell| cell.trim_start().starts_with(['=', '+', '-', '@'])), "{row:?}");
        }
    }
}

#[test]
fn it_takes_the_filters_of_list_and_needs_a_store() {
    let site = site_with_every_kind();
    assert_eq!(site.rows("export --source bounce", "address"), ["gone@example.org"]);
    let (soft_history, mut other) = (site.run("export --source soft-history").stdout, Site::new());
    assert_eq!(other.at("2026-01-25").run_with_input("import -", soft_history).stdout, "Imported 1 of 1 row.\n");
    let nothing = site.run("export --domain example.net").stdout;
    let columns = "address,status,reason,source,since,until,code,diagnostic,rule,remote_server,evidence,note";
    assert_eq!(nothing, format!("{columns},provisional,incident,scope\n"));
    assert_eq!(Site::new().run_with_input("import -", nothing).stdout, "Imported 0 of 0 rows.\n");
    let ran = Site::new().run("export");
    assert!(ran.code == 2 && ran.stdout.is_empty() && ran.stderr.contains("there is no store"), "{ran:?}");
}

#[test]
fn our_own_answers_on_addresses_that_are_not_suppressed_suppress_nobody() {
    let (site, other) = (Site::new(), Site::new());
    site.receive(Dsn::new("full@example.org", FULL));
    site.json("suppress gone@example.org back@example.org");
    site.json("release back@example.org");
    other.run_with_input("import -", site.run("events --json").stdout);
    assert!(!other.path("data").exists());
    other.write("list", site.run("check --json full@example.org good@example.org gone@example.org").stdout);
    other.json("import list");
    assert_eq!(other.rows("list", "address"), ["gone@example.org"]);
}
