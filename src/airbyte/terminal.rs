//! stderr, which is used only when it is a terminal: the platform logs each line of it as an error.

use std::io::{IsTerminal, Write};
use std::sync::{LazyLock, Mutex, PoisonError};

use indicatif::ProgressBar;

static PROGRESS: Mutex<Option<ProgressBar>> = Mutex::new(None);
static SHOWS_STDOUT: LazyLock<bool> = LazyLock::new(|| std::io::stdout().is_terminal());

pub fn shows_stdout() -> bool {
    *SHOWS_STDOUT
}

/// Keeps a bar below whatever is printed. The one before it is wiped.
pub fn keep_below(bar: Option<ProgressBar>) {
    if let Some(old) = std::mem::replace(&mut *PROGRESS.lock().unwrap_or_else(PoisonError::into_inner), bar) {
        old.finish_and_clear();
    }
}

pub fn above_progress<T>(print: impl FnOnce() -> T) -> T {
    let bar = PROGRESS.lock().unwrap_or_else(PoisonError::into_inner).clone();
    match bar {
        Some(bar) => bar.suspend(print),
        None => print(),
    }
}

/// What is not ours in `text` must have been made `printable`.
pub fn print(text: &str) {
    if std::io::stderr().is_terminal() {
        let _ = above_progress(|| writeln!(std::io::stderr(), "{text}"));
    }
}

/// Spells out the characters that would move the cursor, change colours or reorder a line.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}
