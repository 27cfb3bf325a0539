//! Seeded random arrays, each with a serial copy to compare against. Every unit draws the same
//! ones.

use std::array::from_fn;
use std::ops::Range;

use dash::{Axis, Context, Distribution, NArray, Pattern, Policy, Result, View, ViewMut};

/// A box inside a larger array of some random pattern.
pub struct Sample<const N: usize> {
    array: NArray<u64, N>,
    region: [Range<usize>; N],
    /// The whole array as it was made, in row-major order.
    whole: Vec<u64>,
    /// Where the box's elements are in `whole`.
    positions: Vec<usize>,
    /// The box's elements as they were made, in row-major order.
    pub values: Vec<u64>,
}

impl<const N: usize> Sample<N> {
    pub fn view(&self) -> View<'_, u64, N, [usize; N]> {
        self.array.slice(self.region.clone())
    }

    pub fn view_mut(&mut self) -> ViewMut<'_, u64, N, [usize; N]> {
        self.array.slice_mut(self.region.clone())
    }

    /// The array's own index of the box's element `n`.
    pub fn index(&self, n: usize) -> [usize; N] {
        index_at(self.positions[n], self.array.shape())
    }

    /// Checks that the box now holds `expected`, and that nothing around it has changed.
    #[track_caller]
    pub fn expect(&self, ctx: &Context, expected: impl IntoIterator<Item = u64>) -> Result<()> {
        let (mut whole, expected) = (self.whole.clone(), Vec::from_iter(expected));
        assert_eq!(expected.len(), self.positions.len());
        self.positions
            .iter()
            .zip(expected)
            .for_each(|(&position, value)| whole[position] = value);
        let ours: Vec<_> = self
            .array
            .local_indices()
            .map(|index| whole[position_of(index, self.array.shape())])
            .collect();
        assert!(
            self.array.local() == ours,
            "{:?} of {:?}, {:?}",
            self.region,
            self.array,
            ctx.policy()
        );
        Ok(())
    }
}

/// Draws the samples of one round, whose boxes all have one shape.
pub struct Round<'a, const N: usize> {
    ctx: &'a Context,
    pub rng: fastrand::Rng,
    shape: [usize; N],
    made: usize,
    /// The last sample's pattern and box, which the next often shares so that the aligned paths run
    /// too.
    last: Option<(Pattern<N>, [Range<usize>; N])>,
}

/// Runs `body` on empty, tiny and larger shapes, with and without threads.
pub fn rounds<const N: usize>(
    ctx: &Context,
    body: fn(&Context, &mut Round<'_, N>) -> Result<()>,
) -> Result<()> {
    let policy = ctx.policy();
    let longest: &[usize] = if N == 1 {
        &[0, 1, 3, 9, 40, 40, 300, 2000]
    } else {
        &[1, 3, 6, 12, 12, 40]
    };
    for (round, &longest) in longest.repeat(2).iter().enumerate() {
        let mut rng = fastrand::Rng::with_seed((1000 * ctx.team().size() + 100 * N + round) as u64);
        ctx.set_policy(if rng.bool() {
            Policy::Parallel
        } else {
            Policy::Sequential
        });
        let shape = from_fn(|_| rng.usize(longest / 2..=longest));
        body(
            ctx,
            &mut Round {
                ctx,
                rng,
                shape,
                made: 0,
                last: None,
            },
        )?;
    }
    ctx.set_policy(policy);
    Ok(())
}

impl<const N: usize> Round<'_, N> {
    /// A sample whose elements are below `limit`.
    pub fn sample(&mut self, limit: u64) -> Result<Sample<N>> {
        let (pattern, region) = match self.last.take().filter(|_| self.rng.u8(0..3) == 0) {
            Some(last) => last,
            None => self.layout()?,
        };
        self.last = Some((pattern.clone(), region.clone()));
        self.made += 1;
        let shape = pattern.shape();
        let whole: Vec<_> = (0..pattern.len()).map(|_| self.rng.u64(..limit)).collect();
        let mut array = NArray::with_pattern(self.ctx.team(), ("sample", self.made), pattern)?;
        for (index, element) in array.local_indices().zip(array.local_mut()) {
            *element = whole[position_of(index, shape)];
        }
        let is_inside = |&position: &usize| {
            index_at(position, shape)
                .iter()
                .zip(&region)
                .all(|(i, r)| r.contains(i))
        };
        let positions: Vec<_> = (0..whole.len()).filter(is_inside).collect();
        Ok(Sample {
            values: positions.iter().map(|&position| whole[position]).collect(),
            array,
            region,
            whole,
            positions,
        })
    }

    fn layout(&mut self) -> Result<(Pattern<N>, [Range<usize>; N])> {
        let margin = if self.rng.u8(0..3) == 0 { 0 } else { 5 };
        let region = self.shape.map(|len| {
            let start = self.rng.usize(0..=margin);
            start..start + len
        });
        let shape = from_fn(|axis| region[axis].end + self.rng.usize(0..=margin));
        Ok((
            pattern(&mut self.rng, shape, self.ctx.team().size())?,
            region,
        ))
    }
}

/// Any kind of axis on any grid of `units`, and now and then of fewer.
pub fn pattern<const N: usize>(
    rng: &mut fastrand::Rng,
    shape: [usize; N],
    mut units: usize,
) -> Result<Pattern<N>> {
    if rng.u8(..5) == 0 {
        units = rng.usize(1..=units);
    }
    let mut axes = Vec::new();
    for (axis, len) in shape.into_iter().enumerate() {
        let factors: Vec<_> = (1..=units)
            .filter(|&factor| units.is_multiple_of(factor))
            .collect();
        let parts = if axis + 1 == N {
            units
        } else {
            factors[rng.usize(..factors.len())]
        };
        units /= parts;
        axes.push(match rng.u8(0..4) {
            0 => Axis::new(len, Distribution::Blocked, parts)?,
            1 => Axis::new(len, Distribution::Cyclic, parts)?,
            2 => Axis::new(len, Distribution::BlockCyclic(rng.usize(2..9)), parts)?,
            _ => {
                let mut cuts: Vec<_> = (1..parts)
                    .map(|_| rng.usize(0..=len))
                    .chain([0, len])
                    .collect();
                cuts.sort_unstable();
                Axis::irregular(
                    &cuts
                        .windows(2)
                        .map(|cut| cut[1] - cut[0])
                        .collect::<Vec<_>>(),
                )?
            }
        });
    }
    Pattern::from_axes(axes.try_into().expect("one for each axis"))
}

pub fn position_of<const N: usize>(index: [usize; N], shape: [usize; N]) -> usize {
    (0..N).fold(0, |position, axis| position * shape[axis] + index[axis])
}

fn index_at<const N: usize>(position: usize, shape: [usize; N]) -> [usize; N] {
    from_fn(|axis| position / shape[axis + 1..].iter().product::<usize>() % shape[axis])
}
