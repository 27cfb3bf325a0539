//! Velocity Verlet on all units.

use std::ops::Range;

use dash::{Array, Bisection, Context, Domain, ImagePlan, List, Result, Shell};

use super::atoms::{
    Atom, REACH, STEPS_PER_LIST, TEMPERATURE, add, add_forces, energy_and_virial, side_of, square,
    subtract,
};

/// The boxes are cut anew once a unit has so many times the mean number of atoms.
const TOLERATED_IMBALANCE: f64 = 1.02;

/// What is measured after the last step.
pub struct Outcome {
    pub temperature: f64,
    pub energy: f64,
    pub pressure: f64,
    /// The worst that any step had.
    pub imbalance: f64,
}

/// Adds those atoms of the crystal that `is_kept` chooses, at rest as a whole.
pub fn crystallise(
    ctx: &Context,
    atoms: &mut List<Atom>,
    cells: usize,
    is_kept: impl Fn(&Atom) -> bool,
) -> Result<()> {
    let mut crystal = Array::<Atom>::new(ctx.team(), "crystal", 4 * cells.pow(3))?;
    dash::generate(ctx, &mut crystal, |number| Atom::in_crystal(cells, number))?;
    atoms
        .local_mut()
        .extend(crystal.local().iter().filter(|atom| is_kept(atom)));
    atoms.commit(ctx)?;

    let mean = momentum(ctx, atoms)?.map(|sum| sum / atoms.len() as f64);
    dash::for_each(ctx, atoms, |atom| {
        atom.velocity = subtract(atom.velocity, mean)
    })?;
    let scale = (TEMPERATURE / temperature(ctx, atoms)?).sqrt();
    dash::for_each(ctx, atoms, |atom| {
        atom.velocity = atom.velocity.map(|it| it * scale)
    })
}

pub fn momentum(ctx: &Context, atoms: &List<Atom>) -> Result<[f64; 3]> {
    dash::transform_reduce(ctx, atoms, [0.0; 3], |atom| atom.velocity, add)
}

fn temperature(ctx: &Context, atoms: &List<Atom>) -> Result<f64> {
    let squares =
        dash::transform_reduce(ctx, atoms, 0.0, |atom| square(atom.velocity), |a, b| a + b)?;
    Ok(squares / degrees_of_freedom(atoms))
}

fn degrees_of_freedom(atoms: &List<Atom>) -> f64 {
    3.0 * atoms.len() as f64 - 3.0
}

fn imbalance(ctx: &Context, atoms: &List<Atom>) -> Result<f64> {
    let most = ctx.all_reduce(atoms.local().len(), usize::max)?;
    Ok((most * ctx.team().size()) as f64 / atoms.len() as f64)
}

/// Makes the `steps`, which start where a list is due. `observe` sees the atoms after each step that
/// lists the pairs, and after the last.
pub fn simulate(
    ctx: &Context,
    atoms: &mut List<Atom>,
    cells: usize,
    steps: Range<u64>,
    mut observe: impl FnMut(u64, &List<Atom>) -> Result<()>,
) -> Result<Outcome> {
    let side = side_of(cells);
    let mut boxes = Bisection::even(ctx.team(), Domain::new([0.0; 3], [side; 3], [true; 3])?);
    let mut forces = Vec::new();
    let mut worst: f64 = 1.0;
    let mut step = steps.start;
    loop {
        let mut plan = ImagePlan::new(ctx, &boxes, atoms, REACH, Shell::Half)?;
        let mut load = imbalance(ctx, plan.list())?;
        if load > TOLERATED_IMBALANCE {
            boxes.rebalance(
                ctx,
                plan.particles().iter().map(|atom| (atom.position, 1.0)),
            )?;
            plan = ImagePlan::new(ctx, &boxes, atoms, REACH, Shell::Half)?;
            load = imbalance(ctx, plan.list())?;
        }
        worst = worst.max(load);
        loop {
            find_forces(ctx, &mut plan, &mut forces)?;
            // In between, one pass ends a step and begins the next.
            let is_seen = step.is_multiple_of(STEPS_PER_LIST) || step == steps.end;
            if is_seen && step > steps.start {
                for (atom, &force) in plan.particles_mut().iter_mut().zip(&forces) {
                    atom.kick(force);
                }
                observe(step, plan.list())?;
            }
            if step == steps.end {
                return measure(ctx, &mut plan, side.powi(3), worst);
            }
            for (atom, &force) in plan.particles_mut().iter_mut().zip(&forces) {
                if !is_seen {
                    atom.kick(force);
                }
                atom.kick(force);
                atom.drift();
            }
            step += 1;
            if step.is_multiple_of(STEPS_PER_LIST) {
                break;
            }
        }
    }
}

fn find_forces(
    ctx: &Context,
    plan: &mut ImagePlan<Atom, 3>,
    forces: &mut Vec<[f64; 3]>,
) -> Result<()> {
    let images = plan.exchange(ctx)?;
    forces.clear();
    forces.resize(images.positions().len(), [0.0; 3]);
    for (i, neighbours) in images.neighbours().iter().enumerate() {
        add_forces(images.positions(), i, neighbours, forces);
    }
    let (own, on_images) = forces.split_at_mut(images.own_len());
    images.send_back(ctx, own, on_images, add)
}

fn measure(
    ctx: &Context,
    plan: &mut ImagePlan<Atom, 3>,
    volume: f64,
    imbalance: f64,
) -> Result<Outcome> {
    let images = plan.exchange(ctx)?;
    let add = |a: [f64; 2], b: [f64; 2]| [a[0] + b[0], a[1] + b[1]];
    let pairs = images.neighbours().iter().enumerate();
    let sums = pairs.map(|(i, neighbours)| energy_and_virial(images.positions(), i, neighbours));
    let [energy, virial] = ctx.all_reduce(sums.fold([0.0; 2], add), add)?;
    let atoms = images.list();
    let temperature = temperature(ctx, atoms)?;
    Ok(Outcome {
        temperature,
        energy: energy / atoms.len() as f64,
        pressure: (temperature * degrees_of_freedom(atoms) + virial) / (3.0 * volume),
        imbalance,
    })
}
