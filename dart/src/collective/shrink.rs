//! A new team of the survivors. The engines agree on who those are (`engine/failure/agreement.rs`).

use std::future::poll_fn;

use crate::base::error::{ErrorExt, Result, error};
use crate::base::members::Members;
use crate::base::unit_list::UnitList;
use crate::base::wait::{Origin, Reliance, Wait};
use crate::collective::stream::team::Team;
use crate::engine::failure::state::{WaitStatus, blame};
use crate::engine::waiting::wakers::WakeKey;
use crate::engine::watch::Watch;
use crate::sync::Relaxed;
use crate::transport::wire::agreement::{AgreementKey, Decision};
use crate::transport::wire::codec::damaged;

impl Team {
    /// Collective among the survivors, on one thread of each: a new team of the units that have not
    /// died or left.
    ///
    /// Call it after an [`ErrorKind::PeerDied`](crate::ErrorKind). The old team's contexts no
    /// longer work; its arrays keep their local parts. A unit that dies meanwhile may be in the new
    /// team, whose first call then fails in the same way.
    ///
    /// ```
    /// let sizes = dart::Simulation::new(3).kill(0, 0).run(|ctx| {
    ///     assert!(ctx.barrier().is_err());
    /// #   if ctx.team().unit() == 0 { return Ok(0); }
    ///     ctx.team()
    ///         .shrink()?
    ///         .context("again")?
    ///         .all_reduce(1, |a, b| a + b)
    /// });
    /// assert_eq!(sizes.unwrap(), [2, 2]);
    /// ```
    #[track_caller]
    pub fn shrink(&self) -> Result<Team> {
        let engine = self.engine();
        let members = self.members();
        let mut wait = Wait::outside(members, None, Origin::here("shrink"), Reliance::Nobody);
        engine
            .step(wait.origin, None)
            .and_then(|()| engine.admit(None))
            .map_err(|error| error.at(wait))?;
        let _timed = engine.stopwatch(wait.origin);
        wait.seq = self.state.shrinks.fetch_add(1, Relaxed);
        let key = AgreementKey {
            team: members.id,
            seq: wait.seq,
        };
        let unexplained = || {
            error!(
                PeerDied,
                "{} waits in `shrink`. Call it on every survivor.",
                members.call(engine.site().me)
            )
        };
        let cause = engine
            .admit(Some(members))
            .err()
            .unwrap_or_else(unexplained);
        engine.attend_agreement(key, members, cause);

        let mut watch = Watch::new(engine, wait, WakeKey::NONE, None);
        let take = || {
            engine
                .refusal()
                .map(Err)
                .or_else(|| engine.decision_of(key).map(Ok))
        };
        let decision = engine.block_on(poll_fn(|cx| {
            watch.poll(cx.waker(), take, |_| WaitStatus::Clear)
        }));
        let Decision { token, absences } = decision.map_err(|error| error.at(wait))?;
        if let Some(cause) = absences.failure {
            return Err(blame(&cause, members).at(wait));
        }

        let present =
            (0..members.size()).filter(|unit| absences.units.binary_search(unit).is_err());
        let world: UnitList = present.map(|unit| members.world_unit(unit)).collect();
        let me = world.place_of(engine.site().me).ok_or_else(damaged)?;
        let survivors = Members::new(
            token,
            format!("{}/survivors", self.name()),
            me,
            world,
            &engine.site().nodes,
        );
        engine.note_recovery(&survivors);
        Ok(Team::new(engine.clone(), survivors).in_scope(self.scope))
    }
}
