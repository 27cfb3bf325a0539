//! Sending from one unit to another. What one `send` sends is a *letter*.
//!
//! A letter leaves at once, and waits in the receiver's engine (`engine/matching/letters.rs`). So no
//! send waits for its own receive. Only a sender that runs far ahead is held back, by credit.
//!
//! Of long data for a far unit, only the envelope leaves at first. If a receive is waiting, it answers
//! with the tag of a direct transfer. Otherwise the engine asks for the bytes as a message.

mod discard;
mod receive;
mod send;
#[cfg(feature = "serde")]
mod serialized;

use std::future::poll_fn;

use crate::base::error::{ErrorExt, Result};
use crate::base::id::{AllocId, DataKey, Space, StreamKey};
use crate::base::wait::{Origin, Reliance, Standing, Wait};
use crate::base::within::Within;
use crate::collective::stream::team::Team;
use crate::engine::failure::state::WaitStatus;
use crate::engine::waiting::wakers::WakeKey;
use crate::engine::watch::Watch;
use crate::transport::wire::packet::Packet;

/// One send or receive.
struct Correspondence {
    team: Team,
    /// The name, and the other unit in the world team.
    key: (StreamKey, usize),
    origin: Origin,
    standing: Standing,
}

impl Correspondence {
    fn begin(team: &Team, unit: usize, id: AllocId, origin: Origin) -> Result<Self> {
        let engine = team.engine();
        let name = team.key(Space::Letter, id);
        engine
            .step(origin, Some(&name.id))
            .and_then(|()| engine.admit(None))
            .and_then(|()| team.check_unit("the other side", unit))
            .map_err(|error| {
                error.at(Wait::outside(
                    team.members(),
                    Some(&name),
                    origin,
                    Reliance::Team,
                ))
            })?;
        Ok(Correspondence {
            team: team.clone(),
            key: (name, team.members().world_unit(unit)),
            origin,
            standing: Standing::Inside(Within::current().failure_scope),
        })
    }

    fn peer(&self) -> usize {
        self.key.1
    }

    fn wait(&self, reliance: Reliance) -> Wait<'_> {
        Wait {
            standing: self.standing,
            owner: self.team.scope,
            ..Wait::outside(
                self.team.members(),
                Some(&self.key.0),
                self.origin,
                reliance,
            )
        }
    }

    /// Waits until `take` finds something.
    async fn await_some<T>(
        &self,
        key: WakeKey,
        reliance: Reliance,
        take: impl Fn() -> Option<T>,
    ) -> Result<T> {
        let mut watch = Watch::new(
            self.team.engine(),
            self.wait(reliance),
            key,
            Some(self.peer()),
        );
        let found = poll_fn(|cx| watch.poll(cx.waker(), || take().map(Ok), |_| WaitStatus::Clear));
        found.await.map_err(|error| error.at(self.wait(reliance)))
    }

    /// The other unit's next message about bytes that follow.
    async fn await_under(&self, key: DataKey) -> Result<Packet> {
        let take = || self.team.engine().take_data(key, Some(self.peer()));
        self.await_some(WakeKey::token(key.token, key.seq), Reliance::Service, take)
            .await
    }
}
