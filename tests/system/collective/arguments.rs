//! Every value on which a collective's answer depends is compared across units.

use dash::bytemuck::{Pod, Zeroable};
use dash::{Array, Border, Context, Distribution, ErrorKind, Halo, Result, Shared, Stencil};

use crate::harness::Case;
use crate::support::{fails, fails_everywhere};

pub const CASES: &[Case] = &[
    case!(needles_differ, units = [2, 3]),
    case!(equal_needles_may_have_other_bits, units = [2]),
    case!(initial_values_differ, units = [2, 3]),
    case!(forms_and_key_types_differ, units = [2]),
    case!(ids_differ, units = [2]),
    case!(borders_and_taps_differ, units = [2]),
    case!(some_values_are_each_units_own, units = [2]),
];

/// `usual`, but `other` on the last unit.
fn odd_one_out<T>(ctx: &Context, usual: T, other: T) -> T {
    if ctx.team().unit() + 1 == ctx.team().size() {
        other
    } else {
        usual
    }
}

#[track_caller]
fn mismatch<T>(ctx: &Context, result: Result<T>, says: &[&str]) -> Result<()> {
    fails_everywhere(ctx, result, ErrorKind::Mismatch, says)
}

fn counting(ctx: &Context, distribution: Distribution) -> Result<Array<u64>> {
    let mut a = Array::with_distribution(ctx.team(), "a", 4096, distribution)?;
    dash::generate(ctx, &mut a, |i| i as u64)?;
    Ok(a)
}

fn needles_differ(ctx: &Context) -> Result<()> {
    let a = counting(ctx, Distribution::Blocked)?;
    let found = dash::find(ctx, &a, odd_one_out(ctx, 3000, 5));
    mismatch(
        ctx,
        found,
        &["find", "value", "passed 3000", "passed 5", file!()],
    )?;
    assert_eq!(dash::find(ctx, &a, 3000)?, Some(3000));

    let points = Array::<[f32; 2]>::new(ctx.team(), "points", 4)?;
    let found = dash::find(ctx, &points, odd_one_out(ctx, [0.0, f32::NAN], [0.0, 0.0]));
    mismatch(ctx, found, &["[0.0, NaN]", "[0.0, 0.0]"])
}

fn equal_needles_may_have_other_bits(ctx: &Context) -> Result<()> {
    #[derive(Clone, Copy, Pod, Zeroable)]
    #[bytemuck(crate = "dash::bytemuck")]
    #[repr(C)]
    struct Record {
        key: u8,
        note: u8,
    }
    impl PartialEq for Record {
        fn eq(&self, other: &Self) -> bool {
            self.key == other.key
        }
    }
    let mut records = Array::new(ctx.team(), "records", 10)?;
    dash::generate(ctx, &mut records, |i| Record {
        key: i as u8,
        note: 0,
    })?;
    assert_eq!(
        dash::find(
            ctx,
            &records,
            Record {
                key: 7,
                note: odd_one_out(ctx, 1, 2)
            }
        )?,
        Some(7)
    );
    let found = dash::find(
        ctx,
        &records,
        Record {
            key: odd_one_out(ctx, 7, 8),
            note: 0,
        },
    );
    mismatch(ctx, found, &["Record", "[7, 0]", "[8, 0]"])?;

    let zeros = Array::<f64>::new(ctx.team(), "zeros", 10)?;
    assert_eq!(
        dash::find(ctx, &zeros, odd_one_out(ctx, 0.0, -0.0))?,
        Some(0)
    );
    assert_eq!(
        dash::find(ctx, &zeros, odd_one_out(ctx, f64::NAN, -f64::NAN))?,
        None
    );
    Ok(())
}

fn initial_values_differ(ctx: &Context) -> Result<()> {
    for distribution in [
        Distribution::Blocked,
        Distribution::Cyclic,
        Distribution::BlockCyclic(5),
    ] {
        let (a, mut out) = (
            counting(ctx, distribution)?,
            Array::<u64>::new(ctx.team(), "out", 4096)?,
        );
        let (init, add) = (odd_one_out(ctx, 71, 72), |x: u64, y| x + y);
        let says = ["initial value", "passed 71", "passed 72"];
        mismatch(ctx, dash::reduce(ctx, &a, init, add), &says)?;
        mismatch(ctx, dash::reduce(ctx, &a.slice(..0), init, add), &says)?;
        mismatch(
            ctx,
            dash::transform_reduce(ctx, &a, init, |&x| x, add),
            &says,
        )?;
        mismatch(
            ctx,
            dash::try_transform_reduce(ctx, &a, init, |&x| Ok(x), add),
            &says,
        )?;
        mismatch(
            ctx,
            dash::exclusive_scan(ctx, &a, &mut out, init, add),
            &says,
        )?;
        assert_eq!(dash::sum(ctx, &out)?, 0);
    }
    Ok(())
}

fn forms_and_key_types_differ(ctx: &Context) -> Result<()> {
    let (mut a, is_last) = (
        counting(ctx, Distribution::Blocked)?,
        odd_one_out(ctx, false, true),
    );
    let least = if is_last {
        dash::min_element(ctx, &a)
    } else {
        dash::min_element_by_key(ctx, &a, |x| !x)
    };
    mismatch(ctx, least, &["min_element (", "min_element_by_key"])?;
    let greatest = match is_last {
        true => dash::max_element_by_key(ctx, &a, |&x| x as u8),
        false => dash::max_element_by_key(ctx, &a, |&x| x as i8),
    };
    mismatch(ctx, greatest, &["key type", "u8", "i8"])?;
    let sorted = match is_last {
        true => dash::sort_by_key(ctx, &mut a, |&x| x as u8),
        false => dash::sort_by_key(ctx, &mut a, |&x| x as i8),
    };
    mismatch(ctx, sorted, &["key type", "u8", "i8"])?;
    mismatch(
        ctx,
        if is_last {
            dash::min(ctx, &a)
        } else {
            dash::max(ctx, &a)
        },
        &["called min", "called max"],
    )?;
    mismatch(
        ctx,
        dash::histogram(ctx, &a, odd_one_out(ctx, 3, 4), |_| 0),
        &["bins", "passed 3", "passed 4"],
    )?;
    mismatch(
        ctx,
        dash::collect_on(ctx, &a, odd_one_out(ctx, 0, 1)),
        &["root"],
    )
}

fn ids_differ(ctx: &Context) -> Result<()> {
    let id = odd_one_out(ctx, "apples", "pears");
    mismatch(ctx, Array::from_local(ctx, id, [1u8]), &["apples", "pears"])?;
    mismatch(
        ctx,
        Array::<u8>::with_local_len(ctx, id, 1),
        &["apples", "pears"],
    )?;
    mismatch(ctx, Shared::with_value(ctx, id, 1u32), &["apples", "pears"])
}

fn borders_and_taps_differ(ctx: &Context) -> Result<()> {
    let (a, mut out) = (
        Array::<f64>::new(ctx.team(), "a", 8)?,
        Array::<f64>::new(ctx.team(), "out", 8)?,
    );
    let halo = Halo::new(ctx, &a, [1], Border::Fixed(odd_one_out(ctx, 1.5, 2.5)));
    mismatch(ctx, halo, &["fixed at 1.5", "fixed at 2.5"])?;

    // All units make both, and then take different ones.
    let (cold, hot) = (
        Halo::new(ctx, &a, [1], Border::Fixed(1.5))?,
        Halo::new(ctx, &a, [1], Border::Fixed(2.5))?,
    );
    let side = ctx.team().context("halos")?;
    side.barrier()?;
    fails(
        odd_one_out(ctx, cold, hot).exchange(&side, &a),
        ErrorKind::Mismatch,
        &["1.5", "2.5"],
    );

    let stencil = |taps| Stencil::new(ctx, &a, taps, Border::Periodic);
    let mut slope = odd_one_out(ctx, stencil([[-1], [1]])?, stencil([[1], [-1]])?);
    let side = ctx.team().context("stencils")?;
    side.barrier()?;
    let applied = slope.apply(&side, &a, &mut out, |[x, y], out| *out = y - x);
    fails(
        applied,
        ErrorKind::Mismatch,
        &["[[-1], [1]]", "[[1], [-1]]"],
    );
    Ok(())
}

fn some_values_are_each_units_own(ctx: &Context) -> Result<()> {
    let (mut a, mine) = (
        Array::<u32>::new(ctx.team(), "a", 4)?,
        odd_one_out(ctx, 1, 2),
    );
    dash::fill(ctx, &mut a, mine)?;
    assert_eq!(a.to_vec(ctx)?, [1, 1, 2, 2]);
    assert_eq!(Shared::with_value(ctx, "shared", mine)?.get()?, 1);
    assert_eq!(
        Array::from_local(ctx, "parts", vec![mine; mine as usize])?.to_vec(ctx)?,
        [1, 2, 2]
    );
    Ok(())
}
