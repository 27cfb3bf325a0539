//! The growable list, and the sorts that keep the order of equal elements.

use dash::{Array, Context, ErrorKind, List, Matrix, Result};

use crate::harness::Case;
use crate::support::fails_everywhere;
use crate::support::seeded::{array_of, for_seeds, pattern};

pub const CASES: &[Case] = &[
    case!(a_list_migrates_and_rebalances, units = [1, 3, 4]),
    case!(
        a_list_that_passes_through_leaves_no_memory_behind,
        units = [4]
    ),
    case!(
        stable_sorts_agree_with_the_standard_one,
        units = [1, 3, 4],
        env = [("DASH_THREADS", "3")]
    ),
];

fn a_list_that_passes_through_leaves_no_memory_behind(ctx: &Context) -> Result<()> {
    const LEN: usize = 20_000;
    let me = ctx.team().unit();
    let mut list = List::<usize>::new(ctx.team(), "swarm")?;
    list.local_mut().extend((0..LEN).filter(|_| me == 0));
    for stop in 1..ctx.team().size() {
        // A few stay behind on each unit.
        list.migrate(ctx, |&mut n| (n / 10).min(stop))?;
        let room = ctx.all_reduce(list.local_mut().capacity(), |a, b| a + b)?;
        assert!(room < LEN + LEN / 10, "there is room for {room} elements");
    }
    assert_eq!(dash::collect(ctx, &list)?, Vec::from_iter(0..LEN));
    Ok(())
}

fn a_list_migrates_and_rebalances(ctx: &Context) -> Result<()> {
    let (me, units) = (ctx.team().unit(), ctx.team().size());
    let mut list = List::<u32>::new(ctx.team(), "list")?;
    move_random_elements(ctx, &mut list)?;
    let before = list.local().to_vec();
    if me == units - 1 {
        list.local_mut().push(u32::MAX);
    }
    let says = ["list \"list\"", &format!("unit {}", units - 1), "`commit`"];
    fails_everywhere(
        ctx,
        dash::sum(ctx, &list),
        ErrorKind::InvalidArgument,
        &says,
    )?;
    fails_everywhere(
        ctx,
        dash::sort(ctx, &mut list),
        ErrorKind::InvalidArgument,
        &says,
    )?;
    let astray = list.migrate(ctx, |&mut x| if x == u32::MAX { units } else { 0 });
    fails_everywhere(
        ctx,
        astray,
        ErrorKind::OutOfBounds,
        &[&format!("to unit {units}")],
    )?;
    assert_eq!(
        list.local()
            .strip_suffix(&[u32::MAX])
            .unwrap_or(list.local()),
        before
    );
    Ok(())
}

fn move_random_elements(ctx: &Context, list: &mut List<u32>) -> Result<()> {
    let (me, units) = (ctx.team().unit(), ctx.team().size());
    for seed in 0..10 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut part =
            |_| Vec::from_iter((0..[0, 0, 3, 9000][random.usize(..4)]).map(|_| random.u32(..1000)));
        let parts = Vec::from_iter((0..units).map(&mut part));
        list.local_mut().clone_from(&parts[me]);
        let destination = |&x: &u32| (x as usize >> seed).min(6 * units - 1) % units;
        list.migrate(ctx, |x| destination(x))?;
        let arrivals = |unit: usize| {
            let senders = [unit]
                .into_iter()
                .chain((0..units).filter(move |&other| other != unit));
            senders
                .flat_map(|sender| &parts[sender])
                .copied()
                .filter(move |x| destination(x) == unit)
        };
        assert!(arrivals(me).eq(list.local().iter().copied()));

        let mut all = Vec::from_iter((0..units).flat_map(arrivals));
        assert_eq!(
            (list.len(), dash::find(ctx, list, 7)?),
            (all.len(), all.iter().position(|&x| x == 7))
        );
        let mut array =
            Array::with_distribution(ctx.team(), "array", all.len(), dash::Distribution::Cyclic)?;
        dash::transform(ctx, list, &mut array, |x| x + 1)?;
        list.rebalance(ctx)?;
        assert!(
            list.local().len().abs_diff(all.len() / units) <= 1 && dash::collect(ctx, list)? == all
        );
        dash::zip_with(ctx, list, &array, |x, next| *x += next)?;
        dash::sort(ctx, list)?;
        all.sort_unstable();
        assert!(
            dash::collect(ctx, list)?
                .into_iter()
                .eq(all.iter().map(|x| 2 * x + 1))
        );
    }
    Ok(())
}

fn stable_sorts_agree_with_the_standard_one(ctx: &Context) -> Result<()> {
    for_seeds(ctx, 16, |random| {
        let (len, spread) = (
            [0, 1, 300, 5000, 90_000][random.usize(..5)],
            [1, 3, 500, u64::MAX][random.usize(..4)],
        );
        // Skewed keys, which the digits of a radix sort cannot separate.
        let values = Vec::from_iter(
            (0..len as u64).map(|place| [random.u64(..spread) >> random.u32(..4).pow(3), place]),
        );
        let mut expected = values.clone();
        expected.sort_by_key(|value| value[0]);
        let mut array: Array<[u64; 2]> =
            array_of(ctx, "array", pattern(ctx, random, [len]), &values)?;
        let mut order =
            Array::<usize>::with_pattern(ctx.team(), "order", pattern(ctx, random, [len]))?;
        dash::argsort_by_key(ctx, &array, &mut order, |value| value[0])?;
        assert!(
            order
                .to_vec(ctx)?
                .into_iter()
                .eq(expected.iter().map(|value| value[1] as usize))
        );
        match random.bool() {
            true => dash::stable_sort_by_key(ctx, &mut array, |value| value[0])?,
            false => dash::stable_sort_by(ctx, &mut array, |a, b| a[0].cmp(&b[0]))?,
        }
        assert!(array.to_vec(ctx)? == expected);

        // A column has gaps, and these elements are sorted by index.
        let bulky = Vec::from_iter((0..150).map(|place| [[random.u64(..4), place]; 20]));
        let mut matrix: Matrix<_> = array_of(ctx, "matrix", pattern(ctx, random, [50, 3]), &bulky)?;
        let mut places = Matrix::<[usize; 2]>::new(ctx.team(), "places", [1, 50])?;
        dash::argsort_by_key(ctx, &matrix.column(1), &mut places, |value| value[0][0])?;
        dash::stable_sort_by_key(ctx, &mut matrix.column_mut(1), |value| value[0][0])?;
        let mut rows = Vec::from_iter(0..50);
        rows.sort_by_key(|row| bulky[3 * row + 1][0][0]);
        assert!(
            places
                .to_vec(ctx)?
                .into_iter()
                .eq(rows.iter().map(|&row| [row, 1]))
        );
        assert!(
            dash::collect(ctx, &matrix.column(1))?
                .into_iter()
                .eq(rows.iter().map(|row| bulky[3 * row + 1]))
        );
        Ok(())
    })?;
    let (a, mut order) = (
        Array::<u8>::new(ctx.team(), "a", 3)?,
        Array::new(ctx.team(), "order", 4)?,
    );
    fails_everywhere(
        ctx,
        dash::argsort(ctx, &a, &mut order),
        ErrorKind::InvalidArgument,
        &["shape"],
    )
}
