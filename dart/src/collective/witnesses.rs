//! Elements that travel with a reduction, each with the value that its owner's closure gives it.
//!
//! Closures cannot be compared, but their values can. This module chooses nothing and sends
//! nothing: the algorithms choose the elements, and [`checked`](super::checked) sends them.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use bytemuck::{Pod, Zeroable, bytes_of, pod_read_unaligned};

use crate::base::panics;
use crate::collective::stream::context::Context;
use crate::collective::stream::team::TeamExt;
use crate::sync::clock::Clock;
use crate::transport::wire::codec::Buffer;

/// How many witnesses of one role travel, if they fit `ROLE_BYTES`. Two always do.
const PER_ROLE: usize = 12;
const ROLE_BYTES: usize = 8 << 10;
/// A deterministic simulation tests every element of a range up to this size, counting each one's
/// [`WitnessHead`].
const EXHAUSTIVE_BYTES: usize = 4 << 20;
/// How often, and for how long at most, a closure that contradicts a witness is asked again.
const REPEATS: usize = 1024;
const TIME_TO_REPEAT: Duration = Duration::from_millis(200);

/// Applies the program's closures to the bytes of one element, or of a [`Role::Pair`]. `None` says
/// nothing about them, as when they return an error.
pub type Probe<'a> = &'a (dyn Fn(&[u8], Option<&[u8]>) -> Option<u64> + Sync);

/// Why an element is a witness. Where there are too many, each role keeps its share.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u8)]
pub enum Role {
    /// Any element.
    Sample,
    /// One that stands out, such as a search's match.
    Match,
    /// Its unit's element before a match.
    Before,
    /// Two elements, for an operation or a comparison.
    Pair,
}

/// What precedes a witness's elements.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct WitnessHead {
    role: u8,
    unit: u32,
    position: u64,
    value: u64,
}

struct WitnessRecord<'a> {
    head: WitnessHead,
    first: &'a [u8],
    second: Option<&'a [u8]>,
}

impl WitnessRecord<'_> {
    fn write(&self, out: &mut Buffer) {
        out.extend_from_slice(bytes_of(&self.head));
        out.extend_from_slice(self.first);
        if let Some(second) = self.second {
            out.extend_from_slice(second);
        }
    }
}

/// How this unit's closure differs from that of `unit`.
pub(super) struct Contradiction {
    pub unit: usize,
    /// The text of its panic, if it gave no value at all.
    pub panic: Option<String>,
}

/// A unit's witnesses for one call, and the rules for those of the others.
pub struct WitnessList {
    unit: u32,
    element_bytes: usize,
    /// False if the call's work is identified. The unit then brings none, but still tests any that
    /// arrive.
    pub(super) are_wanted: bool,
    /// The most that travel for each role, or `None` for all.
    per_role: Option<usize>,
    /// Values that differ by no more than this count as equal.
    tolerance: u64,
    pub(super) records: Buffer,
}

/// A [`WitnessList`] with the closure that it speaks for. Its methods are local.
pub struct Witnesses<'a> {
    pub(super) list: WitnessList,
    pub(super) probe: Probe<'a>,
}

impl<'a> Witnesses<'a> {
    /// None yet, for a call on `ctx` over `len` elements on all units.
    #[inline]
    pub fn new(ctx: &Context, len: usize, element_bytes: usize, probe: Probe<'a>) -> Self {
        let team = ctx.team();
        let record_bytes = size_of::<WitnessHead>() + element_bytes;
        let is_exhaustive =
            team.is_deterministic() && len.saturating_mul(record_bytes) <= EXHAUSTIVE_BYTES;
        let list = WitnessList {
            unit: team.unit() as u32,
            element_bytes,
            are_wanted: !ctx.is_identified() && team.size() > 1,
            per_role: (!is_exhaustive).then(|| (ROLE_BYTES / record_bytes).clamp(2, PER_ROLE)),
            tolerance: 0,
            records: Buffer::new(),
        };
        Witnesses { list, probe }
    }

    /// Whether this unit should bring any.
    #[inline]
    pub fn are_wanted(&self) -> bool {
        self.list.are_wanted
    }

    /// How many to bring for one role, or `None` for every element.
    #[inline]
    pub fn per_role(&self) -> Option<usize> {
        self.list.per_role
    }

    /// Of each role, only the lowest and the highest position need reach all units.
    #[inline]
    pub fn keep_ends_only(&mut self) {
        self.list.per_role = self.list.per_role.map(|_| 2);
    }

    /// Lets values count as equal that differ by no more than `tolerance`.
    #[inline]
    pub fn tolerate(&mut self, tolerance: u64) {
        self.list.tolerance = tolerance;
    }

    /// Adds an element, and returns its value. It is left out if the closure has no steady value
    /// for it.
    pub fn add(&mut self, role: Role, position: usize, element: &[u8]) -> Option<u64> {
        self.add_record(role, position, element, None)
    }

    /// As [`add`](Self::add), for two elements.
    pub fn add_pair(&mut self, position: usize, first: &[u8], second: &[u8]) {
        self.add_record(Role::Pair, position, first, Some(second));
    }

    fn add_record(
        &mut self,
        role: Role,
        position: usize,
        first: &[u8],
        second: Option<&[u8]>,
    ) -> Option<u64> {
        // The call itself may never have shown the closure these arguments, so a panic here is not
        // the program's.
        let steady_value = || {
            (self.probe)(first, second).filter(|&value| (self.probe)(first, second) == Some(value))
        };
        let value = catch_unwind(AssertUnwindSafe(steady_value)).ok()??;
        let head = WitnessHead {
            role: role as u8,
            unit: self.list.unit,
            position: position as u64,
            value,
        };
        WitnessRecord {
            head,
            first,
            second,
        }
        .write(&mut self.list.records);
        Some(value)
    }

    /// Gives up the borrow of the closure, for an asynchronous call.
    pub fn into_list(self) -> WitnessList {
        self.list
    }
}

impl WitnessList {
    fn read<'r>(&self, mut records: &'r [u8]) -> impl Iterator<Item = WitnessRecord<'r>> + use<'r> {
        let element_bytes = self.element_bytes;
        std::iter::from_fn(move || {
            let head: WitnessHead =
                pod_read_unaligned(records.split_off(..size_of::<WitnessHead>())?);
            let first = records.split_off(..element_bytes)?;
            let second = if head.role == Role::Pair as u8 {
                Some(records.split_off(..element_bytes)?)
            } else {
                None
            };
            Some(WitnessRecord {
                head,
                first,
                second,
            })
        })
    }

    /// Keeps the records from `start` on few, whatever the number of units. Those that stay of each
    /// role are spread evenly, from its lowest position to its highest.
    pub(super) fn thin_out(&self, payload: &mut Buffer, start: usize) {
        let Some(per_role) = self.per_role else {
            return;
        };
        if payload.len() - start <= 3 * per_role * (size_of::<WitnessHead>() + self.element_bytes) {
            return;
        }
        let all = payload[start..].to_vec();
        payload.truncate(start);
        let mut records: Vec<_> = self.read(&all).collect();
        records.sort_by_key(|record| (record.head.role, record.head.position));
        for of_role in records.chunk_by(|a, b| a.head.role == b.head.role) {
            let kept = per_role.min(of_role.len());
            for n in 0..kept {
                of_role[n * (of_role.len() - 1) / (kept - 1).max(1)].write(payload);
            }
        }
    }

    /// Tests the other units' `records` with this unit's closure.
    pub(super) fn test(
        &self,
        records: &[u8],
        probe: Probe<'_>,
        clock: &Clock,
    ) -> Option<Contradiction> {
        for record in self
            .read(records)
            .filter(|record| record.head.unit != self.unit)
        {
            let unit = record.head.unit as usize;
            match catch_unwind(AssertUnwindSafe(|| self.contradicts(&record, probe, clock))) {
                Ok(Some(false)) => (),
                Ok(Some(true)) => return Some(Contradiction { unit, panic: None }),
                Ok(None) => return None,
                Err(panic) => {
                    return Some(Contradiction {
                        unit,
                        panic: Some(panics::text(&*panic)),
                    });
                }
            }
        }
        None
    }

    /// `None` if the closure disagrees with itself too, as one does that draws random numbers or
    /// keeps count. Then its values prove nothing.
    fn contradicts(
        &self,
        record: &WitnessRecord<'_>,
        probe: Probe<'_>,
        clock: &Clock,
    ) -> Option<bool> {
        let own_value = || probe(record.first, record.second);
        let value = own_value();
        if value.is_none_or(|value| value.abs_diff(record.head.value) <= self.tolerance) {
            return Some(false);
        }
        let start = clock.now();
        for _ in 0..REPEATS {
            if own_value() != value {
                return None;
            }
            if clock.now() - start > TIME_TO_REPEAT {
                break;
            }
        }
        Some(true)
    }
}

impl fmt::Debug for WitnessList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WitnessList")
            .field("len", &self.read(&self.records).count())
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for Witnesses<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.list.fmt(f)
    }
}

#[cfg(all(test, not(dash_loom)))]
#[test]
fn thinning_keeps_both_ends_of_each_role() {
    crate::run_in_process(1, |ctx| {
        let mut witnesses = Witnesses::new(ctx, 1000, 1, &|_, _| Some(0));
        witnesses.keep_ends_only();
        for position in (0..1000).rev() {
            witnesses.add(Role::Sample, position, &[1]);
            witnesses.add_pair(position + 5, &[2], &[3]);
        }
        witnesses.add(Role::Match, 77, &[4]);
        let list = witnesses.into_list();
        let mut payload = list.records.clone();
        list.thin_out(&mut payload, 0);
        let kept: Vec<_> = list
            .read(&payload)
            .map(|record| (record.head.position, record.first[0]))
            .collect();
        assert_eq!(kept, [(0, 1), (999, 1), (77, 4), (5, 2), (1004, 2)]);
        Ok(())
    })
    .unwrap();
}
