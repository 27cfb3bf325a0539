//! Keeping DASH's writers of one file apart. Those that replace it take turns, and a series keeps
//! all others out.

use std::io;
use std::path::Path;
use std::time::Duration;

use dart::{Error, Result};

use crate::io::draft::{fresh_token, hidden_beside};
use crate::io::failure::{cannot, in_use, refused};
use crate::io::lease::Lease;

/// How long to wait for a turn. A turn lasts for one rename, so a writer that holds it this long
/// must be suspended.
const LONGEST_TURN: Duration = Duration::from_secs(60);
const SERIES_LEASE: &str = "series";

/// Keeps other writers from publishing between this one's last look at the file and its rename.
pub(super) fn await_turn(target: &Path) -> Result<Lease> {
    let path = hidden_beside(target, "lock");
    let start = dart::thread::now();
    loop {
        match Lease::take(&path, fresh_token()).map_err(cannot("replace", target))? {
            Some(turn) => return Ok(turn),
            None if dart::thread::now() - start > LONGEST_TURN => return Err(in_use(target)),
            None => dart::thread::sleep(Duration::from_millis(1)),
        }
    }
}

pub(super) fn claim_for_series(target: &Path) -> Result<Lease> {
    let taken = Lease::take(&hidden_beside(target, SERIES_LEASE), fresh_token())
        .map_err(cannot("write", target))?;
    taken.ok_or_else(|| of_a_series(target))
}

pub(super) fn check_no_series(target: &Path) -> Result<()> {
    let path = hidden_beside(target, SERIES_LEASE);
    match Lease::is_alive(&path).map_err(cannot("write", target))? {
        true => Err(of_a_series(target)),
        false => Ok(()),
    }
}

pub(super) fn of_a_series(target: &Path) -> Error {
    let cure = "Drop that `Series` or let its job end, or use another file.";
    refused(
        io::ErrorKind::ResourceBusy,
        format!("a series is being written to {target:?}. {cure}"),
    )
}
