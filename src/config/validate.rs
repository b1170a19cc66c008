//! Checks a config against the printed form. Messages name keys, never values.

use serde_json::Value;
use tracing::warn;

use crate::error::config_error;

#[derive(Default)]
struct Findings {
    problems: Vec<String>,
    unknown_keys: Vec<String>,
    secrets: Vec<String>,
}

/// Also fills in the form's defaults. `hide` is given the values that are secret, before anything is logged.
pub fn validate(config: &mut Value, form: &Value, hide: impl FnOnce(Vec<String>)) -> anyhow::Result<()> {
    let mut findings = Findings::default();
    visit(config, form, "", &mut findings)?;
    hide(findings.secrets);
    for key in findings.unknown_keys {
        warn!("The config key {key:?} is unknown and has no effect");
    }
    // The walk gives better messages, but knows only some of the keywords that apply to an object.
    if findings.problems.is_empty()
        && let Err(error) = jsonschema::draft7::new(form)?.validate(config)
    {
        let place = error.instance_path().as_str().trim_start_matches('/').replace('/', ".");
        let subject = if place.is_empty() { "the config".to_owned() } else { format!("\"{place}\"") };
        findings.problems.push(error.masked_with(subject).to_string());
    }
    match findings.problems.as_slice() {
        [] => Ok(()),
        problems => Err(config_error(format!("The config is not valid: {}", problems.join("; ")))),
    }
}

/// Descends by hand into objects, so that a mistake inside a `oneOf` is reported against the chosen option.
fn visit(value: &mut Value, schema: &Value, path: &str, findings: &mut Findings) -> anyhow::Result<()> {
    if let (Value::String(secret), Value::Bool(true)) = (&*value, &schema["airbyte_secret"]) {
        findings.secrets.push(secret.clone());
    }
    if let Some(whole) = value.as_f64().filter(|number| number.fract() == 0.0 && schema["type"] == "integer") {
        *value = Value::from(whole as i64);
    }
    let inner_path = |key: &str| if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") };

    match (value, schema["oneOf"].as_array(), schema["properties"].as_object()) {
        (value @ Value::Object(_), Some(options), _) => {
            let choices: Vec<_> = options.iter().filter_map(|option| Some((discriminator(option)?, option))).collect();
            // Older configs do not say which option they hold, which its other required keys then tell.
            let implied = choices.iter().find(|((key, _), option)| {
                let required = option["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
                let others: Vec<_> = required.filter(|other| other != key).collect();
                value[key].is_null() && *key == "auth_type" && others.iter().all(|other| !value[other].is_null())
            });
            if let Some(((key, constant), _)) = implied {
                value[key] = (*constant).clone();
            }
            match choices.iter().find(|((key, constant), _)| value[key] == **constant) {
                Some((_, option)) => visit(value, option, path, findings)?,
                None => {
                    let key = choices.first().map_or("", |((key, _), _)| key);
                    let allowed: Vec<_> = choices.iter().map(|((_, constant), _)| constant.to_string()).collect();
                    findings.problems.push(format!("\"{}\" must be {}", inner_path(key), allowed.join(" or ")));
                }
            }
        }
        (Value::Object(members), None, Some(properties)) => {
            // Orchestrators send null, and forms send "", for what the user left out.
            members.retain(|key, member| {
                let has_default = properties.get(key).is_some_and(|property| property["default"].is_string());
                !(member.is_null() || (member == "" && has_default))
            });
            for (key, member) in members.iter_mut() {
                match properties.get(key) {
                    Some(property) => visit(member, property, &inner_path(key), findings)?,
                    None => findings.unknown_keys.push(inner_path(key)),
                }
            }
            let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
            for key in required.filter(|key| !members.contains_key(*key)) {
                findings.problems.push(format!("\"{}\" is required", inner_path(key)));
            }
            for (key, property) in properties.iter().filter(|(_, property)| !property["default"].is_null()) {
                members.entry(key).or_insert_with(|| property["default"].clone());
            }
        }
        (Value::Array(items), ..) if schema["items"]["properties"].is_object() => {
            for (index, item) in items.iter_mut().enumerate() {
                visit(item, &schema["items"], &inner_path(&index.to_string()), findings)?;
            }
        }
        (value, ..) => {
            if let Err(error) = jsonschema::draft7::new(schema)?.validate(value) {
                findings.problems.push(error.masked_with(format!("\"{path}\"")).to_string());
            }
        }
    }
    Ok(())
}

/// The key and constant that tell one option of a `oneOf` from the others.
fn discriminator(option: &Value) -> Option<(&str, &Value)> {
    option["properties"].as_object()?.iter().find_map(|(key, property)| Some((key.as_str(), property.get("const")?)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_rule_about_several_keys_holds_and_its_message_quotes_no_value() {
        let form = json!({"properties": {"key": {"type": "string"}, "user": {"type": "string"}}, "dependencies": {"key": ["user"]}});
        assert!(validate(&mut json!({"key": "s3cret", "user": "ann"}), &form, drop).is_ok());
        let message = validate(&mut json!({"key": "s3cret"}), &form, drop).unwrap_err().to_string();
        assert!(message.contains("\"user\" is a required property") && !message.contains("s3cret"), "{message}");
    }
}
