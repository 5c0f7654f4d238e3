//! The service: opens the store, starts the listeners and the background work, and stops them in order on a signal.

mod check;

use std::sync::Arc;

use anyhow::{Context, ensure};
use tokio::runtime::{Handle, Runtime};
use tokio::signal::unix::{SignalKind, signal};

pub use self::check::check;
use crate::background::Tasks;
use crate::data_folder::DataFolder;
use crate::ingest::Intake;
use crate::listener::{Endpoint, Listener};
use crate::scheduler::{self, Scheduler};
use crate::service::Service;
use crate::settings::Settings;
use crate::smtp::{self, Protocol};
use crate::store::tables::BOUNCE_DOMAIN;
use crate::store::{self, Read};
use crate::time::MINUTE;
use crate::{alerter, control, http, postfix_policy, retention, webhook};

pub struct Endpoints {
    pub smtp: Vec<Endpoint>,
    pub lmtp: Vec<Endpoint>,
    pub http: Vec<Endpoint>,
    pub policy: Vec<Endpoint>,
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
    folder.mark_moved_to(settings.config.store.database().as_deref())?;
    remember_domain(&tasks.service)?;
    tracing::info!(store = %settings.location(), is_new, "store opened");
    webhook::enlist(&tasks.service)?;

    // Lookups have threads of their own, so that they never queue behind a burst of mail.
    let (mail, lookups) = (Runtime::new()?, Runtime::new()?);
    let served = mail.block_on(async {
        let served = serve(&tasks, lookups.handle(), folder, endpoints).await;
        tasks.finish().await;
        served
    });
    // A message that is still being read was deferred, and nothing waits for it.
    mail.shutdown_background();
    served?;
    tracing::info!("stopped");
    Ok(())
}

/// So that `return-path` gives the same answer after a service that had `--domain` has stopped.
fn remember_domain(service: &Service) -> store::Result<()> {
    match service.config.domains.first() {
        Some(domain) if service.store.get(BOUNCE_DOMAIN, &())?.as_ref() != Some(domain) => {
            service.store.write(|transaction| transaction.put(BOUNCE_DOMAIN, &(), domain))
        }
        _ => Ok(()),
    }
}

async fn serve(tasks: &Tasks, lookups: &Handle, folder: &DataFolder, endpoints: Endpoints) -> anyhow::Result<()> {
    let Tasks { service, running, stop } = tasks;
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut hang_up = signal(SignalKind::hangup())?;

    let intake = Arc::new(Intake::start(service.clone(), stop.clone())?);
    let mail_server = smtp::Server::new(&service.config, folder.path(), intake.clone())?;
    running.spawn(control::Listener::bind(folder)?.serve(service.clone(), stop.clone()));
    for (name, protocol, endpoints) in
        [("smtp", Protocol::Smtp, endpoints.smtp), ("lmtp", Protocol::Lmtp, endpoints.lmtp)]
    {
        for endpoint in endpoints {
            smtp::check_endpoint(&service.config, &endpoint)?;
            running.spawn(mail_server.clone().serve(protocol, listen(name, endpoint).await?, stop.clone()));
        }
    }
    if !endpoints.http.is_empty() {
        let api = http::Server::new(service.clone(), intake, folder.path())?;
        for endpoint in endpoints.http {
            let listener = lookups.spawn(listen("http", endpoint)).await??;
            running.spawn_on(api.clone().serve(listener, stop.clone()), lookups);
        }
    }
    for endpoint in endpoints.policy {
        let listener = lookups.spawn(listen("policy", endpoint)).await??;
        running.spawn_on(postfix_policy::serve(service.clone(), listener, stop.clone()), lookups);
    }
    start_background_work(tasks);
    tracing::info!("ready");

    loop {
        tokio::select! {
            _ = terminate.recv() => return Ok(()),
            _ = interrupt.recv() => return Ok(()),
            _ = hang_up.recv() => {
                log_reload("rules", service.reload_rules());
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

fn start_background_work(tasks: &Tasks) {
    let mut scheduler = Scheduler::new(&tasks.service);
    tasks.repeat("scheduler", scheduler::TICK, move |service| {
        // Another node may have rotated them.
        service.refresh_signing_keys()?;
        Ok(scheduler.tick(service)?)
    });
    let unlogged = alerter::Unlogged::default();
    webhook::start(tasks, &unlogged);
    alerter::start(tasks, unlogged);
    let stop = tasks.stop.clone();
    tasks.repeat("retention", MINUTE * 10, move |service| Ok(retention::sweep(service, &|| !stop.is_cancelled())?));
}
