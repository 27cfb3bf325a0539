//! Which of a unit's places along one axis belong to which owner in another layout.

use std::collections::BTreeMap;
use std::ops::Range;

use dart::internal::gcd;

use crate::layout::Layout;
use crate::local_box::LocalAxis;

/// `len` elements that are `step` apart.
#[derive(Clone, Copy)]
pub(super) struct Stride {
    pub start: usize,
    pub len: usize,
    pub step: usize,
}

impl Stride {
    pub fn of(range: Range<usize>) -> Self {
        Stride {
            start: range.start,
            len: range.len(),
            step: 1,
        }
    }

    pub fn offsets(self) -> impl Iterator<Item = usize> {
        (0..self.len).map(move |n| self.start + n * self.step)
    }
}

/// Runs of `run` places, whose starts are `step` apart.
#[derive(Clone, Copy)]
struct PeriodicRuns {
    /// How many places the earlier progressions have.
    before: usize,
    first: usize,
    run: usize,
    step: usize,
}

/// A rising list of places, which takes little room however long it is. It repeats one pattern.
#[derive(Default)]
pub(super) struct PlaceList {
    pattern: Vec<PeriodicRuns>,
    pattern_len: usize,
    /// How many places further on the pattern starts again.
    period: usize,
    len: usize,
}

impl PlaceList {
    pub fn len(&self) -> usize {
        self.len
    }

    fn push(&mut self, places: Range<usize>) {
        let before = self.pattern_len;
        self.pattern_len += places.len();
        if let Some(last) = self.pattern.last_mut()
            && last.run == places.len()
        {
            let runs = (before - last.before) / last.run;
            if runs == 1 {
                last.step = places.start - last.first;
            }
            if last.first + runs * last.step == places.start {
                return;
            }
        }
        let run = places.len();
        self.pattern.push(PeriodicRuns {
            before,
            first: places.start,
            run,
            step: run,
        });
    }

    /// A pattern of a single run needs no repeats: its progression can simply go on.
    fn unroll(&mut self) {
        if let [only] = &mut self.pattern[..]
            && only.run == self.pattern_len
        {
            only.step = self.period;
            self.pattern_len = self.len;
        }
    }

    /// Visits the places with these `numbers`, in order.
    pub fn for_each_stride(&self, numbers: Range<usize>, mut visit: impl FnMut(Stride)) {
        let mut left = numbers.len();
        let mut base = numbers.start / self.pattern_len * self.period;
        let mut number = numbers.start % self.pattern_len;
        let mut current = self.pattern.partition_point(|it| it.before <= number) - 1;
        while left > 0 {
            let PeriodicRuns {
                before,
                first,
                run,
                step,
            } = self.pattern[current];
            let end = self
                .pattern
                .get(current + 1)
                .map_or(self.pattern_len, |next| next.before);
            let len = left.min(end - number);
            let runs = (number - before) / run;
            let within = (number - before) % run;
            let mut start = base + first + runs * step;
            if run == 1 {
                visit(Stride { start, len, step });
            } else {
                let (mut rest, mut skipped) = (len, within);
                while rest > 0 {
                    let taken = rest.min(run - skipped);
                    visit(Stride::of(start + skipped..start + skipped + taken));
                    rest -= taken;
                    skipped = 0;
                    start += step;
                }
            }
            left -= len;
            number = end;
            current += 1;
            if current == self.pattern.len() {
                base += self.period;
                number = 0;
                current = 0;
            }
        }
    }
}

/// The places of `own`, whose indices are positions, by the term that the owner of each position
/// has along `axis` of `theirs`.
pub(super) fn by_owner(
    own: LocalAxis,
    theirs: &dyn Layout,
    axis: usize,
) -> Vec<(usize, PlaceList)> {
    let period = theirs
        .period_along(axis)
        .and_then(|period| period_in_places(own, period));
    let period = period.map_or(own.len, |period| period.min(own.len));
    let repeats = own.len / period;
    let rest = own.len % period;

    let mut lists = BTreeMap::<usize, PlaceList>::new();
    let mut start = 0;
    while start < period {
        let position = own.index(start);
        let owner = theirs.owner_along(axis, position);
        let end = own.places_below(position + owner.run).min(period);
        let list = lists.entry(owner.term).or_default();
        list.push(start..end);
        list.period = period;
        list.len += repeats * (end - start) + (end.min(rest) - start.min(rest));
        start = end;
    }
    lists.values_mut().for_each(PlaceList::unroll);
    lists.into_iter().collect()
}

/// After how many of its places `own` has gone a multiple of `period` positions further.
fn period_in_places(own: LocalAxis, period: usize) -> Option<usize> {
    let (places, positions) = match own.gap {
        0 => (1, own.step),
        gap => (own.block.0, own.block.0 + gap),
    };
    places.checked_mul(period / gcd(period, positions))
}
