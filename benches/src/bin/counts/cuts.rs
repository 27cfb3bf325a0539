//! Sort's search for cuts, which must send less than its keys do.

use dash::{Array, Context, Result};

use crate::placement::{print_header, print_lines};
use crate::units::{KEYS_A_UNIT, sent_by};

/// Returns the number of misses.
pub fn print() -> Result<usize> {
    print_header("Bytes, on the worst unit");
    print_lines("sort's search over its keys", |placement| {
        let ratios = placement
            .simulation()
            .run(|world| search_over_keys(&placement.context(world)?))?;
        let worst = ratios.into_iter().fold(0.0, f64::max);
        Ok((format!("{worst:.2}"), worst < 1.0))
    })
}

/// All that this unit sends apart from the keys that leave it counts as the search, their headers
/// too.
fn search_over_keys(ctx: &Context) -> Result<f64> {
    let mut keys = Array::<u64>::new(ctx.team(), "keys", KEYS_A_UNIT * ctx.team().size())?;
    dash::generate(ctx, &mut keys, |i| {
        fastrand::Rng::with_seed(i as u64).u64(..)
    })?;
    let before = keys.local().to_vec();
    let [_, bytes] = sent_by(ctx, || dash::sort(ctx, &mut keys))?;
    assert!(keys.local().is_sorted());

    let key_bytes = 8 * before
        .iter()
        .filter(|key| keys.local().binary_search(key).is_err())
        .count() as u64;
    let search_bytes = bytes
        .checked_sub(key_bytes)
        .expect("`bytes_sent` includes the keys");
    Ok(search_bytes as f64 / key_bytes as f64)
}
