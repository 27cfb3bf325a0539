//! Lennard-Jones atoms: the crystal that they start as, and their forces.

use dash::Particle;
use dash::bytemuck::{Pod, Zeroable};

const DENSITY: f64 = 0.8442;
const CUTOFF: f64 = 2.5;
pub const TEMPERATURE: f64 = 1.44;
pub const TIME_STEP: f64 = 0.005;
/// Pairs this near are listed, anew after so many steps.
pub const REACH: f64 = 2.8;
pub const STEPS_PER_LIST: u64 = 20;

#[derive(Clone, Copy, Pod, Zeroable)]
#[bytemuck(crate = "dash::bytemuck")]
#[repr(C)]
pub struct Atom {
    pub position: [f64; 3],
    pub velocity: [f64; 3],
}

dash::record!(Atom { position, velocity });

impl Particle<3> for Atom {
    fn position(&self) -> [f64; 3] {
        self.position
    }

    fn set_position(&mut self, position: [f64; 3]) {
        self.position = position;
    }
}

/// The side of a cube of so many face-centred cells along each axis.
pub fn side_of(cells: usize) -> f64 {
    cells as f64 * (4.0 / DENSITY).cbrt()
}

impl Atom {
    /// One of the `4 cells^3` atoms of miniMD's crystal, before the velocities are centred.
    pub fn in_crystal(cells: usize, number: usize) -> Self {
        const MODULUS: usize = (1 << 31) - 1;
        let i = number / cells / (2 * cells);
        let j = number / cells % (2 * cells);
        let k = 2 * (number % cells) + (i + j) % 2;
        let mut seed = 4 * cells * cells * k + 2 * cells * j + i + 1;
        let velocity = [(); 3].map(|()| {
            for _ in 0..6 {
                seed = 16807 * seed % MODULUS;
            }
            seed as f64 / MODULUS as f64
        });
        let position = [i, j, k].map(|index| index as f64 * side_of(1) / 2.0);
        Atom { position, velocity }
    }

    /// Half a step of the velocity.
    #[inline]
    pub fn kick(&mut self, force: [f64; 3]) {
        self.velocity = add(self.velocity, force.map(|it| it * (TIME_STEP / 2.0)));
    }

    /// A whole step of the position.
    #[inline]
    pub fn drift(&mut self) {
        self.position = add(self.position, self.velocity.map(|it| it * TIME_STEP));
    }
}

#[inline]
pub fn add(a: [f64; 3], b: [f64; 3]) -> [f64; 3] {
    [a[0] + b[0], a[1] + b[1], a[2] + b[2]]
}

#[inline]
pub fn subtract(a: [f64; 3], b: [f64; 3]) -> [f64; 3] {
    [a[0] - b[0], a[1] - b[1], a[2] - b[2]]
}

#[inline]
pub fn square(a: [f64; 3]) -> f64 {
    a[0] * a[0] + a[1] * a[1] + a[2] * a[2]
}

/// One over the squared distance, or zero beyond the cutoff.
#[inline]
fn inverse_square(apart: [f64; 3]) -> f64 {
    f64::from(square(apart) < CUTOFF * CUTOFF) / square(apart)
}

/// Adds the force between atom `i` and each of its `neighbours` to both.
#[inline(never)]
pub fn add_forces(positions: &[[f64; 3]], i: usize, neighbours: &[u32], forces: &mut [[f64; 3]]) {
    let forces = &mut forces[..positions.len()];
    let here = positions[i];
    let mut total = [0.0; 3];
    for &j in neighbours {
        let apart = subtract(here, positions[j as usize]);
        let r2 = inverse_square(apart);
        let r6 = r2 * r2 * r2;
        let strength = 48.0 * r6 * (r6 - 0.5) * r2;
        let force = apart.map(|it| it * strength);
        total = add(total, force);
        forces[j as usize] = subtract(forces[j as usize], force);
    }
    forces[i] = add(forces[i], total);
}

/// The potential energy and the virial of the pairs of atom `i` and its `neighbours`.
pub fn energy_and_virial(positions: &[[f64; 3]], i: usize, neighbours: &[u32]) -> [f64; 2] {
    let mut sums = [0.0; 2];
    for &j in neighbours {
        let r6 = inverse_square(subtract(positions[i], positions[j as usize])).powi(3);
        sums[0] += 4.0 * r6 * (r6 - 1.0);
        sums[1] += 48.0 * r6 * (r6 - 0.5);
    }
    sums
}
