//! Charged particles in a periodic square, which push each other apart through their density on a
//! grid.
//!
//! `particles N STEPS`, for 4 N^2 particles on N x N cells. The checksum has the same bits on any
//! number of units and threads.

mod common;

use common::{Args, verify};
use dash::bytemuck::{Pod, Zeroable};
use dash::{Array, Border, Context, List, Output, Padded, Pattern, Random, Result};

const PER_CELL: usize = 4;
const COUPLING: f64 = 0.01;

/// Lengths are in cells, and times in steps.
#[derive(Clone, Copy, Pod, Zeroable)]
#[bytemuck(crate = "dash::bytemuck")]
#[repr(C)]
struct Particle {
    position: [f64; 2],
    velocity: [f64; 2],
}

impl Particle {
    /// The four grid points around it, with their linear weights.
    fn corners(&self) -> [([isize; 2], f64); 4] {
        let [i, j] = self.position.map(|x| x as isize);
        let y = self.position[0] - i as f64;
        let x = self.position[1] - j as f64;
        [
            ([i, j], (1.0 - y) * (1.0 - x)),
            ([i, j + 1], (1.0 - y) * x),
            ([i + 1, j], y * (1.0 - x)),
            ([i + 1, j + 1], y * x),
        ]
    }
}

fn main() -> Result<()> {
    dash::run(|ctx| {
        let mut args = Args::new("particles N STEPS")?;
        let n = args.next_or(256, "a size of at least 1", |&n: &usize| n > 0)?;
        let steps: usize = args.next_or(50, "a number of steps", |_| true)?;
        let pattern = Pattern::balanced([n, n], ctx.team().size())?;
        let side = n as f64;
        let mut density = Padded::<f64, 2>::new(
            ctx.team(),
            "density",
            pattern.clone(),
            [1, 1],
            Border::Periodic,
        )?;
        let mut field = Padded::<[f64; 2], 2>::new(
            ctx.team(),
            "field",
            pattern.clone(),
            [1, 1],
            Border::Periodic,
        )?;
        let mut particles = List::<Particle>::new(ctx.team(), "particles")?;
        let [rows, columns] = density.block();
        let count = (PER_CELL * n * n) as f64;
        // A small negative number plus the side rounds to the side itself.
        let wrapped = |x: f64| {
            if (0.0..side).contains(&x) {
                x
            } else {
                x.rem_euclid(side) % side
            }
        };
        for [i, j] in rows.flat_map(|i| columns.clone().map(move |j| [i, j])) {
            let mut random = Random::new(1, i * n + j);
            particles
                .local_mut()
                .extend((0..PER_CELL).map(|_| Particle {
                    position: [i, j].map(|corner| corner as f64 + 0.999 * random.uniform()),
                    velocity: [(); 2].map(|()| 0.2 * random.normal()),
                }));
        }
        let momentum = total(ctx, &particles, |it| it.velocity[0] + it.velocity[1])?;

        for _ in 0..steps {
            dash::fill(ctx, &mut density, 0.0)?;
            density.reproducible_add_back(ctx, count, |cells| {
                for particle in particles.local() {
                    particle
                        .corners()
                        .into_iter()
                        .for_each(|(point, weight)| cells.add(point, weight));
                }
            })?;
            let around = density
                .exchange(ctx)?
                .taps([[-1, 0], [1, 0], [0, -1], [0, 1]]);
            dash::zip(
                ctx,
                (around, Output(&mut field)),
                |([n, s, w, e], field)| *field = [COUPLING * (n - s), COUPLING * (w - e)],
            )?;
            let field = field.exchange(ctx)?;
            particles.migrate(ctx, |particle| {
                for (point, weight) in particle.corners() {
                    particle.velocity =
                        [0, 1].map(|axis| particle.velocity[axis] + weight * field[point][axis]);
                }
                particle.position =
                    [0, 1].map(|axis| wrapped(particle.position[axis] + particle.velocity[axis]));
                field
                    .owner(particle.position.map(|x| x as usize))
                    .unwrap_or(usize::MAX)
            })?;
            verify(
                (dash::sum(ctx, &density)? / count - 1.0).abs() < 1e-6,
                "the charge stays the same",
            )?;
        }

        let checksum = total(ctx, &particles, |it| {
            it.position[0] * it.velocity[1] + it.position[1] * it.velocity[0]
        })?;
        if ctx.team().unit() == 0 {
            println!("checksum {checksum:.16e}");
        }
        let drift = total(ctx, &particles, |it| it.velocity[0] + it.velocity[1])? - momentum;
        verify(drift.abs() < 1e-9 * count, "the momentum stays the same")
    })
}

fn total(
    ctx: &Context,
    particles: &List<Particle>,
    term: impl Fn(&Particle) -> f64,
) -> Result<f64> {
    dash::reproducible_sum(
        ctx,
        &Array::from_local(
            ctx,
            "terms",
            Vec::from_iter(particles.local().iter().map(term)),
        )?,
    )
}
