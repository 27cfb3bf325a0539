//! Who may save to a directory. One job holds a lease on it, the *claim*, until the job ends. Each save takes a second
//! lease, so that only one of the job's teams saves at a time. Only a team's unit 0 takes leases.

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use dart::{Error, Result, Team};

use crate::io::draft::fresh_token;
use crate::io::failure::{cannot, refused};
use crate::io::lease::Lease;

const JOB_LEASE: &str = ".claim";
const SAVE_LEASE: &str = ".saving";
/// Each claim needs a thread to renew it, so a unit keeps only this many: those that it used last.
const MAX_CLAIMS: usize = 32;
/// In a job that survives deaths, how long a save waits for the lease of an earlier save, whose unit may be dying.
const LONGEST_DEATH: Duration = Duration::from_secs(30);

/// A unit's claims, least recently used first. They end with its `run`.
#[derive(Default)]
struct Claims(Mutex<VecDeque<Arc<Lease>>>);

impl Claims {
    fn lock(&self) -> MutexGuard<'_, VecDeque<Arc<Lease>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn find(&self, path: &Path) -> Option<Arc<Lease>> {
        self.lock().iter().find(|claim| claim.path() == path).cloned()
    }

    fn keep(&self, claim: &Arc<Lease>) {
        let mut claims = self.lock();
        claims.retain(|other| !Arc::ptr_eq(other, claim));
        claims.push_back(claim.clone());
        if claims.len() > MAX_CLAIMS {
            claims.pop_front();
        }
    }
}

/// Claims `directory` for the job of `team`, unless it has done so.
pub(super) fn claim(team: &Team, directory: &Path) -> Result<Arc<Lease>> {
    let claims = team.unit_state::<Claims>();
    let take = || -> io::Result<_> {
        let path = std::path::absolute(directory.join(JOB_LEASE))?;
        match claims.find(&path) {
            Some(claim) if claim.is_held()? => return Ok(Some(claim)),
            // The directory was removed and made anew, or another job took over while this one was suspended.
            Some(lost) => claims.lock().retain(|claim| !Arc::ptr_eq(claim, &lost)),
            None => {}
        }
        Ok(Lease::take(&path, team.job_id())?.map(Arc::new))
    };
    let claim = take().map_err(cannot("write in", directory))?.ok_or_else(|| of_another_job(directory))?;
    claims.keep(&claim);
    Ok(claim)
}

/// The right to make one save. Dropping it lets the next begin.
pub(super) struct Turn {
    directory: PathBuf,
    job: Arc<Lease>,
    save: Lease,
}

impl Turn {
    pub fn take(team: &Team, directory: &Path) -> Result<Self> {
        let (job, start) = (claim(team, directory)?, dart::thread::now());
        loop {
            match Lease::take(&directory.join(SAVE_LEASE), fresh_token()).map_err(cannot("write in", directory))? {
                Some(save) => return Ok(Self { directory: directory.to_owned(), job, save }),
                None if team.info().survives_failures && dart::thread::now() - start < LONGEST_DEATH => {
                    dart::thread::sleep(Duration::from_millis(1));
                }
                None => return Err(of_another_team(directory)),
            }
        }
    }

    /// Fails if another job or team has taken the lease over, which can happen while this process is suspended.
    pub fn confirm(&self) -> Result<()> {
        let is_held = |lease: &Lease| lease.is_held().map_err(cannot("read", lease.path()));
        match is_held(&self.save)? {
            true => Ok(()),
            false if is_held(&self.job)? => Err(of_another_team(&self.directory)),
            false => Err(of_another_job(&self.directory)),
        }
    }
}

fn of_another_job(directory: &Path) -> Error {
    let cure = "Give each job a directory of its own, or let the other end first.";
    refused(io::ErrorKind::ResourceBusy, format!("another running job saves checkpoints in {directory:?}. {cure}"))
}

fn of_another_team(directory: &Path) -> Error {
    let cure = "Give each a directory of its own, or let them save in turn.";
    let message = format!("another team or thread is saving a checkpoint in {directory:?}. {cure}");
    refused(io::ErrorKind::ResourceBusy, message)
}
