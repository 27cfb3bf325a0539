//! Steps of particles in a periodic square: deposit, field, gather, push and migration.

use dash::bytemuck::{cast_slice, cast_slice_mut};
use dash::{Border, Context, List, Output, Padded, Pattern, Random, Result};
use mpi::collective::SystemOperation;
use mpi::point_to_point::send_receive_into;
use mpi::traits::{Communicator, Equivalence};

use super::slab::{exchange_layers, wrap_rows};
use crate::job::Job;
use crate::pages::Pages;
use crate::timing::{Timer, repeat};

const SIDE: usize = 512;
const ROW: usize = SIDE + 2;
const PER_CELL: usize = 8;

/// The position, and the velocity.
type Particle = [[f64; 2]; 2];

fn particles_of(rows: std::ops::Range<usize>) -> impl Iterator<Item = Particle> {
    (rows.start * SIDE * PER_CELL..rows.end * SIDE * PER_CELL).map(|number| {
        let (mut random, cell) = (Random::new(1, number), number / PER_CELL);
        [
            [cell / SIDE, cell % SIDE].map(|corner| corner as f64 + 0.999 * random.uniform()),
            [(); 2].map(|()| 0.05 * random.normal()),
        ]
    })
}

#[inline(always)]
fn corners(&[position, _]: &Particle) -> [([isize; 2], f64); 4] {
    let [i, j] = position.map(|x| x as isize);
    let (y, x) = (position[0] - i as f64, position[1] - j as f64);
    [
        ([i, j], (1.0 - y) * (1.0 - x)),
        ([i, j + 1], (1.0 - y) * x),
        ([i + 1, j], y * (1.0 - x)),
        ([i + 1, j + 1], y * x),
    ]
}

#[inline(always)]
fn field_of([north, south, west, east]: [f64; 4]) -> [f64; 2] {
    [1e-4 * (north - south), 1e-4 * (west - east)]
}

#[inline(always)]
fn push(particle: &mut Particle, field: impl Fn([isize; 2]) -> [f64; 2]) {
    let [position, mut velocity] = *particle;
    for (point, weight) in corners(particle) {
        let force = field(point);
        velocity = [
            velocity[0] + weight * force[0],
            velocity[1] + weight * force[1],
        ];
    }
    let wrapped = |x: f64| {
        if (0.0..SIDE as f64).contains(&x) {
            x
        } else {
            x.rem_euclid(SIDE as f64) % SIDE as f64
        }
    };
    *particle = [
        [
            wrapped(position[0] + velocity[0]),
            wrapped(position[1] + velocity[1]),
        ],
        velocity,
    ];
}

fn check(charge: f64, count: usize) {
    assert!(count == PER_CELL * SIDE * SIDE && (charge / count as f64 - 1.0).abs() < 1e-9);
}

pub fn steps(ctx: &Context, timer: Timer<'_>, is_reproducible: bool) -> Result<()> {
    let pattern = Pattern::balanced([SIDE; 2], ctx.team().size())?;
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
    let mut particles = List::new(ctx.team(), "particles")?;
    particles
        .local_mut()
        .extend(particles_of(density.block()[0].clone()));
    timer(&mut |count| {
        repeat(count, || {
            dash::fill(ctx, &mut density, 0.0)?;
            match is_reproducible {
                false => density.add_back(ctx, |cells| {
                    for particle in particles.local() {
                        corners(particle)
                            .into_iter()
                            .for_each(|(point, weight)| cells[point] += weight);
                    }
                }),
                true => density.reproducible_add_back(ctx, 1e3, |cells| {
                    for particle in particles.local() {
                        corners(particle)
                            .into_iter()
                            .for_each(|(point, weight)| cells.add(point, weight));
                    }
                }),
            }?;
            let around = density
                .exchange(ctx)?
                .taps([[-1, 0], [1, 0], [0, -1], [0, 1]]);
            dash::zip(ctx, (around, Output(&mut field)), |(around, field)| {
                *field = field_of(around)
            })?;
            let field = field.exchange(ctx)?;
            particles.migrate(ctx, |particle| {
                push(particle, |point| field[point]);
                field
                    .owner(particle[0].map(|x| x as usize))
                    .unwrap_or(usize::MAX)
            })
        })
    })?;
    check(dash::sum(ctx, &density)?, particles.len());
    Ok(())
}

pub fn steps_by_hand(job: &Job, timer: Timer<'_>) -> Result<()> {
    let (rows, other) = (
        job.block(SIDE),
        job.world.process_at_rank(1 - job.rank() as i32),
    );
    let (len, own) = ((rows.len() + 2) * ROW, rows.start as f64..rows.end as f64);
    let (mut density, mut field) = (Pages::new(len, |_| 0.0), Pages::new(len, |_| [0.0; 2]));
    let (density, field, mut particles) = (
        &mut *density,
        &mut *field,
        Vec::from_iter(particles_of(rows.clone())),
    );
    let (mut leaving, mut arriving, mut layer) = (
        Vec::<Particle>::new(),
        vec![0.0; 4 * particles.len()],
        vec![0.0; ROW],
    );
    let offset =
        |[i, j]: [isize; 2]| ((i + 1 - rows.start as isize) * ROW as isize + j + 1) as usize;
    timer(&mut |count| {
        repeat(count, || {
            density.fill(0.0);
            for particle in &particles {
                corners(particle)
                    .into_iter()
                    .for_each(|(point, weight)| density[offset(point)] += weight);
            }
            // Particles reach only the ghosts after the block.
            send_receive_into(&density[len - ROW..], &other, &mut layer[..], &other);
            density[ROW..]
                .iter_mut()
                .zip(&layer)
                .for_each(|(cell, ghost)| *cell += ghost);
            density
                .chunks_mut(ROW)
                .for_each(|row| row[1] += row[ROW - 1]);
            wrap_rows::<1>(density, ROW);
            exchange_layers(job, density, ROW, true);
            for (three, out) in density
                .windows(3 * ROW)
                .step_by(ROW)
                .zip(field[ROW..].chunks_mut(ROW))
            {
                (1..=SIDE).for_each(|j| {
                    out[j] = field_of([
                        three[j],
                        three[2 * ROW + j],
                        three[ROW + j - 1],
                        three[ROW + j + 1],
                    ])
                });
            }
            wrap_rows::<2>(cast_slice_mut(field), ROW);
            exchange_layers(job, cast_slice_mut(field), 2 * ROW, true);
            leaving.clear();
            particles.retain_mut(|particle| {
                push(particle, |point| field[offset(point)]);
                own.contains(&particle[0][0]) || {
                    leaving.push(*particle);
                    false
                }
            });
            let status = send_receive_into(
                cast_slice::<_, f64>(&leaving),
                &other,
                &mut arriving[..],
                &other,
            );
            particles.extend_from_slice(cast_slice(
                &arriving[..status.count(f64::equivalent_datatype()) as usize],
            ));
            Ok(())
        })
    })?;
    let charge: f64 = density
        .chunks(ROW)
        .skip(1)
        .take(rows.len())
        .flat_map(|row| &row[1..=SIDE])
        .sum();
    check(
        job.all_reduce(charge, SystemOperation::sum()),
        job.all_reduce(particles.len(), SystemOperation::sum()),
    );
    Ok(())
}
