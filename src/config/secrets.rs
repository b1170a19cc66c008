//! `--secret`: config values from the environment or a file. Only the command line can ask for them.

use std::path::Path;

use serde_json::{Map, Value};

use super::read_text_file;
use crate::error::config_error;

/// Sets the key of each `KEY=env:NAME` or `KEY=file:PATH`, and returns the values.
pub fn insert(config: &mut Value, options: &[String]) -> anyhow::Result<Vec<String>> {
    let insert_one = |option: &String| {
        let (key, secret) = read(option)?;
        let mut slot = &mut *config;
        for part in key.split('.') {
            if slot.is_null() {
                *slot = Map::new().into();
            }
            let members = slot.as_object_mut().ok_or_else(|| {
                config_error(format!("--secret cannot set {key:?}, as what would hold {part:?} is not an object"))
            })?;
            slot = members.entry(part).or_insert(Value::Null);
        }
        *slot = secret.as_str().into();
        Ok(secret)
    };
    options.iter().map(insert_one).collect()
}

/// The names of the variables that `options` read.
pub fn variables(options: &[String]) -> Vec<String> {
    options.iter().filter_map(|option| option.split_once('=')?.1.strip_prefix("env:")).map(str::to_owned).collect()
}

fn read(option: &str) -> anyhow::Result<(&str, String)> {
    // The option is not repeated, as it may be the secret itself.
    let malformed = || config_error("--secret takes KEY=env:NAME or KEY=file:PATH, with dots between nested keys");
    let (key, source) =
        option.split_once('=').filter(|(key, _)| !key.split('.').any(str::is_empty)).ok_or_else(malformed)?;
    let secret = match source.split_once(':') {
        Some(("env", name)) => std::env::var(name).map_err(|_| {
            config_error(format!("--secret {key:?} needs the variable {name:?}, which is not set, or is not UTF-8"))
        })?,
        Some(("file", path)) => {
            let text = read_text_file(Path::new(path), "--secret")?;
            text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(&text).to_owned()
        }
        _ => return Err(malformed()),
    };
    // A CI system gives an empty variable for a secret that it does not have.
    match secret.is_empty() {
        true => Err(config_error(format!("--secret {key:?} is empty, as read from {source:?}"))),
        false => Ok((key, secret)),
    }
}
