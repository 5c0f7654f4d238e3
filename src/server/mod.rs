//! `serve`: opens the store, starts the listeners and the background work, and stops them in order on a signal.

mod check;
pub mod control;
mod gate;
mod http;
mod limit;
mod listener;
mod milter;
mod postfix_policy;
mod smtp;

use std::sync::Arc;

use anyhow::{Context, ensure};
use tokio::runtime::{Handle, Runtime};
use tokio::signal::unix::{SignalKind, signal};

pub use self::check::check;
use self::gate::Gate;
use self::listener::{Endpoint, Listener};
use self::smtp::Protocol;
use crate::app::{App, Settings};
use crate::config::DataFolder;
use crate::ingest::Intake;
use crate::jobs::{self, Tasks, webhook};
use crate::outgoing::{self, Recorder};
use crate::store::{self, BOUNCE_DOMAIN, Read};

#[derive(clap::Args)]
pub struct Endpoints {
    /// Where to listen for SMTP
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:2525")]
    smtp: Vec<Endpoint>,

    /// Where to listen for LMTP: host:port, or the path of a Unix socket
    #[arg(long, value_name = "ADDR")]
    lmtp: Vec<Endpoint>,

    /// Where to serve the HTTP API, such as 127.0.0.1:8025
    #[arg(long, value_name = "ADDR")]
    http: Vec<Endpoint>,

    /// Where to answer Postfix's policy queries, such as 127.0.0.1:10040
    #[arg(long, value_name = "ADDR")]
    policy: Vec<Endpoint>,

    /// Where to act as Postfix's milter for outgoing mail, such as 127.0.0.1:10041
    #[arg(long, value_name = "ADDR")]
    milter: Vec<Endpoint>,
}

/// Returns once a signal has stopped it, and all that was acknowledged is on disk.
pub fn run(settings: &Settings, endpoints: Endpoints) -> anyhow::Result<()> {
    let folder = &settings.folder;
    let path = folder.path().display();
    ensure!(folder.other_owner().is_none(), "{path} belongs to another user: run `serve` as that user, or give --data");
    // Huge pages that are mostly empty add over half to the peak memory under a crowd. Without this it only uses more.
    let _ = rustix::thread::disable_transparent_huge_pages(true);
    let _lock = control::take_folder(folder)?;
    let is_new = settings.create_store()?;
    let tasks = Tasks::new(Arc::new(settings.open()?));
    folder.mark_moved_to(settings.location.database().as_deref())?;
    remember_domain(&tasks.app)?;
    tracing::info!(store = %settings.location, is_new, "store opened");
    webhook::register(&tasks.app)?;

    // Lookups have threads of their own, so that they never queue behind a burst of mail.
    let (mail, lookups) = (Runtime::new()?, Runtime::new()?);
    let recorder = Recorder::new(!endpoints.milter.is_empty()).into();
    let gate = Gate { app: tasks.app.clone(), recorder, is_milter_in_use: Arc::default() };
    let served = mail.block_on(async {
        let served = serve(&tasks, &gate, lookups.handle(), folder, endpoints).await;
        tasks.finish().await;
        served
    });
    if let Err(error) = gate.recorder.commit(&gate.app, true) {
        tracing::warn!(%error, "the last counts and copies of sent mail were not saved");
    }
    // A message that is still being read was deferred, and nothing waits for it.
    mail.shutdown_background();
    served?;
    tracing::info!("stopped");
    Ok(())
}

/// So that `return-path` gives the same answer after a service that had `--domain` has stopped.
fn remember_domain(app: &App) -> store::Result<()> {
    match app.config.domains.first() {
        Some(domain) if app.store.get(BOUNCE_DOMAIN, &())?.as_ref() != Some(domain) => {
            app.store.write(|transaction| transaction.put(BOUNCE_DOMAIN, &(), domain))
        }
        _ => Ok(()),
    }
}

async fn serve(
    tasks: &Tasks,
    gate: &Gate,
    lookups: &Handle,
    folder: &DataFolder,
    endpoints: Endpoints,
) -> anyhow::Result<()> {
    let Tasks { app, running, stop } = tasks;
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut hang_up = signal(SignalKind::hangup())?;

    let intake = Arc::new(Intake::start(app.clone(), stop.clone())?);
    let mail_server = smtp::Server::new(&app.config, folder.path(), intake.clone())?;
    running.spawn(control::ControlSocket::bind(folder)?.serve(app.clone(), stop.clone()));
    for (name, protocol, endpoints) in
        [("smtp", Protocol::Smtp, endpoints.smtp), ("lmtp", Protocol::Lmtp, endpoints.lmtp)]
    {
        for endpoint in endpoints {
            smtp::check_endpoint(&app.config, &endpoint)?;
            running.spawn(mail_server.clone().serve(protocol, listen(name, endpoint).await?, stop.clone()));
        }
    }
    if !endpoints.http.is_empty() {
        let api = http::Server::new(app.clone(), intake, folder.path())?;
        for endpoint in endpoints.http {
            let listener = lookups.spawn(listen("http", endpoint)).await??;
            running.spawn_on(api.clone().serve(listener, stop.clone()), lookups);
        }
    }
    for endpoint in endpoints.policy {
        let listener = lookups.spawn(listen("policy", endpoint)).await??;
        running.spawn_on(postfix_policy::serve(gate.clone(), listener, stop.clone()), lookups);
    }
    for endpoint in endpoints.milter {
        let listener = lookups.spawn(listen("milter", endpoint)).await??;
        running.spawn_on(milter::serve(gate.clone(), listener, stop.clone()), lookups);
    }
    let recorder = gate.recorder.clone();
    tasks.repeat("sent mail", outgoing::COMMIT_EVERY, move |app| Ok(recorder.commit(app, false)?));
    jobs::start_all(tasks);
    tracing::info!("ready");

    loop {
        tokio::select! {
            _ = terminate.recv() => return Ok(()),
            _ = interrupt.recv() => return Ok(()),
            _ = hang_up.recv() => {
                log_reload("rules", app.reload_rules());
                log_reload("certificate", mail_server.reload_certificate());
            }
        }
    }
}

async fn listen(protocol: &str, endpoint: Endpoint) -> anyhow::Result<Listener> {
    let listener =
        Listener::bind(&endpoint).await.with_context(|| format!("cannot listen for --{protocol} on {endpoint}"))?;
    tracing::info!(%protocol, on = %listener.endpoint(), "listening");
    Ok(listener)
}

fn log_reload(what: &str, reloaded: anyhow::Result<()>) {
    match reloaded {
        Ok(()) => tracing::info!(%what, "reloaded"),
        Err(error) => tracing::error!(%what, error = format!("{error:#}"), "not reloaded"),
    }
}
