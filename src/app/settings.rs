//! What every command starts from: the configuration, the data folder and the clock.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use toml::Spanned;

use super::{App, random_secret};
use crate::config::{Config, DataFolder, fault_at};
use crate::model::Clock;
use crate::store::{Database, Location};
use crate::trust::SigningKey;

const SYSTEM_CONFIG: &str = "/etc/bouncebox/bouncebox.toml";
const SYSTEM_DATA: &str = "/var/lib/bouncebox";

#[derive(Debug, Clone)]
pub struct Settings {
    pub config: Config,
    pub has_config_file: bool,
    pub folder: DataFolder,
    pub location: Location,
    pub clock: Clock,
}

impl Settings {
    /// Without options these are the installed service's, or else the user's own.
    pub fn load(config_file: Option<PathBuf>, data: Option<PathBuf>, clock: Clock) -> anyhow::Result<Self> {
        let if_present = |path: &str| Some(PathBuf::from(path)).filter(|path| path.try_exists().unwrap_or(true));
        // With --data alone the system's file stays out: it could name the production database.
        let config_file = config_file.or_else(|| if_present(SYSTEM_CONFIG).filter(|_| data.is_none()));
        let (config, database) = config_file.as_deref().map(read_config).transpose()?.unwrap_or_default();
        let data = data
            .or_else(|| if_present(SYSTEM_DATA))
            .or_else(|| Some(dirs::data_dir()?.join("bouncebox")))
            .context("there is no home folder to keep the store in: give --data")?;
        let folder = DataFolder::new(&data)?;
        let location = database.map_or_else(|| Location::Sled(folder.path().into()), Location::Postgres);
        Ok(Self { config, has_config_file: config_file.is_some(), folder, location, clock })
    }

    /// Creates the store unless there is one, and says whether it did. For sled, hold the folder's lock.
    pub fn create_store(&self) -> anyhow::Result<bool> {
        self.check_not_moved()?;
        let is_new = self.location.create(SigningKey::new(random_secret()?, self.clock.now()))?;
        if is_new && self.location.database().is_none() {
            self.folder.mark_moved_to(None)?;
        }
        Ok(is_new)
    }

    /// For sled, hold the folder's lock.
    pub fn open(&self) -> anyhow::Result<App> {
        self.check_not_moved()?;
        App::open(&self.location, self.config.clone(), self.clock)
    }

    /// After a move, the store in the folder is out of date. If there is none, a configuration may ask for a new one.
    fn check_not_moved(&self) -> anyhow::Result<()> {
        let moved_to = self.folder.moved_to().filter(|_| self.location.database().is_none());
        if let Some((database, mark)) = moved_to
            && (!self.has_config_file || self.location.has_store()?)
        {
            bail!(
                "the store has moved from {} to {database}: give the --config that names it. To move it back, restore \
                 a backup of it here. To use this folder as it is, delete {}",
                self.location,
                mark.display()
            );
        }
        Ok(())
    }
}

fn read_config(path: &Path) -> anyhow::Result<(Config, Option<Box<Database>>)> {
    let read = || {
        let (text, folder) = (std::fs::read_to_string(path)?, std::path::absolute(path)?.with_file_name(""));
        let mut config = Config::parse(&text)?;
        config.resolve_paths(&folder);
        let parse = |url: Spanned<String>| {
            Database::parse(url.get_ref(), &folder).map_err(|why| fault_at(&text, url.span(), why))
        };
        let database = config.store.url.take().map(parse).transpose()?;
        anyhow::Ok((config, database.map(Box::new)))
    };
    read().with_context(|| format!("the configuration in {}", path.display()))
}
