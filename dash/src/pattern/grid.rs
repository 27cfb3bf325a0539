//! Choosing a unit grid.

/// Factors `units` into `axes` numbers, largest first, each as small as the ones before it allow.
pub(crate) fn balanced(units: usize, axes: usize) -> Vec<usize> {
    if axes <= 1 || units == 0 {
        return vec![units; axes];
    }
    factors(units)
        .filter(|factor| factor.saturating_pow(axes as u32) >= units)
        .map(|factor| [vec![factor], balanced(units / factor, axes - 1)].concat())
        .find(|grid| grid[0] >= grid[1])
        .expect("the last factor is `units` itself, which always fits")
}

/// In rising order; a square root comes twice.
fn factors(units: usize) -> impl Iterator<Item = usize> {
    let small = (1..=units.isqrt()).filter(move |&factor| units.is_multiple_of(factor));
    small
        .clone()
        .chain(small.rev().map(move |factor| units / factor))
}

/// See [`Pattern::balanced`](super::Pattern::balanced).
pub(super) fn for_shape<const N: usize>(shape: [usize; N], units: usize) -> [usize; N] {
    let cost = |grid: &[usize; N]| {
        let busy: usize = (0..N).map(|axis| grid[axis].min(shape[axis])).product();
        let block = std::array::from_fn::<_, N, _>(|axis| shape[axis].div_ceil(grid[axis]).max(1));
        let cells = block
            .iter()
            .fold(1usize, |cells, &len| cells.saturating_mul(len));
        let at_cuts =
            (0..N).map(|axis| (cells / block[axis]).saturating_mul((grid[axis] - 1).min(2)));
        (
            units - busy,
            at_cuts.fold(cells, usize::saturating_add),
            std::cmp::Reverse(*grid),
        )
    };
    let mut grids = vec![[1; N]];
    grids[0][N - 1] = units;
    for axis in 0..N - 1 {
        let moved = |mut grid: [usize; N], factor| {
            (grid[axis], grid[N - 1]) = (factor, grid[N - 1] / factor);
            grid
        };
        grids = grids
            .iter()
            .flat_map(|&grid| factors(grid[N - 1]).map(move |factor| moved(grid, factor)))
            .collect();
    }
    grids
        .into_iter()
        .filter(|_| units > 0)
        .min_by_key(cost)
        .unwrap_or([0; N])
}
