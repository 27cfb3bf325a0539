//! The example `molecules`, whose forces both sides share.

#[path = "../../../../dash/examples/molecules/atoms.rs"]
mod atoms;
mod by_hand;
#[path = "../../../../dash/examples/molecules/dynamics.rs"]
#[expect(dead_code, reason = "only the example prints the pressure")]
mod dynamics;

pub use by_hand::steps_by_hand;
use dash::{Context, List, Result};

use crate::timing::{Timer, repeat};

/// They make 32,000 atoms.
const CELLS: usize = 20;
const STEPS: u64 = 100;

/// Both sides must end with the temperature and the energy that one rank finds.
fn check(temperature: f64, energy: f64) {
    assert!((temperature - 0.7522746).abs() < 1e-6, "{temperature}");
    assert!((energy + 5.7501343).abs() < 1e-6, "{energy}");
}

pub fn steps(ctx: &Context, timer: Timer<'_>) -> Result<()> {
    let mut atoms = List::new(ctx.team(), "atoms")?;
    dynamics::crystallise(ctx, &mut atoms, CELLS, |_| true)?;
    let crystal = atoms.local().to_vec();
    timer(&mut |count| {
        repeat(count, || {
            atoms.local_mut().clone_from(&crystal);
            let outcome = dynamics::simulate(ctx, &mut atoms, CELLS, 0..STEPS, |_, _| Ok(()))?;
            check(outcome.temperature, outcome.energy);
            Ok(())
        })
    })
}
