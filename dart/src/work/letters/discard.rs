//! A fresh start for a team's sends and receives.

use crate::base::error::Result;
use crate::base::wait::{Origin, Reliance, Wait};
use crate::collective::call::Call;
use crate::collective::entry::EnterExt;
use crate::collective::stream::context::Context;
use crate::collective::stream::team::Team;

impl Context {
    /// Drops all [sends](Team::send) on this context's team that nobody has received, and fails the
    /// receives that still wait with [`Cancelled`](crate::ErrorKind::Cancelled). Collective.
    ///
    /// Call it between an attempt that has failed and the next. It includes the sends that are
    /// still on their way, and those of other threads, so no thread may send on the team meanwhile.
    ///
    /// ```
    /// dart::run_in_process(2, |ctx| {
    ///     let team = ctx.team();
    ///     let other = 1 - team.unit();
    ///     team.send(other, "guess", &[1])?;
    ///     ctx.discard_sends()?;
    ///     team.send(other, "guess", &[2])?;
    ///     assert_eq!(team.receive::<i32>(other, "guess")?, [2]);
    ///     Ok(())
    /// })
    /// .unwrap();
    /// ```
    #[track_caller]
    pub fn discard_sends(&self) -> Result<()> {
        let _entered = self.enter("discard_sends");
        let call = Call::new("discard_sends", &[]);
        let team = self.team();
        let arrived = see_letters_arrive(team, Origin::here("discard_sends"));
        call.check(self, arrived)?;
        team.engine().discard_letters_named(|name| {
            name.team == team.members().id && name.scope == team.scope
        });
        // No unit may send again before all have dropped what they hold.
        call.check(self, Ok(()))
    }
}

fn see_letters_arrive(team: &Team, origin: Origin) -> Result<()> {
    let engine = team.engine();
    let members = team.members();
    for unit in engine.addressees() {
        if members.unit_of(unit).is_some() {
            engine.await_arrivals_at(
                unit,
                Wait::outside(members, None, origin, Reliance::Service),
            )?;
        }
    }
    Ok(())
}
