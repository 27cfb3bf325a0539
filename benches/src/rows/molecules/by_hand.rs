//! Two ranks with a slab each. Each pair is listed once, so a rank needs ghosts only from the slab
//! after its own, and sends one message each way in a step.

use dash::Result;
use dash::bytemuck::{cast_slice, cast_slice_mut};
use mpi::collective::SystemOperation;
use mpi::point_to_point::send_receive_into;
use mpi::traits::Communicator;

use super::atoms::{
    Atom, REACH, STEPS_PER_LIST, TEMPERATURE, add, add_forces, energy_and_virial, side_of, square,
    subtract,
};
use super::{CELLS, STEPS, check};
use crate::job::Job;
use crate::timing::{Timer, repeat};

type Vector = [f64; 3];

const ATOMS: usize = 4 * CELLS.pow(3);
const BIN: f64 = REACH / 2.0;

/// Some positions, sorted into bins of half the reach, with two empty ones all round.
#[derive(Default)]
struct Bins {
    lower: Vector,
    shape: [usize; 3],
    starts: Vec<u32>,
    sorted: Vec<(Vector, u32)>,
    slots: Vec<u32>,
}

impl Bins {
    fn bin_of(&self, position: Vector) -> usize {
        let [i, j, k] = subtract(position, self.lower).map(|x| (x * (1.0 / BIN)) as u32 as usize);
        (i * self.shape[1] + j) * self.shape[2] + k
    }

    /// The positions are numbered from `first`.
    fn fill(&mut self, [lower, upper]: [Vector; 2], positions: &[Vector], first: usize) {
        self.lower = lower.map(|x| x - REACH - 0.01);
        self.shape = subtract(upper, self.lower).map(|x| (x / BIN) as usize + 4);
        self.starts.clear();
        self.starts
            .resize(self.shape.iter().product::<usize>() + 1, 0);
        self.slots.clear();
        for &position in positions {
            let bin = self.bin_of(position);
            self.starts[bin] += 1;
            self.slots.push(bin as u32);
        }
        for bin in 1..self.starts.len() {
            self.starts[bin] += self.starts[bin - 1];
        }
        self.sorted.resize(positions.len(), ([0.0; 3], 0));
        for (number, slot) in self.slots.iter_mut().enumerate().rev() {
            let start = &mut self.starts[*slot as usize];
            *start -= 1;
            *slot = *start;
            self.sorted[*start as usize] = (positions[number], (first + number) as u32);
        }
    }

    /// Looks through the 25 rows of bins around `position`, from one on, but not before `slot`.
    #[inline(always)]
    fn collect(
        &self,
        position: Vector,
        (first_row, slot): (usize, u32),
        found: &mut [u32],
    ) -> usize {
        let [_, rows, row] = self.shape;
        let corner = self.bin_of(position) - 2 * (rows * row + row + 1);
        let mut count = 0;
        for number in first_row..25 {
            let bin = corner + (number / 5 * rows + number % 5) * row;
            let slots = self.starts[bin].max(slot) as usize..self.starts[bin + 5] as usize;
            for &(other, number) in &self.sorted[slots] {
                found[count] = number;
                count += usize::from(square(subtract(position, other)) < REACH * REACH);
            }
        }
        count
    }
}

#[derive(Default)]
struct Slab {
    side: f64,
    corners: [Vector; 2],
    atoms: Vec<Atom>,
    /// Of the own atoms, the other rank's ghosts, and the images of both across y and z.
    positions: Vec<Vector>,
    forces: Vec<Vector>,
    lent: Vec<u32>,
    ghosts: usize,
    images: Vec<(usize, Vector)>,
    buffer: Vec<Vector>,
    bins: [Bins; 2],
    starts: Vec<usize>,
    neighbours: Vec<u32>,
}

fn swap(job: &Job, sent: &[f64], received: &mut [f64]) {
    let other = job.world.process_at_rank(1 - job.rank() as i32);
    send_receive_into(sent, &other, received, &other);
}

fn swap_count(job: &Job, count: usize) -> usize {
    let mut theirs = [0.0];
    swap(job, &[count as f64], &mut theirs);
    theirs[0] as usize
}

impl Slab {
    fn migrate(&mut self, job: &Job) {
        let mut leaving = Vec::new();
        let side = self.side;
        self.atoms.retain_mut(|atom| {
            for x in &mut atom.position {
                if *x < 0.0 {
                    *x += side;
                } else if *x >= side {
                    *x -= side;
                }
            }
            let stays = usize::from(atom.position[0] >= side / 2.0) == job.rank();
            if !stays {
                leaving.push(*atom);
            }
            stays
        });
        let kept = self.atoms.len();
        self.atoms.resize(
            kept + swap_count(job, leaving.len()),
            Atom::in_crystal(1, 0),
        );
        swap(
            job,
            cast_slice(&leaving),
            cast_slice_mut(&mut self.atoms[kept..]),
        );
    }

    fn plan_images(&mut self, job: &Job) {
        let own = self.atoms.len();
        let limit = self.corners[0][0] + REACH;
        self.lent.clear();
        self.lent
            .extend((0..own as u32).filter(|&i| self.atoms[i as usize].position[0] <= limit));
        self.ghosts = swap_count(job, self.lent.len());
        self.images.clear();
        self.positions.resize(own + self.ghosts, [0.0; 3]);
        self.refresh(job);

        let side = self.side;
        let shift_of = |x: f64| side * (f64::from(x <= REACH) - f64::from(x >= side - REACH));
        for (source, &[_, y, z]) in self.positions.iter().enumerate() {
            let y = shift_of(y);
            let z = shift_of(z);
            for (shift, exists) in [
                ([y, 0.0], y != 0.0),
                ([0.0, z], z != 0.0),
                ([y, z], y * z != 0.0),
            ] {
                if exists && (source >= own || shift > [0.0; 2]) {
                    self.images.push((source, [0.0, shift[0], shift[1]]));
                }
            }
        }
        self.positions
            .resize(own + self.ghosts + self.images.len(), [0.0; 3]);
        self.move_images();
    }

    fn list_pairs(&mut self) {
        let (own, others) = self.positions.split_at(self.atoms.len());
        let [lower, upper] = self.corners;
        let wider = [lower.map(|x| x - REACH), upper.map(|x| x + REACH)];
        self.bins[0].fill(self.corners, own, 0);
        self.bins[1].fill(wider, others, own.len());
        let mut found = [0; 512];
        self.neighbours.clear();
        self.starts.clear();
        self.starts.push(0);
        for (&position, &slot) in own.iter().zip(&self.bins[0].slots) {
            let mut count = self.bins[0].collect(position, (12, slot + 1), &mut found);
            // Every pair with an image crosses one of the slab's upper faces.
            let is_near_end = (0..3).any(|axis| upper[axis] - position[axis] <= REACH);
            if is_near_end {
                count += self.bins[1].collect(position, (0, 0), &mut found[count..]);
            }
            self.neighbours.extend_from_slice(&found[..count]);
            self.starts.push(self.neighbours.len());
        }
    }

    fn refresh(&mut self, job: &Job) {
        for (position, atom) in self.positions.iter_mut().zip(&self.atoms) {
            *position = atom.position;
        }
        let shift = [if job.rank() == 0 { self.side } else { 0.0 }, 0.0, 0.0];
        self.buffer.clear();
        self.buffer.extend(
            self.lent
                .iter()
                .map(|&i| add(self.positions[i as usize], shift)),
        );
        let ghosts = &mut self.positions[self.atoms.len()..][..self.ghosts];
        swap(job, self.buffer.as_flattened(), ghosts.as_flattened_mut());
        self.move_images();
    }

    fn move_images(&mut self) {
        let (sources, images) = self.positions.split_at_mut(self.atoms.len() + self.ghosts);
        for (image, &(source, shift)) in images.iter_mut().zip(&self.images) {
            *image = add(sources[source], shift);
        }
    }

    fn find_forces(&mut self, job: &Job) {
        self.forces.clear();
        self.forces.resize(self.positions.len(), [0.0; 3]);
        for (i, ends) in self.starts.windows(2).enumerate() {
            add_forces(
                &self.positions,
                i,
                &self.neighbours[ends[0]..ends[1]],
                &mut self.forces,
            );
        }
        let (sources, images) = self.forces.split_at_mut(self.atoms.len() + self.ghosts);
        for (&force, &(source, _)) in images.iter().zip(&self.images) {
            sources[source] = add(sources[source], force);
        }
        swap(
            job,
            sources[self.atoms.len()..].as_flattened(),
            self.buffer.as_flattened_mut(),
        );
        for (&force, &i) in self.buffer.iter().zip(&self.lent) {
            sources[i as usize] = add(sources[i as usize], force);
        }
    }

    fn simulate(&mut self, job: &Job) {
        for step in 0..=STEPS {
            if step.is_multiple_of(STEPS_PER_LIST) {
                self.migrate(job);
                self.plan_images(job);
                self.list_pairs();
            } else {
                self.refresh(job);
            }
            self.find_forces(job);
            for (atom, &force) in self.atoms.iter_mut().zip(&self.forces) {
                if step > 0 {
                    atom.kick(force);
                }
                if step < STEPS {
                    atom.kick(force);
                    atom.drift();
                }
            }
        }
        let pairs = self.starts.windows(2).enumerate();
        let energy = pairs.map(|(i, ends)| {
            energy_and_virial(&self.positions, i, &self.neighbours[ends[0]..ends[1]])[0]
        });
        let energy = job.all_reduce(energy.sum::<f64>(), SystemOperation::sum());
        let temperature = job.all_reduce(temperature_of(&self.atoms), SystemOperation::sum());
        check(temperature, energy / ATOMS as f64);
    }
}

/// What some atoms add to it.
fn temperature_of(atoms: &[Atom]) -> f64 {
    atoms.iter().map(|atom| square(atom.velocity)).sum::<f64>() / (3 * ATOMS - 3) as f64
}

pub fn steps_by_hand(job: &Job, timer: Timer<'_>) -> Result<()> {
    let mut crystal = Vec::from_iter((0..ATOMS).map(|number| Atom::in_crystal(CELLS, number)));
    let momentum = crystal.iter().map(|atom| atom.velocity).fold([0.0; 3], add);
    for atom in &mut crystal {
        atom.velocity = subtract(atom.velocity, momentum.map(|it| it / ATOMS as f64));
    }
    let scale = (TEMPERATURE / temperature_of(&crystal)).sqrt();
    for atom in &mut crystal {
        atom.velocity = atom.velocity.map(|it| it * scale);
    }
    let side = side_of(CELLS);
    let first = job.rank() as f64 * side / 2.0;
    let mut slab = Slab {
        side,
        corners: [[first, 0.0, 0.0], [first + side / 2.0, side, side]],
        ..Slab::default()
    };
    timer(&mut |count| {
        repeat(count, || {
            slab.atoms.clear();
            slab.atoms.extend_from_slice(&crystal[job.block(ATOMS)]);
            slab.simulate(job);
            Ok(())
        })
    })
}
