//! Taking the elements that leave out of a list.
//!
//! The gaps are closed in the same pass, as a second one over a long list would cost as much as the
//! first. So a migration that fails has to open them again.

use std::collections::BTreeMap;

/// Dropping it puts every element back where it was.
pub(super) struct Departures<'a, T: Copy> {
    elements: &'a mut Vec<T>,
    /// How many of the elements seen so far stay. They lie at the front.
    pub staying: usize,
    /// The others' offsets and units, in order.
    leaving: Vec<(usize, usize)>,
    pub parts: BTreeMap<usize, Vec<T>>,
}

impl<'a, T: Copy> Departures<'a, T> {
    pub fn of(
        elements: &'a mut Vec<T>,
        own_unit: usize,
        mut destination: impl FnMut(&mut T) -> usize,
    ) -> Self {
        let mut departures = Departures {
            elements,
            staying: 0,
            leaving: Vec::new(),
            parts: BTreeMap::new(),
        };
        let elements = &mut departures.elements[..];
        for offset in 0..elements.len() {
            let unit = destination(&mut elements[offset]);
            if unit == own_unit {
                elements[departures.staying] = elements[offset];
                departures.staying += 1;
            } else {
                departures.leaving.push((offset, unit));
                departures
                    .parts
                    .entry(unit)
                    .or_default()
                    .push(elements[offset]);
            }
        }
        departures
    }

    pub fn confirm(mut self) {
        self.elements.truncate(self.staying);
        self.leaving.clear();
    }
}

impl<T: Copy> Drop for Departures<'_, T> {
    fn drop(&mut self) {
        let mut end = self.staying + self.leaving.len();
        for (earlier, &(offset, unit)) in self.leaving.iter().enumerate().rev() {
            self.elements
                .copy_within(offset - earlier..end - earlier - 1, offset + 1);
            let part = self.parts.get_mut(&unit);
            self.elements[offset] = part.and_then(Vec::pop).expect("it was put there");
            end = offset;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use proptest::prelude::*;

    use super::Departures;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default()
        })]

        #[test]
        fn only_a_confirmed_departure_changes_the_list(
            units in prop::collection::vec(0..3usize, 0..20),
            panics_at in 0..30usize,
        ) {
            let before = Vec::from_iter(0..units.len());
            let mut elements = before.clone();
            let _ = catch_unwind(AssertUnwindSafe(|| {
                Departures::of(&mut elements, 1, |&mut n| {
                    assert_ne!(n, panics_at);
                    units[n]
                });
            }));
            prop_assert_eq!(&elements, &before);

            Departures::of(&mut elements, 1, |&mut n| units[n]).confirm();
            prop_assert!(elements.into_iter().eq(before.into_iter().filter(|&n| units[n] == 1)));
        }
    }
}
