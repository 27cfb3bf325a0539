//! Bisections, ghost particles and cell lists, against searches through all pairs and shifts.

use std::array::from_fn;

use dash::bytemuck::{Pod, Zeroable};
use dash::{
    Bisection, Builder, CellList, Context, Domain, ErrorKind, ImagePlan, List, Particle, Result,
    Shell, Simulation,
};
use dash_system_tests::Lane;
use fastrand::Rng;

use crate::harness::Case;
use crate::support::seeded::{for_seeds, indices};
use crate::support::{fails, fails_everywhere, on_each_count};

pub const CASES: &[Case] = &[
    case!(
        particles_meet_and_bad_ones_are_named,
        units = [3],
        hosts = ["2,1,2"]
    ),
    job!(any_number_of_units_agrees_with_a_search, on = [InProcess]),
    job!(
        an_update_is_one_message_for_each_neighbour,
        on = [InProcess]
    ),
    job!(cell_lists_find_what_a_search_does, on = [InProcess]),
];

#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[bytemuck(crate = "dash::bytemuck")]
#[repr(C)]
struct Marked {
    position: [f64; 2],
    mark: u64,
}

impl Particle<2> for Marked {
    fn position(&self) -> [f64; 2] {
        self.position
    }

    fn set_position(&mut self, position: [f64; 2]) {
        self.position = position;
    }
}

fn particles_meet_and_bad_ones_are_named(ctx: &Context) -> Result<()> {
    for_seeds(ctx, 4, |random| images_match_a_search(ctx, random))?;
    loads_are_shared_evenly(ctx)?;
    bad_particles_are_refused(ctx)
}

fn any_number_of_units_agrees_with_a_search(_: &Lane) {
    on_each_count(&[1, 2, 4, 7], |ctx| {
        for_seeds(ctx, 16, |random| images_match_a_search(ctx, random))?;
        loads_are_shared_evenly(ctx)
    });
}

fn square<const N: usize>(a: [f64; N], b: [f64; N]) -> f64 {
    (0..N).map(|axis| (a[axis] - b[axis]).powi(2)).sum()
}

/// `point` and its periodic images, as far as any test reaches.
fn images_of(domain: &Domain<2>, point: [f64; 2]) -> Vec<[f64; 2]> {
    let turns = domain
        .is_periodic()
        .map(|is_periodic| 3 * usize::from(is_periodic));
    let shifted = |choice: [usize; 2]| {
        from_fn(|axis| {
            point[axis] + (choice[axis] as f64 - turns[axis] as f64) * domain.lengths()[axis]
        })
    };
    indices(turns.map(|turns| 2 * turns + 1))
        .map(shifted)
        .collect()
}

/// Coordinates are eighths, so that all sums are exact, and many points lie on faces, on cuts, on
/// each other and at the very reach.
fn images_match_a_search(ctx: &Context, random: &mut Rng) -> Result<()> {
    let team = ctx.team();
    let eighths = [random.u32(8..40), random.u32(8..24)];
    let upper = eighths.map(|side| f64::from(side) / 8.0 - 1.0);
    let domain = Domain::new([-1.0; 2], upper, [random.bool(), random.bool()])?;
    let reach = [0.375, 0.625, 1.0, 2.25][random.usize(..4)];
    let shell = [Shell::Full, Shell::Half][random.usize(..2)];
    let mut all = Vec::new();
    let mut list = List::new(team, "particles")?;
    for mark in 0..random.u64(..30) {
        let point = eighths.map(|side| f64::from(random.u32(..=side)) / 8.0 - 1.0);
        all.push(domain.wrap(point).unwrap());
        let images = images_of(&domain, point);
        let position = images[random.usize(..images.len())];
        if random.usize(..team.size()) == team.unit() {
            list.local_mut().push(Marked { position, mark });
        }
    }
    let mut boxes = Bisection::even(team, domain);
    if random.bool() {
        boxes.rebalance(
            ctx,
            list.local()
                .iter()
                .map(|it| (it.position, 1.0 + it.mark as f64)),
        )?;
    }
    for &point in all.iter().take(3) {
        check_near(&boxes, team.size(), point, reach)?;
    }

    let mut plan = ImagePlan::new(ctx, &boxes, &mut list, reach, shell)?;
    assert_eq!(plan.list().len(), all.len());
    let drift = |mark: u64| [(mark % 3) as f64 / 8.0, -0.125];
    for particle in plan.particles_mut() {
        assert_eq!(particle.position, all[particle.mark as usize]);
        assert_eq!(boxes.owner(particle.position), Some(team.unit()));
        particle.position = from_fn(|axis| particle.position[axis] + drift(particle.mark)[axis]);
    }
    let moves = (0..all.len() as u64).map(|mark| square(drift(mark), [0.0; 2]).sqrt());
    assert_eq!(plan.largest_move(ctx)?, moves.fold(0.0, f64::max));

    // Each pair gives a particle a term that tells its partner, and where that is.
    let term = |mark: u64, apart: f64| (1 + mark) as f64 * (1.0 + apart);
    let overlaps = random.bool();
    let images = if overlaps {
        let own = Vec::from_iter(plan.particles().iter().map(|it| it.position));
        plan.exchange_while(ctx, |positions, _| assert_eq!(positions, own))?
            .0
    } else {
        plan.exchange(ctx)?
    };
    let positions = images.positions();
    let mut seen = images.particles().to_vec();
    seen.resize(positions.len(), Marked::zeroed());
    images.fetch(ctx, images.particles(), &mut seen[images.own_len()..])?;
    let mut sums = vec![0.0; positions.len()];
    for (i, neighbours) in images.neighbours().iter().enumerate() {
        assert_eq!(neighbours, images.neighbours().of(i));
        let is_outer = neighbours.iter().any(|&j| j as usize >= images.own_len());
        assert_eq!(images.neighbours().outer().contains(&(i as u32)), is_outer);
        assert_ne!(images.neighbours().inner().contains(&(i as u32)), is_outer);
        for j in neighbours.iter().map(|&j| j as usize) {
            let apart = square(positions[i], positions[j]);
            sums[i] += term(seen[j].mark, apart);
            if shell == Shell::Half {
                sums[j] += term(seen[i].mark, apart);
            }
        }
    }
    let (own, of_images) = sums.split_at_mut(images.own_len());
    if overlaps {
        own.iter_mut().for_each(|sum| *sum -= 1.0);
        let restore = |own: &mut [f64]| own.iter_mut().for_each(|sum| *sum += 1.0);
        images.send_back_while(ctx, own, of_images, |a, b| a + b, restore)?;
    } else {
        images.send_back(ctx, own, of_images, |a, b| a + b)?;
    }

    for (particle, &sum) in images.particles().iter().zip(&*own) {
        let here = all[particle.mark as usize];
        let mut expected = 0.0;
        for (&other, mark) in all.iter().zip(0..) {
            for image in images_of(&domain, other) {
                if square(here, image) < reach * reach && (mark, image) != (particle.mark, here) {
                    let moved = from_fn(|axis| image[axis] + drift(mark)[axis]);
                    expected += term(mark, square(particle.position, moved));
                }
            }
        }
        assert_eq!(
            sum, expected,
            "{particle:?}, {shell:?}, reach {reach}, {boxes:?}"
        );
    }
    Ok(())
}

fn check_near(boxes: &Bisection<2>, units: usize, point: [f64; 2], distance: f64) -> Result<()> {
    let mut expected = Vec::new();
    for unit in 0..units {
        let [lower, upper] = boxes.bounds(unit).unwrap();
        for image in images_of(boxes.domain(), point) {
            let nearest = from_fn(|axis| image[axis].clamp(lower[axis], upper[axis]));
            if square(image, nearest) <= distance * distance {
                expected.push((unit, image));
            }
        }
    }
    assert!(expected.contains(&(boxes.owner(point).unwrap(), point)));
    assert_eq!(boxes.near(point, distance)?, expected);
    assert_eq!(boxes.bounds(units), None);
    Ok(())
}

/// A crystal, whose planes must be divided, and a heavy clump that is a millionth of the box wide.
fn loads_are_shared_evenly(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    let mut boxes = Bisection::even(team, Domain::new([0.0; 3], [10.0; 3], [true; 3])?);
    let mut random = Rng::with_seed(1);
    let crystal = Vec::from_iter(indices([7, 6, 5]).map(|index| (index.map(|i| i as f64), 1.0)));
    let mut clumped = crystal.clone();
    clumped.extend((0..300).map(|_| (from_fn(|_| 8.0 + 1e-5 * random.f64()), 3.0)));
    for load in [crystal, clumped] {
        boxes.rebalance(
            ctx,
            load.iter().copied().skip(team.unit()).step_by(team.size()),
        )?;
        let mut weights = vec![0.0; team.size()];
        for &(point, weight) in &load {
            weights[boxes.owner(point).unwrap()] += weight;
        }
        let mean = weights.iter().sum::<f64>() / team.size() as f64;
        let heaviest = load[load.len() - 1].1;
        assert!(
            weights
                .iter()
                .all(|weight| (weight - mean).abs() <= heaviest),
            "{weights:?}"
        );
        let volume =
            |[lower, upper]: [[f64; 3]; 2]| (0..3).map(|n| upper[n] - lower[n]).product::<f64>();
        let total: f64 = (0..team.size())
            .map(|unit| volume(boxes.bounds(unit).unwrap()))
            .sum();
        assert!((total - 1000.0).abs() < 1e-9);
    }
    Ok(())
}

fn bad_particles_are_refused(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    let invalid = ErrorKind::InvalidArgument;
    fails(Domain::new([0.0], [f64::NAN], [true]), invalid, &["no box"]);
    let mut boxes = Bisection::even(team, Domain::new([0.0; 2], [1.0; 2], [true, false])?);
    let mut list = List::<[f64; 2]>::new(team, "dust")?;
    let flaws = [
        ([f64::NAN, 0.5], invalid, "not finite"),
        ([0.5, 1.5], ErrorKind::OutOfBounds, "outside"),
    ];
    for (bad, kind, cause) in flaws {
        let given = [[7.25, 0.5], if team.unit() == 1 { bad } else { [0.5; 2] }];
        *list.local_mut() = given.to_vec();
        let says = ["\"dust\"", "particle 1 of unit 1", cause];
        fails_everywhere(ctx, boxes.migrate(ctx, &mut list), kind, &says)?;
        fails_everywhere(
            ctx,
            ImagePlan::new(ctx, &boxes, &mut list, 0.1, Shell::Full),
            kind,
            &says,
        )?;
        let load = given.map(|point| (point, 1.0));
        fails_everywhere(
            ctx,
            boxes.rebalance(ctx, load),
            kind,
            &["point 1 of unit 1", cause],
        )?;
        assert_eq!(format!("{:?}", list.local()), format!("{given:?}"));
    }
    fails_everywhere(
        ctx,
        boxes.rebalance(ctx, [([0.0; 2], -1.0)]),
        invalid,
        &["weight -1"],
    )?;
    list.local_mut().pop();
    for (reach, kind) in [
        (f64::NAN, invalid),
        (1e9, invalid),
        (team.unit() as f64, ErrorKind::Mismatch),
    ] {
        fails_everywhere(
            ctx,
            ImagePlan::new(ctx, &boxes, &mut list, reach, Shell::Full),
            kind,
            &[],
        )?;
    }

    // With this reach, every unit is a neighbour of the one that has the particles.
    let mut plan = ImagePlan::new(ctx, &boxes, &mut list, 2.0, Shell::Full)?;
    for (x, cause) in [(f64::NAN, "NaN"), (3.0, "stale")] {
        plan.particles_mut()
            .iter_mut()
            .for_each(|particle| particle[0] = x);
        let error = plan.exchange(ctx).unwrap_err().to_string();
        assert!(
            error.contains("particle 0 of unit") && error.contains(cause),
            "{error}"
        );
        // The first call among all units after a failure may still report it.
        let _ = ctx.barrier();
    }
    plan.particles_mut().fill([0.5; 2]);
    let images = plan.exchange(ctx)?;
    fails(
        images.fetch::<u8>(ctx, &[], &mut []),
        invalid,
        &["\"dust\"", "images"],
    );
    fails(
        images.send_back::<u8>(ctx, &mut [], &[], u8::max),
        invalid,
        &["\"dust\"", "images"],
    );
    let _ = ctx.barrier();
    ctx.barrier()
}

fn an_update_is_one_message_for_each_neighbour(_: &Lane) {
    let units = 8;
    let job = Simulation::new(units)
        .nodes(units)
        .settings(Builder::new().threads(1));
    let outcome = job.deterministic(1).run(|ctx| {
        let boxes = Bisection::even(ctx.team(), Domain::new([0.0], [units as f64], [true])?);
        let mut list = List::new(ctx.team(), "ring")?;
        list.local_mut()
            .extend([0.1, 0.9].map(|x| [x + ctx.team().unit() as f64]));
        for shell in [Shell::Full, Shell::Half] {
            let mut plan = ImagePlan::new(ctx, &boxes, &mut list, 0.5, shell)?;
            let mut values = vec![1; plan.image_len()];
            assert_eq!(values.len(), if shell == Shell::Full { 2 } else { 1 });
            ctx.barrier()?;
            let sent = || ctx.team().counters().messages_sent;
            let before = sent();
            let images = plan.exchange(ctx)?;
            assert_eq!(sent() - before, 2);
            images.fetch(ctx, &[1, 2], &mut values)?;
            assert_eq!(sent() - before, 4);
            images.send_back(ctx, &mut [0, 0], &values, |a, b| a + b)?;
            assert_eq!(sent() - before, 6);
            ctx.barrier()?;
        }
        Result::Ok(())
    });
    outcome.unwrap();
}

fn cell_lists_find_what_a_search_does(_: &Lane) {
    let mut random = Rng::with_seed(2);
    for (len, radius, outlier) in [
        (0, 1.0, 0.0),
        (1, 0.0, 0.0),
        (300, 0.2, 0.0),
        (300, 5.0, 0.0),
        (99, 0.3, 1e300),
    ] {
        let mut points = Vec::from_iter((0..len).map(|_| from_fn::<_, 3, _>(|_| random.f64())));
        points
            .iter_mut()
            .take(1)
            .for_each(|point| point[1] += outlier);
        let cells = CellList::new(&points, radius).unwrap();
        for _ in 0..50 {
            let place = from_fn(|_| 1.5 * random.f64() - 0.25);
            let mut found = Vec::new();
            cells.for_each_near(place, |number| found.push(number));
            found.sort();
            let is_near = |&number: &usize| square(points[number], place) < radius * radius;
            assert_eq!(found, Vec::from_iter((0..len).filter(is_near)));
        }
    }
    fails(
        CellList::new(&[[0.0], [f64::NAN]], 1.0),
        ErrorKind::InvalidArgument,
        &["point 1"],
    );
    fails(
        CellList::new(&[[0.0]], -1.0),
        ErrorKind::InvalidArgument,
        &["radius"],
    );
}
