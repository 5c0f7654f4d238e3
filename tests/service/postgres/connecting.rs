//! The URL: TLS, ways to log in, and keeping the password secret.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use super::node_at;
use crate::support::database::{Database, PASSWORD};
use crate::support::site::Site;

/// Self-signed, as `openssl req -x509` makes it.
fn authority(name: &str, last_year: i32) -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::new([name.to_owned()]).unwrap();
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.not_after = rcgen::date_time_ymd(last_year, 12, 31);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

/// The key and the certificate, in one file.
fn issue(name: &str, issuer: &CertifiedIssuer<KeyPair>) -> String {
    let (mut params, key) = (CertificateParams::new([name.to_owned()]).unwrap(), KeyPair::generate().unwrap());
    params.distinguished_name.push(DnType::CommonName, name);
    key.serialize_pem() + &params.signed_by(&key, issuer).unwrap().pem()
}

/// From now on the server takes only TLS, and logs clients in by `method`.
fn demand_tls(database: &mut Database, identity: &str, method: &str) {
    database.stop();
    database.write("data/server.pem", identity);
    database.write("data/ca.pem", identity);
    let settings = "ssl = on\nssl_cert_file = 'server.pem'\nssl_key_file = 'server.pem'\nssl_ca_file = 'ca.pem'";
    database.write("data/postgresql.auto.conf", settings);
    database.write("data/pg_hba.conf", &format!("local all all trust\nhostssl all all 127.0.0.0/8 {method}"));
    database.start();
}

/// Connects with each query string, and expects that error, or none if it is empty.
#[track_caller]
fn expect(site: &Site, url: &str, cases: &[(&str, &str)]) {
    for (query, error) in cases {
        site.write("bouncebox.toml", format!("store.url = '{url}?{query}'"));
        let mut command = site.command("suppress gone@example.org");
        let output = command.env("HOME", site.path("")).env_remove("PGPASSWORD").output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() == error.is_empty() && said.contains(error), "{query}: {said}");
        assert!(!said.contains(PASSWORD), "{said}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn sslmode_means_what_it_does_in_libpq() {
    let (mut database, site) = (Database::new(), Site::new());
    let (url, ours) = (database.url(), authority("ca.example.com", 2999));
    site.write("ours.pem", ours.pem());
    site.write("theirs.pem", authority("ca.example.net", 2999).pem());
    expect(&site, &url, &[("", ""), ("sslmode=disable", ""), ("sslmode=require", "does not support TLS")]);

    demand_tls(&mut database, &issue("db.example.com", &ours), "scram-sha-256");
    let under_another_name = [
        ("", ""),
        ("sslmode=allow", ""),
        ("sslmode=disable", "no encryption"),
        ("sslmode=require&channel_binding=require", ""),
        ("sslmode=require&sslrootcert=theirs.pem", "UnknownIssuer"),
        ("sslmode=verify-ca", "needs sslrootcert"),
        ("sslmode=verify-ca&sslrootcert=ours.pem", ""),
        ("sslmode=verify-ca&sslrootcert=theirs.pem", "UnknownIssuer"),
        ("sslmode=verify-ca&sslrootcert=none.pem", "cannot read the certificate"),
        ("sslmode=verify-ca&sslrootcert=bouncebox.toml", "holds no PEM certificate"),
        ("sslmode=verify-full&sslrootcert=ours.pem", "not valid for name"),
        ("sslrootcert=system", "UnknownIssuer"),
        ("sslmode=require&sslrootcert=system", "needs sslmode=verify-full"),
    ];
    expect(&site, &url, &under_another_name);

    let host = database.address.ip().to_string();
    demand_tls(&mut database, &issue(&host, &ours), "scram-sha-256");
    expect(&site, &url, &[("sslmode=verify-full&sslrootcert=ours.pem", "")]);
    expect(&site, &url, &[("sslmode=verify-full&sslrootcert=theirs.pem", "UnknownIssuer")]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_self_signed_certificate_can_be_its_own_root_until_it_expires() {
    let (mut database, site) = (Database::new(), Site::new());
    let host = database.address.ip().to_string();
    site.write("lookalike.pem", authority(&host, 2999).pem());
    for (last_year, error) in [(2001, "expired"), (2999, "")] {
        let server = authority(&host, last_year);
        site.write("server.pem", server.pem());
        demand_tls(&mut database, &(server.key().serialize_pem() + &server.pem()), "scram-sha-256");
        expect(&site, &database.url(), &[("sslmode=verify-full&sslrootcert=server.pem", error)]);
        expect(
            &site,
            &database.url(),
            &[("sslmode=verify-full&sslrootcert=lookalike.pem", "invalid peer certificate")],
        );
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_node_logs_in_by_password_environment_socket_or_certificate() {
    let (mut database, site) = (Database::new(), Site::new());
    let (port, url) = (database.address.port(), format!("postgres://bouncebox@{}/bounces", database.address));
    let (right, wrong) = (format!("password={PASSWORD}"), format!("password=not-{PASSWORD}"));
    expect(&site, &url, &[("", "password missing"), (&right, ""), (&wrong, "password authentication failed")]);
    assert!(node_at(&url, "").command("list").env("PGPASSWORD", PASSWORD).output().unwrap().status.success());
    let socket = format!("host={}&port={port}&user=bouncebox&sslmode=verify-full", database.folder().display());
    expect(&site, "postgres:///bounces", &[(&socket, "")]);

    let ours = authority("ca.example.com", 2999);
    demand_tls(&mut database, &(issue("db.example.com", &ours) + &ours.pem()), "cert");
    site.write("node.pem", issue("bouncebox", &ours));
    expect(&site, &url, &[("", "requires a valid client certificate"), ("sslcert=node.pem&sslkey=node.pem", "")]);
}

#[test]
fn the_two_host_example_passes_the_check_once_its_root_certificate_is_there() {
    let site = Site::with_config(include_str!("../../../deploy/two-hosts/bouncebox.toml"));
    let check = "serve --check --smtp 127.0.0.1:0";
    assert!(site.error(check).contains("store.url: cannot read the certificate"));
    site.write("db-ca.pem", authority("ca.example.com", 2999).pem());
    assert_eq!(site.run(check).code, 0);
}

#[test]
fn no_mistake_in_the_configuration_shows_the_password() {
    for (line, expected) in [
        ("store.url = 'postgres://user:hush@db.invalid/bounces", "line 2"),
        ("store.url = postgres://user:hush@db.invalid/bounces", "line 2"),
        ("store.url = \"postgres://user:hush\\q@db.invalid/bounces\"", "line 2"),
        ("store.uri = 'postgres://user:hush@db.invalid/bounces'", "unknown field `uri`"),
        ("store = 'postgres://user:hush\"hush@db.invalid/bounces'", "line 2"),
        ("store.reserve = 'postgres://user:hush@db.invalid/bounces'", "line 2"),
        ("store.url = 'mysql://user:hush@db.invalid/bounces'", "must look like postgres://"),
        ("store.url = 'host=db.invalid password=hush'", "must look like postgres://"),
        ("store.url = 'postgres://user:hush/bounces'", "`port`"),
        ("store.url = 'postgres://user:hush@hush@db.invalid/bounces'", "write @ as %40"),
        ("store.url = 'postgres://user:hush?hush@db.invalid/bounces'", "write @ as %40"),
        ("store.url = 'postgres://db.invalid/bounces?password=hush@hush'", "write @ as %40"),
        ("store.url = 'postgres://db.invalid/bounces?password=hush&hush=hush'", "& as %26"),
        ("store.url = 'postgres://user:hush@db.invalid/bounces?ssl=1'", "unknown option `ssl`"),
        ("store.url = 'postgres://user:hush@db.invalid/bounces?sslmode=yes'", "sslmode must be"),
        ("store.url = 'postgres://user:hush@/bounces'", "?host=/run/postgresql"),
    ] {
        let error = Site::with_config(&format!("\n{line}\n")).error("list");
        assert!(error.contains(expected) && !error.contains("hush"), "{line}: {error}");
    }
}
