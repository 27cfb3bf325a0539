//! Collective allocation: a local allocation, and one exchange of offsets in which the first unit
//! hands out the ID.

use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use super::map::SegmentMap;
use super::offers::{OfferSummary, Offers, PartOffer};
use super::parts::{KeptParts, Part, PartLens};
use crate::base::error::{ErrorExt, Result, error};
use crate::base::id::{AllocId, Space};
use crate::base::wait::{Origin, Reliance, Wait};
use crate::collective::stream::header::Header;
use crate::collective::stream::header::{Arg, Args, signature};

use crate::collective::stream::state::{Name, Stream, Turn};
use crate::collective::stream::tag;
use crate::collective::stream::team::Team;
use crate::engine::failure::state::WaitStatus;
use crate::engine::owner::segments::Served;
use crate::engine::waiting::wakers::WakeKey;
use crate::engine::watch::Watch;
use crate::memory::heap::HeapBlock;
use crate::memory::table::SegmentId;

use crate::transport::wire::request::Target;

/// How long a unit that lacks memory or an ID waits for other units to release segments. It can be
/// short: all units have reached the allocation by then, so their earlier releases are already on
/// the way.
const TIME_FOR_RELEASES: Duration = Duration::from_millis(500);

/// How long the parts are to be.
pub(super) enum PartSizes {
    /// This unit's. The others tell it theirs.
    Own(usize),
    Known(PartLens),
}

/// What this unit has set aside. It goes back unless the allocation succeeds.
struct Reserve<'a> {
    team: &'a Team,
    block: Option<HeapBlock>,
    id: Option<SegmentId>,
}

impl Reserve<'_> {
    /// The allocation has succeeded, and holds the block and the ID from now on.
    fn keep(mut self) -> HeapBlock {
        self.id = None;
        self.block.take().expect("this unit has made an offer")
    }

    fn offer(&mut self, len: usize, element_size: usize) -> Result<PartOffer> {
        let engine = self.team.engine();
        let overflow = || {
            error!(
                OutOfMemory,
                "{len} elements of {element_size} bytes overflow the address space. Ask for fewer."
            )
        };
        let bytes = len.checked_mul(element_size).ok_or_else(overflow)?;
        let block = match &mut self.block {
            Some(block) => block,
            empty => empty.insert(engine.heap().set_aside(bytes, element_size)?),
        };
        if self.team.unit() == 0 && self.id.is_none() {
            let exhausted = || {
                error!(
                    Exhausted,
                    "all 65,536 segment IDs of the team are live. Drop some arrays on every unit."
                )
            };
            self.id = Some(self.team.state.directory.ids.take().ok_or_else(exhausted)?);
        }
        let is_exposed = block
            .region
            .as_ref()
            .is_some_and(|region| engine.transport().expose(region));
        let address = if is_exposed {
            block.span.base().addr() as u64
        } else {
            0
        };
        Ok(PartOffer {
            unit: self.team.unit(),
            offset: block.offset,
            len,
            address,
        })
    }
}

impl Drop for Reserve<'_> {
    fn drop(&mut self) {
        if let Some(id) = self.id.take() {
            self.team.state.directory.ids.give(id);
        }
    }
}

/// An allocation whose name is taken, and whose exchange is yet to run.
pub(super) struct Allocation {
    stream: Stream,
    name: Name,
    turn: Turn,
    signature: u64,
    len: Result<usize>,
    /// `None` if the units tell each other.
    lens: Option<PartLens>,
    element_size: usize,
    is_shared: bool,
}

pub(super) struct Allocated {
    pub segment_map: Arc<SegmentMap>,
    pub block: HeapBlock,
    pub name: Name,
}

/// The element type, then the caller's arguments.
pub(super) fn with_type<'a, T>(args: &[Arg<'a>]) -> smallvec::SmallVec<[Arg<'a>; 6]> {
    const { assert!(size_of::<T>() > 0, "elements must not be zero-sized") };
    const {
        assert!(
            align_of::<T>() <= 4096,
            "elements must not need more than a page's alignment"
        )
    };
    std::iter::once(Arg::of_type::<T>())
        .chain(args.iter().copied())
        .collect()
}

impl Allocation {
    #[track_caller]
    pub fn begin(
        team: &Team,
        id: AllocId,
        sizes: Result<PartSizes>,
        element_size: usize,
        args: &[Arg<'_>],
        is_shared: bool,
    ) -> Result<Self> {
        let origin = Origin::here(if is_shared {
            "allocate shared"
        } else {
            "allocate"
        });
        let (stream, name) = Stream::open(team, Space::Allocation, id)?;
        // It may yet become a task. Only flags care whether a call blocks, and this stream has none.
        let turn = stream.begin(origin, false)?;
        let (len, lens) = match sizes {
            Ok(PartSizes::Own(len)) => (Ok(len), None),
            Ok(PartSizes::Known(lens)) => (Ok(lens(team.unit())), Some(lens)),
            Err(error) => (Err(error), None),
        };
        Ok(Allocation {
            stream,
            name,
            turn,
            signature: signature(origin.op, args),
            len,
            lens,
            element_size,
            is_shared,
        })
    }

    pub fn wait(self, args: &[Arg<'_>]) -> Result<Allocated> {
        let engine = self.stream.team.engine().clone();
        let _timed = engine.stopwatch(self.turn.origin);
        engine.block_on(self.finish(Args::Borrowed(args)))
    }

    pub async fn finish(self, args: Args<'_>) -> Result<Allocated> {
        let team = &self.stream.team;
        #[cfg(feature = "tracing")]
        tracing::debug!(
            target: "dash", unit = team.unit(), id = %self.stream.key.id, op = self.turn.origin.op,
            bytes = self.len.as_ref().map_or(0, |len| len.saturating_mul(self.element_size))
        );
        let mut reserve = Reserve {
            team,
            block: None,
            id: None,
        };
        let offers = self.exchange_offers(args, &mut reserve).await?;
        check_summary(offers.summary).map_err(|error| error.at(self.stream.wait(self.turn)))?;

        let mut block = reserve.keep();
        block.confirm();
        let segment_map = Arc::new(self.segment_map(offers));
        let served = Served {
            span: block.span,
            element_size: self.element_size,
            handle: self.is_shared.then(|| Arc::downgrade(&segment_map) as _),
        };
        team.state
            .directory
            .table
            .insert(segment_map.target.segment, served);
        // A shared segment has no phase whose entry would keep requests back until every unit can
        // serve them. If this exchange fails, others may be using the block, so it is never reused.
        if self.is_shared {
            block.abandoned = true;
            let header = self.header(args, Some(tag::SECOND_EXCHANGE));
            self.stream
                .exchange(self.turn, header, Ok(()), &mut ())
                .await?;
            block.abandoned = false;
        }
        self.stream.close();
        Ok(Allocated {
            segment_map,
            block,
            name: self.name,
        })
    }

    /// What all units must have alike for the memory to be safe.
    fn element_kind(&self) -> u64 {
        (self.element_size as u64) << 2
            | u64::from(self.lens.is_some()) << 1
            | u64::from(self.is_shared)
    }

    /// Tells the units of each other's blocks. It takes a second exchange if some unit must first
    /// wait for memory, or for a `SegmentId`, that others are about to release.
    async fn exchange_offers(
        &self,
        args: Args<'_>,
        reserve: &mut Reserve<'_>,
    ) -> Result<Offers<'_>> {
        let engine = self.stream.engine();
        let mut offer = || {
            let offer = reserve.offer(self.len.clone()?, self.element_size)?;
            Ok((offer, reserve.id))
        };
        let first = match offer() {
            Err(_) if self.len.is_ok() && engine.segments().has_pending_releases() => None,
            outcome => Some(outcome),
        };
        let offers = self.gather(args, None, first).await?;
        if !offers.summary.wants_retry() {
            return Ok(offers);
        }

        let start = engine.clock().now();
        let wait = Wait {
            reliance: Reliance::Nobody,
            ..self.stream.wait(self.turn)
        };
        let mut watch = Watch::new(engine, wait, WakeKey::RELEASE, None);
        let mut retry = || {
            let outcome = offer();
            let is_final =
                outcome.is_ok() || engine.clock().now().is_past(start, TIME_FOR_RELEASES);
            is_final.then_some(outcome)
        };
        let second =
            poll_fn(move |cx| watch.poll(cx.waker(), &mut retry, |_| WaitStatus::Unsure)).await;
        self.gather(args, Some(tag::SECOND_EXCHANGE), Some(second))
            .await
    }

    /// Without an offer, this unit asks for a second try.
    async fn gather(
        &self,
        args: Args<'_>,
        tag: Option<u8>,
        own: Option<Result<(PartOffer, Option<SegmentId>)>>,
    ) -> Result<Offers<'_>> {
        let site = self.stream.engine().site();
        let wants_retry = own.is_none();
        let (own, valid) = match own.transpose() {
            Ok(own) => (own, Ok(())),
            Err(error) => (None, Err(error)),
        };
        let mut offers = Offers {
            team: self.stream.team.members(),
            budgets: &site.memory,
            element_size: self.element_size,
            // RMA needs the address of every block.
            cross_nodes: self.lens.is_none() || site.rma.is_ok(),
            summary: OfferSummary::new(
                self.element_kind(),
                own.and_then(|(_, id)| id),
                wants_retry,
            ),
            known: own.map(|(offer, _)| offer).into_iter().collect(),
        };
        let header = self.header(args, tag);
        self.stream
            .exchange(self.turn, header, valid, &mut offers)
            .await?;
        offers.weigh();
        Ok(offers)
    }

    fn header<'a>(&self, args: Args<'a>, tag: Option<u8>) -> Header<'a> {
        Header {
            signature: self.signature,
            args,
            work_tag: None,
            tag,
        }
    }

    fn segment_map(&self, offers: Offers<'_>) -> SegmentMap {
        let team = &self.stream.team;
        let site = self.stream.engine().site();
        let mut known = offers.known;
        known.sort_unstable_by_key(|offer| offer.unit);
        let part_of = |unit| {
            let owner = team.members().world_unit(unit);
            let Ok(place) = known.binary_search_by_key(&unit, |offer| offer.unit) else {
                return Part::far(owner, self.lens.as_ref().map_or(0, |lens| lens(unit)));
            };
            let PartOffer {
                offset,
                len,
                address,
                ..
            } = known[place];
            Part {
                near: site.map(owner, offset, len * self.element_size),
                address,
                ..Part::far(owner, len)
            }
        };
        let kept = KeptParts::new(known.iter().map(|offer| offer.unit), part_of);
        let target = Target {
            team: Some(team.members().id),
            segment: offers.summary.id(),
        };
        SegmentMap::new(
            team,
            self.stream.key.clone(),
            target,
            self.element_size,
            kept,
            self.lens.clone(),
        )
    }
}

/// All units reach the same result.
fn check_summary(summary: OfferSummary) -> Result<()> {
    if !summary.has_one_element_kind() {
        return Err(error!(
            Mismatch,
            "units disagree on the element type or the kind of allocation. Pass the same."
        ));
    }
    summary.excess.check()
}
