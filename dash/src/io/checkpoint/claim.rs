//! Who may save to a directory. One job holds a lease on it, the *claim*, until the job ends. Each
//! save takes a second lease, so that only one of the job's teams saves at a time. Only a team's
//! unit 0 takes leases.
//!
//! A job that is suspended can lose its leases at any point, and wake up later. Three rules keep it
//! harmless:
//! - Its successor first removes its scratch directory, so it has nothing left to publish.
//! - It removes only what it listed before it last found its leases intact, which cannot be the
//!   successor's.
//! - It takes the claim back only if nobody has saved meanwhile.

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use dart::internal::TeamExt;
use dart::{Error, Result, Team};

use super::directory::{Directory, ScratchDirectory};
use crate::io::draft::fresh_token;
use crate::io::failure::{cannot, notice, refused};
use crate::io::lease::Lease;

const JOB_LEASE: &str = ".claim";
const SAVE_LEASE: &str = ".saving";
/// Each claim needs a thread to renew it, so a unit keeps only this many: those that it used last.
const MAX_CLAIMS: usize = 32;
/// In a job that survives deaths, how long a save waits for the lease of an earlier save, whose
/// unit may be dying.
const LONGEST_DEATH: Duration = Duration::from_secs(30);

#[derive(Clone)]
struct Claim {
    /// That of the lease.
    path: PathBuf,
    /// `None` once it is lost.
    lease: Option<Arc<Lease>>,
    /// The newest checkpoint that this unit has seen while it held the lease.
    newest: Option<u64>,
}

/// A unit's claims, least recently used first. They end with its `run`.
#[derive(Default)]
struct Claims(Mutex<VecDeque<Claim>>);

impl Claims {
    fn lock(&self) -> MutexGuard<'_, VecDeque<Claim>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn find(&self, path: &Path) -> Option<Claim> {
        self.lock().iter().find(|claim| claim.path == path).cloned()
    }

    fn keep(&self, path: &Path, lease: Option<&Arc<Lease>>, newest: Option<u64>) {
        let mut claims = self.lock();
        claims.retain(|other| other.path != path);
        claims.push_back(Claim {
            path: path.to_owned(),
            lease: lease.cloned(),
            newest,
        });
        if claims.len() > MAX_CLAIMS {
            claims.pop_front();
        }
    }
}

/// Claims `directory` for the job of `team`, unless it has done so.
pub(super) fn claim(team: &Team, directory: &Directory) -> Result<Arc<Lease>> {
    let claims = team.unit_state::<Claims>();
    let path = std::path::absolute(directory.0.join(JOB_LEASE))
        .map_err(cannot("write in", &directory.0))?;
    let mut newest_when_lost = None;
    if let Some(Claim { lease, newest, .. }) = claims.find(&path) {
        if let Some(lease) = lease
            && is_held(&lease)?
        {
            claims.keep(&path, Some(&lease), newest);
            return Ok(lease);
        }
        // The directory was removed and made anew, or another job took over while this one was
        // suspended.
        claims.keep(&path, None, newest);
        newest_when_lost = Some(newest);
    }

    let (lease, scratches) = loop {
        let newest = directory.newest()?;
        let taken = Lease::take(&path, team.job_id()).map_err(cannot("write in", &directory.0))?;
        let lease = Arc::new(taken.ok_or_else(|| of_another_job(&directory.0))?);
        let scratches = directory.scratches()?;
        if is_held(&lease)? {
            break (lease, scratches);
        }
        newest_when_lost.get_or_insert(newest);
    };
    // Another team of this job may be saving.
    for scratch in scratches
        .iter()
        .filter(|scratch| !ScratchDirectory::is_of(team.job_id(), scratch))
    {
        let _ = directory.discard(scratch, team.job_id());
    }
    let newest = directory.newest()?;
    if let Some(known) = newest_when_lost
        && newest.is_some()
        && newest != known
    {
        claims.keep(&path, None, known);
        return Err(overtaken(&directory.0));
    }
    claims.keep(&path, Some(&lease), newest);
    Ok(lease)
}

fn is_held(lease: &Lease) -> Result<bool> {
    lease.is_held().map_err(cannot("read", lease.path()))
}

/// The right to make one save. Dropping it lets the next begin.
pub(super) struct ClaimTurn<'a> {
    team: &'a Team,
    directory: &'a Directory,
    /// The path of the job's lease.
    job: PathBuf,
    save: Lease,
}

impl<'a> ClaimTurn<'a> {
    pub fn take(team: &'a Team, directory: &'a Directory) -> Result<Self> {
        let job = claim(team, directory)?.path().to_owned();
        let path = directory.0.join(SAVE_LEASE);
        let start = dart::thread::now();
        loop {
            match Lease::take(&path, fresh_token()).map_err(cannot("write in", &directory.0))? {
                Some(save) => {
                    return Ok(Self {
                        team,
                        directory,
                        job,
                        save,
                    });
                }
                None if team.info().survives_failures
                    && dart::thread::now() - start < LONGEST_DEATH =>
                {
                    dart::thread::sleep(Duration::from_millis(1));
                }
                None => return Err(of_another_team(&directory.0)),
            }
        }
    }

    /// Clears away what other saves left, and makes an empty scratch directory. Returns its token.
    pub fn begin(&self) -> Result<u64> {
        let leftovers = self.directory.scratches()?;
        self.confirm()?;
        for leftover in leftovers {
            // The next save tries again.
            let _ = self.directory.discard(&leftover, self.team.job_id());
        }
        let scratch = ScratchDirectory::fresh(self.team.job_id());
        self.directory.begin(scratch)?;
        Ok(scratch.token)
    }

    /// Makes `scratch` the newest checkpoint and returns its number. Of the intact ones, `keep`
    /// stay.
    pub fn publish(
        self,
        scratch: ScratchDirectory,
        manifest: &str,
        keep: usize,
        damaged: &[u64],
    ) -> Result<u64> {
        let job = self.confirm()?;
        let number = match self.directory.publish(scratch, manifest) {
            Err(error)
                if error.io_kind() == Some(io::ErrorKind::NotFound)
                    && self.directory.0.exists() =>
            {
                // Only a successor removes the scratch directory.
                return Err(of_another_job(&self.directory.0));
            }
            published => published?,
        };
        self.team
            .unit_state::<Claims>()
            .keep(&self.job, Some(&job), Some(number));
        drop(job);
        if let Err(error) = self.prune(keep, damaged) {
            notice(format_args!(
                "checkpoint {number} is saved, but an old one remains: {error}"
            ));
        }
        Ok(number)
    }

    fn prune(&self, keep: usize, damaged: &[u64]) -> Result<()> {
        let surplus = self.directory.surplus(keep, damaged)?;
        self.confirm()?;
        for old in surplus {
            self.directory.discard(&old, self.team.job_id())?;
        }
        Ok(())
    }

    /// Fails if another job or team has taken a lease over, which can happen while this process is
    /// suspended.
    fn confirm(&self) -> Result<Arc<Lease>> {
        let known = self
            .team
            .unit_state::<Claims>()
            .find(&self.job)
            .and_then(|claim| claim.lease);
        // The units of a job share its lease, so its file may also be gone because another of them
        // has let go.
        if let Some(lease) = known
            && !is_held(&lease)?
            && self.job.exists()
        {
            return Err(of_another_job(&self.directory.0));
        }
        let job = claim(self.team, self.directory)?;
        if !is_held(&self.save)? {
            return Err(of_another_team(&self.directory.0));
        }
        Ok(job)
    }
}

fn overtaken(directory: &Path) -> Error {
    let message = format!(
        "this job has lost its claim on {directory:?}, and another has saved checkpoints there \
         since. Start it again to resume from those, or save to another directory."
    );
    refused(io::ErrorKind::ResourceBusy, message)
}

fn of_another_job(directory: &Path) -> Error {
    let cure = "Give each job a directory of its own, or let the other end first.";
    refused(
        io::ErrorKind::ResourceBusy,
        format!("another running job saves checkpoints in {directory:?}. {cure}"),
    )
}

fn of_another_team(directory: &Path) -> Error {
    let cure = "Give each a directory of its own, or let them save in turn.";
    let message = format!("another team or thread is saving a checkpoint in {directory:?}. {cure}");
    refused(io::ErrorKind::ResourceBusy, message)
}
