//! The parts of a segment that a unit keeps a record of: as a rule, those of its own node.

use std::sync::Arc;

use crate::base::gcd::gcd;
use crate::memory::span::Span;

/// Gives the length of any unit's part, so that no table of them is needed. The same on all units.
pub type PartLens = Arc<dyn Fn(usize) -> usize + Send + Sync>;

#[derive(Clone, Copy)]
pub(super) struct Part {
    /// The part's memory, if this unit maps it.
    pub near: Option<Span>,
    /// In elements.
    pub len: usize,
    /// Calls on one element go straight to the memory below this offset: `len`, or 0 if the part is
    /// far or a scheduler must come first. The segment map sets it.
    pub direct_len: usize,
    /// In the world team.
    pub owner: usize,
    /// Bytes of the owner's block that lie before the part.
    pub skip: usize,
    /// The block's address for RMA, or 0.
    pub address: u64,
}

impl Part {
    pub fn far(owner: usize, len: usize) -> Self {
        Part {
            near: None,
            len,
            direct_len: 0,
            owner,
            skip: 0,
            address: 0,
        }
    }
}

/// The parts of units at equal distances, as launchers put them on a node.
pub(super) struct KeptParts {
    pub parts: Box<[Part]>,
    first: usize,
    /// The number of parts if their units follow each other, as they mostly do; or 0.
    consecutive: usize,
    /// The distance is an odd number times a power of two. These are that number's inverse modulo
    /// 2^64, and the exponent.
    inverse: usize,
    shift: u32,
}

impl KeptParts {
    /// The parts of `units`, which rise, and of any that fill the gaps between them.
    pub fn new(
        units: impl Iterator<Item = usize> + Clone,
        part_of: impl FnMut(usize) -> Part,
    ) -> Self {
        let first = units.clone().next().expect("a unit keeps its own part");
        let last = units.clone().last().unwrap_or(first);
        let distance = units
            .fold(0, |distance, unit| gcd(unit - first, distance))
            .max(1);
        let shift = distance.trailing_zeros();
        let odd = distance >> shift;
        // Each of Newton's steps doubles the number of bits that are right.
        let inverse = (0..5).fold(odd, |x, _| {
            x.wrapping_mul(2usize.wrapping_sub(odd.wrapping_mul(x)))
        });
        KeptParts {
            parts: (first..=last).step_by(distance).map(part_of).collect(),
            first,
            consecutive: if distance == 1 { last - first + 1 } else { 0 },
            inverse,
            shift,
        }
    }

    /// The unit's index in `parts`, or a number beyond their end. It divides exactly, and turns a
    /// remainder into a huge number, without a division.
    #[inline(always)]
    pub fn slot_of(&self, unit: usize) -> usize {
        unit.wrapping_sub(self.first)
            .wrapping_mul(self.inverse)
            .rotate_right(self.shift)
    }

    #[inline(always)]
    pub fn get(&self, unit: usize) -> Option<&Part> {
        let slot = unit.wrapping_sub(self.first);
        if slot < self.consecutive {
            return Some(&self.parts[slot]);
        }
        self.parts.get(self.slot_of(unit))
    }
}

#[cfg(all(test, not(dash_loom)))]
#[test]
fn only_the_kept_units_have_a_slot() {
    for (first, distance) in (0..7).flat_map(|first| (1..50).map(move |distance| (first, distance)))
    {
        let units = [0, 1, 3].map(|steps| first + steps * distance);
        let kept = KeptParts::new(units.into_iter(), |unit| Part::far(unit, 0));
        for unit in (0..300).chain([usize::MAX]) {
            let is_kept = (0..4).any(|steps| unit == first + steps * distance);
            assert_eq!(
                kept.get(unit).map(|part| part.owner),
                is_kept.then_some(unit)
            );
        }
    }
}
