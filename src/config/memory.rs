//! Fits the buffer to the container's memory limit.

use std::path::Path;

use tracing::{info, warn};

const DEFAULT_MIB: usize = 256;
/// What the process needs beside the buffer and its largest record.
const OVERHEAD_MIB: usize = 64;
const SMALLEST_MIB: usize = 4;
/// cgroup v1 spells "no limit" as a number near 2^63.
const NO_LIMIT: u64 = 1 << 60;

/// Returns the buffer's size in MiB, and logs it. `chosen` is the config's.
pub fn fit_buffer(chosen: Option<usize>) -> usize {
    let (buffer, note) = choose(chosen, limit_mib(Path::new("/")));
    match note {
        Note::Info(text) => info!("{text}"),
        Note::Warning(text) => warn!("{text}"),
    }
    buffer
}

enum Note {
    Info(String),
    Warning(String),
}

fn choose(chosen: Option<usize>, limit: Option<usize>) -> (usize, Note) {
    let wanted = chosen.unwrap_or(DEFAULT_MIB);
    let Some(limit) = limit else { return (wanted, Note::Info(format!("The buffer is {wanted} MiB"))) };
    // The other half is for large records.
    let fitting = (limit.saturating_sub(OVERHEAD_MIB) / 2).clamp(SMALLEST_MIB, DEFAULT_MIB);
    let fits = |buffer: usize| buffer + OVERHEAD_MIB <= limit;
    let of_limit = format!("the container's memory limit of {limit} MiB");
    let too_large =
        format!("buffer_size_mib is {wanted}, and with {OVERHEAD_MIB} MiB for the rest that does not fit {of_limit}");
    match chosen {
        // A form fills in the default, so it is no sign of a choice.
        Some(DEFAULT_MIB) if !fits(wanted) => (
            fitting,
            Note::Warning(format!("{too_large}. As that is the default, the buffer is {fitting} MiB instead")),
        ),
        Some(_) if !fits(wanted) => (
            wanted,
            Note::Warning(format!("{too_large}. The sync may be killed; remove the setting, or raise the limit")),
        ),
        None if !fits(fitting) => (
            fitting,
            Note::Warning(format!("The buffer is {fitting} MiB, but {of_limit} may be too low even for that")),
        ),
        None if fitting < wanted => {
            (fitting, Note::Info(format!("The buffer is {fitting} MiB, lowered to fit {of_limit}")))
        }
        _ => (wanted, Note::Info(format!("The buffer is {wanted} MiB, within {of_limit}"))),
    }
}

/// The lowest limit on this process's cgroup or one above it, in either version of cgroups.
///
/// A container that sees the host's path for its cgroup has that cgroup mounted as the root, which is the last place tried.
fn limit_mib(root: &Path) -> Option<usize> {
    let memberships = std::fs::read_to_string(root.join("proc/self/cgroup")).ok()?;
    let limits = memberships.lines().filter_map(|membership| {
        let (controllers, group) = membership.split_once(':')?.1.split_once(':')?;
        let (mount, file) = match controllers {
            "" => ("sys/fs/cgroup", "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => {
                ("sys/fs/cgroup/memory", "memory.limit_in_bytes")
            }
            _ => return None,
        };
        let limit_of = |group: &Path| -> Option<u64> {
            std::fs::read_to_string(root.join(mount).join(group).join(file)).ok()?.trim().parse().ok()
        };
        Path::new(group.trim_start_matches('/')).ancestors().filter_map(limit_of).min()
    });
    limits.min().filter(|&bytes| bytes < NO_LIMIT).and_then(|bytes| usize::try_from(bytes >> 20).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit_with(memberships: &str, files: &[(&str, &str)]) -> Option<usize> {
        let root = tempfile::tempdir().unwrap();
        let files = files.iter().map(|(path, content)| (format!("sys/fs/cgroup/{path}"), *content));
        for (path, content) in files.chain([("proc/self/cgroup".to_owned(), memberships)]) {
            let path = root.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, format!("{content}\n")).unwrap();
        }
        limit_mib(root.path())
    }

    #[test]
    fn finds_the_lowest_limit_in_either_version() {
        assert_eq!(limit_with("0::/", &[("memory.max", "268435456")]), Some(256));
        assert_eq!(limit_with("0::/", &[("memory.max", "max")]), None);
        let nested = [("pod/memory.max", "134217728"), ("pod/app/memory.max", "max"), ("other/memory.max", "1048576")];
        assert_eq!(limit_with("0::/pod/app", &nested), Some(128));

        let hybrid = "5:cpu:/\n4:memory:/docker/abc\n0::/";
        assert_eq!(limit_with(hybrid, &[("memory/memory.limit_in_bytes", "536870912")]), Some(512));
        assert_eq!(limit_with(hybrid, &[("memory/docker/abc/memory.limit_in_bytes", "9223372036854771712")]), None);
    }

    #[test]
    fn lowers_only_the_default_and_warns_of_what_cannot_fit() {
        for (chosen, limit, expected, warns) in [
            (None, None, 256, false),
            (None, Some(2048), 256, false),
            (None, Some(256), 96, false),
            (None, Some(32), 4, true),
            (Some(256), Some(256), 96, true),
            (Some(256), Some(320), 256, false),
            (Some(192), Some(256), 192, false),
            (Some(193), Some(256), 193, true),
            (Some(4096), None, 4096, false),
        ] {
            let (buffer, note) = choose(chosen, limit);
            assert_eq!((buffer, matches!(note, Note::Warning(_))), (expected, warns), "{chosen:?} in {limit:?}");
            let (Note::Info(text) | Note::Warning(text)) = note;
            assert!(text.contains(&format!("is {expected}")), "{text}");
        }
    }
}
