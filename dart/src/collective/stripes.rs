//! The element-wise reduction of a long slice, a stripe at a time.
//!
//! Where nodes have several units, these first fold their stripes into their leader's, up a tree.
//! The leaders, or else all units, then pair off in rounds. Each pair swaps halves of what is left,
//! so that each ends with the result of one piece, and the same rounds in reverse hand the pieces
//! out. Last the result goes down the nodes' trees.
//!
//! Only the values of consecutive units may be folded. So a unit holds one partial result for each
//! run of consecutive units that it stands for: one if ranks are placed in blocks. The grouping is
//! fixed, and so are the bits.

use std::ops::Range;

use crate::base::error::Result;
use crate::base::schedule::Leg;
use crate::collective::stream::channel::Channel;
use crate::collective::stream::reduction::Fold;
use crate::collective::stream::state::{Stream, Turn};
use crate::engine::verbs::direct::DIRECT_FROM;

/// The partial results of a stripe take about this much memory.
const STRIPE_BYTES: usize = 4 << 20;

/// The team has two units or more. With `root`, only that unit's slice changes.
pub(super) async fn reduce_in_stripes(
    stream: &Stream,
    turn: Turn,
    root: Option<usize>,
    bytes: &mut [u8],
    size: usize,
    fold: &Fold<'_>,
) -> Result<()> {
    let members = stream.team.members();
    let mut channel = Channel::open(stream, turn, size, 2);
    let plan = StripePlan::new(stream, root);
    let mut copy = Vec::new();
    let stripe_len = (STRIPE_BYTES / members.topology.most_runs / size).max(1) * size;
    // The many stripes of a longer slice would use up the regions that MPI may see.
    let landing = (bytes.len() <= stripe_len && members.topology.node_count() > 1)
        .then(|| stream.engine().unit_state().get::<ArrivalBuffer>());
    for stripe in bytes.chunks_mut(stripe_len) {
        let own = if root.is_none_or(|root| root == members.me) {
            stripe
        } else {
            copy.clear();
            copy.extend_from_slice(stripe);
            &mut copy
        };
        let runs = vec![UnitRun {
            units: members.me..members.me + 1,
            bytes: None,
        }];
        Stripe {
            own,
            runs,
            size,
            fold,
            channel: &mut channel,
            landing: landing.as_deref(),
        }
        .reduce(&plan)
        .await?;
    }
    Ok(())
}

/// Where a far partner's half arrives before it is folded. It is kept, so that MPI sees one region.
#[derive(Default)]
struct ArrivalBuffer(parking_lot::Mutex<Vec<u8>>);

/// A partner, and the runs of units for which it stands when the two meet.
struct Meeting {
    unit: usize,
    runs: Vec<Range<usize>>,
}

/// A round of halving.
struct StripeSwap {
    with: Meeting,
    keeps_upper: bool,
    /// On the way back: whether this unit and the partner need each other's results.
    takes: bool,
    gives: bool,
}

/// One unit's part in a stripe. It is the same for all stripes.
#[derive(Default)]
struct StripePlan {
    /// The units whose stripes this one folds in first, each with whether it needs the result.
    children: Vec<(Meeting, bool)>,
    /// The unit that takes this one's stripe, and whether the result must come back. With a parent
    /// there are no swaps.
    parent: Option<(usize, bool)>,
    swaps: Vec<StripeSwap>,
}

fn runs_of(units: impl Iterator<Item = usize>) -> Vec<Range<usize>> {
    let mut runs: Vec<Range<usize>> = Vec::new();
    for unit in units {
        match runs.last_mut().filter(|run| run.end == unit) {
            Some(run) => run.end += 1,
            None => runs.push(unit..unit + 1),
        }
    }
    runs
}

impl StripePlan {
    fn new(stream: &Stream, root: Option<usize>) -> Self {
        let members = stream.team.members();
        let mut plan = StripePlan::default();
        let topology = &members.topology;
        let is_wanted = |runs: &[Range<usize>]| {
            root.is_none_or(|root| runs.iter().any(|run| run.contains(&root)))
        };
        // From the smallest subtree up.
        for edge in stream
            .edges()
            .iter()
            .rev()
            .filter(|edge| edge.leg == Leg::Down)
        {
            let below = if edge.speaks { &edge.theirs } else { &edge.own };
            let runs = runs_of(topology.neighbours[below.clone()].iter().copied());
            let is_wanted = is_wanted(&runs);
            match edge.speaks {
                true => plan.children.push((
                    Meeting {
                        unit: edge.unit,
                        runs,
                    },
                    is_wanted,
                )),
                false => plan.parent = Some((edge.unit, is_wanted)),
            }
        }
        if plan.parent.is_some() {
            return plan;
        }
        let by_node = topology.has_two_levels();
        let place_of = |unit| {
            if by_node {
                topology.node_of(unit)
            } else {
                unit
            }
        };
        let meet = |place: usize, places: Range<usize>| Meeting {
            unit: if by_node {
                topology.leader_of(place)
            } else {
                place
            },
            runs: if by_node {
                runs_of((0..members.size()).filter(|&unit| places.contains(&place_of(unit))))
            } else {
                vec![places]
            },
        };
        // Recursive halving needs a power of two of participants, the *seats*. A *place* is a node
        // if there are two levels, and else a unit. Each of the first `shared` seats has two
        // places, the second a child of the first.
        let place = place_of(members.me);
        let count = if by_node {
            topology.node_count()
        } else {
            members.size()
        };
        let seats = 1 << count.ilog2();
        let shared = count - (1 << count.ilog2());
        let seat_of = |place: usize| {
            if place < 2 * shared {
                place / 2
            } else {
                place - shared
            }
        };
        let first_at = |seat: usize| seat + seat.min(shared);
        if place < 2 * shared {
            let second = meet(place | 1, place | 1..(place | 1) + 1);
            let is_wanted = is_wanted(&second.runs);
            if place % 2 == 1 {
                plan.parent = Some((meet(place - 1, 0..0).unit, is_wanted));
                return plan;
            }
            plan.children.push((second, is_wanted));
        }
        let seat = seat_of(place);
        let root_seat = root.map(|root| seat_of(place_of(root)));
        for distance in (0..usize::ilog2(seats)).map(|round| 1 << round) {
            let other = seat ^ distance;
            let needs =
                |seat: usize| root_seat.is_none_or(|root| root / distance == seat / distance);
            let group = other / distance * distance;
            let with = meet(first_at(other), first_at(group)..first_at(group + distance));
            plan.swaps.push(StripeSwap {
                with,
                keeps_upper: other < seat,
                takes: needs(seat),
                gives: needs(other),
            });
        }
        plan
    }
}

struct UnitRun {
    units: Range<usize>,
    /// The partial result, unless it is in the unit's own stripe.
    bytes: Option<Vec<u8>>,
}

struct Stripe<'a, 'c> {
    own: &'a mut [u8],
    /// In unit order; no two are adjacent.
    runs: Vec<UnitRun>,
    size: usize,
    fold: &'a Fold<'a>,
    channel: &'a mut Channel<'c>,
    /// Set if halves may leave from where they lie.
    landing: Option<&'a ArrivalBuffer>,
}

impl Stripe<'_, '_> {
    async fn reduce(&mut self, plan: &StripePlan) -> Result<()> {
        let whole = 0..self.own.len();
        for (child, _) in &plan.children {
            self.swap(child, whole.clone(), 0..0).await?;
        }
        if let Some((parent, is_wanted)) = plan.parent {
            self.swap(
                &Meeting {
                    unit: parent,
                    runs: Vec::new(),
                },
                0..0,
                whole.clone(),
            )
            .await?;
            self.channel
                .copy(
                    &[],
                    &mut [(parent, &mut *self.own)][..usize::from(is_wanted)],
                )
                .await?;
        }
        let (mut kept, mut halves) = (whole, Vec::new());
        for swap in &plan.swaps {
            let middle = kept.start + kept.len() / self.size / 2 * self.size;
            let lower = kept.start..middle;
            let upper = middle..kept.end;
            let given;
            (kept, given) = if swap.keeps_upper {
                (upper, lower)
            } else {
                (lower, upper)
            };
            self.swap(&swap.with, kept.clone(), given.clone()).await?;
            halves.push((kept.clone(), given));
        }
        for (swap, (kept, given)) in plan.swaps.iter().zip(halves).rev() {
            let (kept, given) = two_parts(self.own, kept, given);
            let sends = [(swap.with.unit, &*kept)];
            let mut rooms = [(swap.with.unit, given)];
            let sends = &sends[..usize::from(swap.gives)];
            let rooms = &mut rooms[..usize::from(swap.takes)];
            if self.landing.is_some() {
                self.channel.copy_whole(sends, rooms).await?;
            } else {
                self.channel.copy(sends, rooms).await?;
            }
        }
        let children = plan
            .children
            .iter()
            .rev()
            .filter(|(_, is_wanted)| *is_wanted);
        self.channel
            .copy(
                &Vec::from_iter(children.map(|(child, _)| (child.unit, &*self.own))),
                &mut [],
            )
            .await
    }

    /// Sends the `given` part of each partial result, and takes in the `kept` part of the
    /// partner's.
    async fn swap(
        &mut self,
        with: &Meeting,
        kept: Range<usize>,
        given: Range<usize>,
    ) -> Result<()> {
        let len = self.own.len();
        // A run that is not adjacent to one of this unit's gets a partial result of its own. The
        // others are folded in as they arrive: into the run below, if there is one.
        let held = self.runs.len();
        let mut targets = Vec::new();
        for theirs in &with.runs {
            let find = |is_adjacent: &dyn Fn(&UnitRun) -> bool| {
                self.runs[..held].iter().position(is_adjacent)
            };
            let below = find(&|run| run.units.end == theirs.start).map(|run| (run, Some(false)));
            targets.push(
                below
                    .or_else(|| Some((find(&|run| run.units.start == theirs.end)?, Some(true))))
                    .unwrap_or_else(|| {
                        self.runs.push(UnitRun {
                            units: theirs.clone(),
                            bytes: Some(vec![0; len]),
                        });
                        (self.runs.len() - 1, None)
                    }),
            );
        }
        let mut own = Some(&mut *self.own);
        let buffers = self.runs.iter_mut().map(|run| {
            run.bytes
                .as_deref_mut()
                .or_else(|| own.take())
                .expect("one run is own")
        });
        let (mut rooms, sends): (Vec<_>, Vec<_>) = buffers
            .map(|bytes| two_parts(bytes, kept.clone(), given.clone()))
            .unzip();
        let sends: Vec<_> = sends
            .into_iter()
            .take(held)
            .map(|bytes| (with.unit, &*bytes))
            .collect();
        let mut sink = |place: usize, offset: usize, bytes: &[u8]| {
            let room = &mut rooms[targets[place].0][offset..][..bytes.len()];
            match targets[place].1 {
                Some(is_lower) => (self.fold)(room, bytes, is_lower),
                None => room.copy_from_slice(bytes),
            }
        };
        let is_one_piece = sends.len() == 1 && with.runs.len() == 1;
        let is_long_and_far =
            kept.len().min(given.len()) >= DIRECT_FROM && !self.channel.is_near(with.unit);
        match self.landing.filter(|_| is_one_piece && is_long_and_far) {
            Some(landing) => {
                let mut arrived = std::mem::take(&mut *landing.0.lock());
                arrived.resize(kept.len().max(arrived.len()), 0);
                let room = &mut arrived[..kept.len()];
                self.channel
                    .copy_whole(&sends, &mut [(with.unit, room)])
                    .await?;
                sink(0, 0, &arrived[..kept.len()]);
                *landing.0.lock() = arrived;
            }
            None => {
                let runs = smallvec::smallvec![(with.unit, kept.len()); with.runs.len()];
                self.channel.feed(&sends, runs, &mut sink).await?;
            }
        }
        for (theirs, (run, _)) in with.runs.iter().zip(targets) {
            let units = &mut self.runs[run].units;
            *units = units.start.min(theirs.start)..units.end.max(theirs.end);
        }
        self.join_adjacent(kept);
        Ok(())
    }

    fn join_adjacent(&mut self, part: Range<usize>) {
        self.runs.sort_by_key(|run| run.units.start);
        self.runs.dedup_by(|upper, lower| {
            if lower.units.end != upper.units.start {
                return false;
            }
            lower.units.end = upper.units.end;
            match &upper.bytes {
                Some(theirs) => {
                    let mine = lower.bytes.as_deref_mut().unwrap_or(self.own);
                    (self.fold)(&mut mine[part.clone()], &theirs[part.clone()], false);
                }
                None => lower.bytes.take().into_iter().for_each(|theirs| {
                    (self.fold)(&mut self.own[part.clone()], &theirs[part.clone()], true);
                }),
            }
            true
        });
    }
}

/// Borrows two ranges of `bytes`, which must not overlap.
fn two_parts(
    bytes: &mut [u8],
    first: Range<usize>,
    second: Range<usize>,
) -> (&mut [u8], &mut [u8]) {
    let [first, second] = bytes
        .get_disjoint_mut([first, second])
        .expect("they do not overlap");
    (first, second)
}
