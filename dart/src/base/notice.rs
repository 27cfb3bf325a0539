//! The runtime's lines on stderr.

use std::io::Write;

/// Prints one notice in one write, so that the lines of different units do not mix.
pub(crate) fn notice(text: impl std::fmt::Display) {
    let _ = std::io::stderr().write_all(format!("dash: {text}\n").as_bytes());
}
