//! Agreeing on who is left, while more units may die.
//!
//! Each survivor greets all others and notes who answers. Then, in unit order, each sends its
//! proposal to all, and the others adopt it unless its sender is gone. After the turn of the first
//! unit that stays alive, all hold one proposal.

use std::future::poll_fn;

use bytemuck::{cast_slice, pod_collect_to_vec};

use crate::base::error::{ErrorExt, Result, error};
use crate::base::id::DataKey;
use crate::base::members::Members;
use crate::base::wait::{Origin, Reliance, Wait};
use crate::collective::stream::team::Team;
use crate::engine::failure::state::{Fate, WaitStatus, blame};
use crate::engine::waiting::wakers::WakeKey;
use crate::engine::watch::Watch;
use crate::sync::Relaxed;
use crate::transport::wire::codec::damaged;
use crate::transport::wire::message::Message;

const GREETING: u8 = 0;
const PROPOSAL: u8 = 1;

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
        // The team's ID serves as the messages' token, as no stream has that token.
        let key = |tag| DataKey {
            token: members.id,
            seq: wait.seq,
            tag,
        };
        let tell = |tag, body: &[u64]| {
            let message = Message::Data {
                key_hash: members.id,
                key: key(tag),
            };
            members
                .others()
                .for_each(|unit| engine.send(unit, &message, &[cast_slice(body)]))
        };
        let hear = |tag, from| {
            let mut watch = Watch::new(
                engine,
                wait,
                WakeKey::token(members.id, wait.seq),
                Some(from),
            );
            let take = || {
                // A unit's last message is delivered before the news of its fate. Reading the fate
                // first thus misses none.
                let fate = engine.fate_of(from);
                if let Some(refusal) = engine.refusal() {
                    return Some(Err(refusal));
                }
                if let Some(packet) = engine.take_data(key(tag), Some(from)) {
                    return Some(Ok(Some(packet)));
                }
                match fate? {
                    Fate::Failed(cause) => Some(Err(blame(&cause, members))),
                    Fate::Left | Fate::Died => Some(Ok(None)),
                }
            };
            engine
                .block_on(poll_fn(|cx| {
                    watch.poll(cx.waker(), take, |_| WaitStatus::Clear)
                }))
                .map_err(|error| error.at(wait))
        };
        // A survivor may be waiting for this unit on a team that lost nobody. The alarm fails that
        // wait, so that the survivor calls `shrink` too.
        let sound_alarm = |cause| {
            let alarm = Message::Alarm {
                team: members.id,
                cause,
            };
            members
                .others()
                .for_each(|unit| engine.send(unit, &alarm, &[]));
        };
        let unexplained = || {
            error!(
                PeerDied,
                "{} waits in `shrink`. Call it on every survivor.",
                members.call(engine.site().me)
            )
        };
        sound_alarm(Some(
            engine
                .admit(Some(members))
                .err()
                .unwrap_or_else(unexplained),
        ));
        tell(GREETING, &[]);
        // The new team's ID, then its units.
        let mut proposal = vec![engine.fresh_token()];
        let greeted = members.world_units().try_for_each(|unit| {
            if unit == engine.site().me || hear(GREETING, unit)?.is_some() {
                proposal.push(unit as u64);
            }
            Result::Ok(())
        });
        sound_alarm(None);
        greeted?;
        for unit in members.world_units() {
            if unit == engine.site().me {
                tell(PROPOSAL, &proposal);
            } else if let Some(packet) = hear(PROPOSAL, unit)? {
                proposal = pod_collect_to_vec(&packet);
            }
        }
        let world: Box<[u32]> = proposal.iter().skip(1).map(|&unit| unit as u32).collect();
        let me = world
            .iter()
            .position(|&unit| unit as usize == engine.site().me)
            .ok_or_else(damaged)?;
        let survivors = Members::new(
            proposal[0],
            format!("{}/survivors", self.name()),
            me,
            world,
            &engine.site().nodes,
        );
        engine.note_recovery(&survivors);
        Ok(Team::new(engine.clone(), survivors).in_scope(self.scope))
    }
}
