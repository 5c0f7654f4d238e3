//! What every command starts from: the configuration, the data folder and the clock.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

use crate::config::Config;
use crate::data_folder::DataFolder;
use crate::service::{Service, new_signing_key};
use crate::store::Location;
use crate::time::Clock;

const SYSTEM_CONFIG: &str = "/etc/bouncebox/bouncebox.toml";
const SYSTEM_DATA: &str = "/var/lib/bouncebox";

#[derive(Debug, Clone)]
pub struct Settings {
    pub config: Config,
    pub has_config_file: bool,
    pub folder: DataFolder,
    pub clock: Clock,
}

impl Settings {
    /// Without options these are the installed service's, or else the user's own.
    pub fn load(config_file: Option<PathBuf>, data: Option<PathBuf>, clock: Clock) -> anyhow::Result<Self> {
        let if_present = |path: &str| Some(PathBuf::from(path)).filter(|path| path.try_exists().unwrap_or(true));
        // With --data alone the system's file stays out: it could name the production database.
        let config_file = config_file.or_else(|| if_present(SYSTEM_CONFIG).filter(|_| data.is_none()));
        let config = config_file.as_deref().map(read_config).transpose()?.unwrap_or_default();
        let data = data
            .or_else(|| if_present(SYSTEM_DATA))
            .or_else(|| Some(dirs::data_dir()?.join("bouncebox")))
            .context("there is no home folder to keep the store in: give --data")?;
        Ok(Self { config, has_config_file: config_file.is_some(), folder: DataFolder::new(&data)?, clock })
    }

    pub fn location(&self) -> Location {
        Location::new(self.folder.path(), &self.config.store)
    }

    /// Creates the store unless there is one, and says whether it did. For sled, hold the folder's lock.
    pub fn create_store(&self) -> anyhow::Result<bool> {
        self.check_not_moved()?;
        let is_new = self.location().create(new_signing_key(self.clock.now())?)?;
        if is_new && self.config.store.url.is_none() {
            self.folder.mark_moved_to(None)?;
        }
        Ok(is_new)
    }

    /// For sled, hold the folder's lock.
    pub fn open(&self) -> anyhow::Result<Service> {
        self.check_not_moved()?;
        Service::open(&self.location(), self.config.clone(), self.clock)
    }

    /// After a move, the store in the folder is out of date. If there is none, a configuration may ask for a new one.
    fn check_not_moved(&self) -> anyhow::Result<()> {
        let moved_to = self.folder.moved_to().filter(|_| self.config.store.url.is_none());
        if let Some((database, mark)) = moved_to
            && (!self.has_config_file || self.location().has_store()?)
        {
            bail!(
                "the store has moved from {} to {database}: give the --config that names it. To move it back, restore \
                 a backup of it here. To use this folder as it is, delete {}",
                self.location(),
                mark.display()
            );
        }
        Ok(())
    }
}

fn read_config(path: &Path) -> anyhow::Result<Config> {
    let read = || anyhow::Ok(Config::parse(&std::fs::read_to_string(path)?)?);
    let mut config = read().with_context(|| format!("the configuration in {}", path.display()))?;
    config.resolve_paths(std::path::absolute(path)?.parent().unwrap_or(path));
    Ok(config)
}
