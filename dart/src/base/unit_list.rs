//! A list of units that takes constant space if it is regular.

use smallvec::SmallVec;

/// Units that follow each other at equal distances.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Progression {
    pub first: u32,
    /// It is added with wrapping, so the units may fall.
    pub step: u32,
    /// The length of the whole list up to the end of this progression.
    pub end: u32,
}

/// Distinct units of the world, in a team's order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct UnitList(SmallVec<[Progression; 1]>);

impl UnitList {
    /// The units from 0 up to `count`.
    pub fn all(count: usize) -> Self {
        let all = Progression {
            first: 0,
            step: 1,
            end: count as u32,
        };
        UnitList([all].into())
    }

    /// `None` unless each progression holds a unit.
    pub fn from_progressions(progressions: Vec<Progression>) -> Option<Self> {
        let ends = progressions.iter().map(|progression| progression.end);
        let rises = std::iter::once(0).chain(ends).is_sorted_by(|a, b| a < b);
        rises.then(|| UnitList(progressions.into()))
    }

    pub fn progressions(&self) -> &[Progression] {
        &self.0
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.0.last().map_or(0, |last| last.end as usize)
    }

    /// The place of the first unit of the progression with this number.
    #[inline]
    fn start_of(&self, number: usize) -> u32 {
        number.checked_sub(1).map_or(0, |before| self.0[before].end)
    }

    /// # Panics
    /// If the list has no such place.
    #[inline]
    pub fn get(&self, place: usize) -> usize {
        let number = self
            .0
            .partition_point(|progression| progression.end as usize <= place);
        let Progression { first, step, .. } = self.0[number];
        let steps = place as u32 - self.start_of(number);
        first.wrapping_add(step.wrapping_mul(steps)) as usize
    }

    pub fn place_of(&self, unit: usize) -> Option<usize> {
        self.0.iter().enumerate().find_map(|(number, progression)| {
            let start = self.start_of(number);
            let distance = unit as i64 - i64::from(progression.first);
            let step = i64::from(progression.step as i32);
            let steps = distance.checked_div(step)?;
            let is_inside = (0..i64::from(progression.end - start)).contains(&steps);
            (is_inside && steps * step == distance).then(|| start as usize + steps as usize)
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.len()).map(|place| self.get(place))
    }

    fn push(&mut self, unit: u32) {
        let end = self.len() as u32 + 1;
        let start = self.start_of(self.0.len().saturating_sub(1));
        if let Some(last) = self.0.last_mut() {
            let count = last.end - start;
            if count == 1 {
                last.step = unit.wrapping_sub(last.first);
            }
            if last.first.wrapping_add(last.step.wrapping_mul(count)) == unit {
                last.end = end;
                return;
            }
        }
        self.0.push(Progression {
            first: unit,
            step: 1,
            end,
        });
    }
}

impl FromIterator<usize> for UnitList {
    fn from_iter<I: IntoIterator<Item = usize>>(units: I) -> Self {
        let mut list = UnitList::default();
        for unit in units {
            list.push(unit as u32);
        }
        list
    }
}

#[cfg(all(test, not(dash_loom)))]
mod tests {
    use super::*;

    #[test]
    fn any_list_reads_back() {
        let mut random = fastrand::Rng::with_seed(1);
        for round in 0..500 {
            let mut units = Vec::from_iter((0..40).filter(|_| random.u8(..8) > round as u8 % 7));
            let shuffled = random.usize(..=units.len());
            random.shuffle(&mut units[..shuffled]);
            let list = UnitList::from_iter(units.iter().copied());
            assert!(list.iter().eq(units.iter().copied()));
            for unit in 0..45 {
                assert_eq!(
                    list.place_of(unit),
                    units.iter().position(|&other| other == unit)
                );
            }
        }
    }

    #[test]
    fn a_regular_list_is_one_progression() {
        let falling = UnitList::from_iter((3..100_000).step_by(7).rev());
        assert_eq!(falling.progressions().len(), 1);
        assert_eq!(UnitList::from_iter(0..100_000), UnitList::all(100_000));
    }
}
