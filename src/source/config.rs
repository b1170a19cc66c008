//! The source's config file, which the source may change, as when it renews a token.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Context;
use serde::Deserialize;
use serde_json::value::RawValue;
use tracing::info;

use crate::config::read_text_file;
use crate::error::config_error;

pub struct SourceConfig {
    path: PathBuf,
    pub text: String,
}

#[derive(Deserialize)]
struct Message {
    control: Control,
}

#[derive(Deserialize)]
struct Control {
    #[serde(rename = "connectorConfig")]
    update: Update,
}

#[derive(Deserialize)]
struct Update {
    config: Box<RawValue>,
}

impl SourceConfig {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let text = read_text_file(path, "source config")?;
        let problem = match serde_json::from_str::<&RawValue>(&text) {
            Ok(config) if config.get().starts_with('{') => return Ok(Self { path: path.to_owned(), text }),
            Ok(_) => "must hold a JSON object".to_owned(),
            Err(error) => format!("is not valid JSON: {error}"),
        };
        Err(config_error(format!("The source config file {} {problem}", path.display())))
    }

    /// For a CONTROL message. The old token may be void by now, so a new one that cannot be saved fails the sync.
    pub fn update(&mut self, message: &[u8]) -> anyhow::Result<()> {
        let Ok(Message { control }) = serde_json::from_slice(message) else { return Ok(()) };
        let config = control.update.config.get();
        if config.starts_with('{') && config != self.text.trim() {
            self.text = format!("{config}\n");
            self.replace_file()
                .with_context(|| format!("Cannot save the source's new config in {}", self.path.display()))?;
            info!("Saved the source's new config in {}", self.path.display());
        }
        Ok(())
    }

    /// In one step, so that a crash leaves the old config or the new. A link to it stays a link.
    fn replace_file(&self) -> std::io::Result<()> {
        let path = self.path.canonicalize()?;
        let directory = path.parent().unwrap_or(&path);
        let mut file = tempfile::NamedTempFile::new_in(directory)?;
        file.write_all(self.text.as_bytes())?;
        file.as_file().set_permissions(path.metadata()?.permissions())?;
        file.as_file().sync_all()?;
        file.persist(&path)?;
        std::fs::File::open(directory)?.sync_all()
    }
}
