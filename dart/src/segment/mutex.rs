//! A ticket lock on the team's first unit.

use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use super::reach::Piece;
use super::share::ShareAccess;
use super::shared::SharedSegment;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::id::AllocId;
use crate::base::mishap::Mishap;
use crate::engine::trouble::blame;
use crate::matching::team::Team;
use crate::memory::word::Op;
use crate::wire::codec::{Field, decode};

const NEXT_TICKET: usize = 0;
const NOW_SERVING: usize = 1;
/// Set by the one unit that may write the cause.
const CAUSE_CLAIMED: usize = 2;
const CAUSE: Piece = Piece { unit: 0, offset: 3, len: 128 };
/// In `NOW_SERVING`, once the cause can be read.
const POISONED: u64 = 1 << 63;

/// A lock that one thread of one unit holds at a time, granted in the order of asking.
///
/// ```
/// dart::run_in_process(2, |ctx| {
///     let printer = dart::GlobalMutex::new(ctx.team(), "printer")?;
///     printer.lock(|| {
///         println!("unit {} has the printer", ctx.team().unit());
///         Ok(())
///     })
/// })
/// .unwrap();
/// ```
#[derive(Debug)]
pub struct GlobalMutex {
    segment: SharedSegment<u64>,
    words: ShareAccess<'static, u64>,
}

impl GlobalMutex {
    /// Collective, matched by `id`; any thread.
    #[track_caller]
    pub fn new(team: &Team, id: impl Into<AllocId>) -> Result<Self> {
        let len = if team.unit() == 0 { CAUSE.offset + CAUSE.len } else { 0 };
        let segment = SharedSegment::new(team, id, Ok(len), &[crate::Arg::shown("kind of allocation", 0, &"a mutex")])?;
        Ok(GlobalMutex { words: segment.access(), segment })
    }

    /// One-sided; any thread. Runs `work` with the lock held. If it panics or returns an error, what the lock guards may
    /// be half changed, so all other calls of `lock` fail with its message.
    #[track_caller]
    pub fn lock<R, E: From<Error> + Debug>(
        &self,
        work: impl FnOnce() -> std::result::Result<R, E>,
    ) -> std::result::Result<R, E> {
        self.acquire()?;
        let engine = self.segment.team().engine();
        match catch_unwind(AssertUnwindSafe(work)) {
            Ok(Ok(value)) => {
                self.words.fetch(0, NOW_SERVING, Op::Add, 1)?;
                engine.bell.ring();
                Ok(value)
            }
            Ok(Err(error)) => {
                self.poison(&Mishap::of_error(&error).text);
                Err(error)
            }
            Err(panic) => {
                self.poison(&Mishap::of_panic(&*panic).text);
                resume_unwind(panic)
            }
        }
    }

    #[track_caller]
    fn acquire(&self) -> Result<()> {
        let ticket = self.words.fetch(0, NEXT_TICKET, Op::Add, 1)?;
        // A ticket that is given up would block all later ones.
        let serving = self.words.wait_until(0, NOW_SERVING, |serving| serving == ticket || serving & POISONED != 0);
        if serving.inspect_err(|error| self.poison(error.message()))? & POISONED == 0 {
            return Ok(());
        }
        let mut cause = [0; CAUSE.len];
        self.words.get_pieces([CAUSE], &mut cause)?;
        let error = blame(&decode(bytemuck::cast_slice(&cause))?, self.segment.team().members());
        Err(error.at(format_args!("mutex {} is poisoned", self.segment.id())))
    }

    /// If a unit has died or the first cannot be reached, the waiters learn that by themselves.
    fn poison(&self, text: &str) {
        let team = self.segment.team();
        let cause = team.engine().failure_in(team.members(), text.chars().take(240).collect::<String>().into());
        if cause.kind() == ErrorKind::PeerDied {
            return;
        }
        let mut cause = cause.encoded();
        cause.resize(CAUSE.len * 8, 0);
        if self.words.fetch(0, CAUSE_CLAIMED, Op::Replace, 1).is_ok_and(|claimed| claimed == 0) {
            let written = self.words.put_pieces([CAUSE], &bytemuck::pod_collect_to_vec(&cause));
            let _ = written.and_then(|()| self.words.fetch(0, NOW_SERVING, Op::Or, POISONED));
        }
    }
}
