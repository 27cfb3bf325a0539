//! Who owns which part of space.

use std::array::from_fn;
use std::fmt;
use std::ops::Range;

use dart::internal::{CallExt, ContextExt, EnterExt};
use dart::{Arg, Call, Context, Error, ErrorKind, Result, Team, fingerprint};

use super::cuts::{Corners, Cut, Weighted, find_cuts, halves};
use super::{Domain, Particle};
use crate::List;

/// The most shifts of one point that a distance may call for.
const MOST_SHIFTS: f64 = 1e6;

/// A [`Domain`] cut in two again and again, until each unit has one box.
///
/// ```
/// use dash::{Bisection, Domain, List};
///
/// dash::run_in_process(2, |ctx| {
///     let mut particles = List::<[f64; 1]>::new(ctx.team(), "particles")?;
///     if ctx.team().unit() == 0 {
///         particles.local_mut().extend([[1.0], [2.0], [4.0], [15.0]]);
///     }
///     let mut boxes = Bisection::even(ctx.team(), Domain::new([0.0], [10.0], [true])?);
///     boxes.rebalance(ctx, particles.local().iter().map(|&position| (position, 1.0)))?;
///     boxes.migrate(ctx, &mut particles)?;
///     assert_eq!(particles.local(), [[[1.0], [2.0]], [[4.0], [5.0]]][ctx.team().unit()]);
///
///     assert_eq!(boxes.bounds(1), Some([[3.0], [10.0]]));
///     assert_eq!(boxes.owner([-1.0]), Some(1));
///     assert_eq!(boxes.near([0.5], 1.0)?, [(0, [0.5]), (1, [10.5])]);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[derive(Clone)]
pub struct Bisection<const N: usize> {
    team: Team,
    domain: Domain<N>,
    /// Cut `k` lies between the units up to `k` and those after it, in the least node that has both.
    cuts: Vec<Cut<N>>,
    fingerprint: u64,
}

impl<const N: usize> Bisection<N> {
    /// Gives each unit of `team` an equal volume. Local, but all units must pass the same domain.
    pub fn even(team: &Team, domain: Domain<N>) -> Self {
        fn divide<const N: usize>(
            units: Range<usize>,
            corners: Corners<N>,
            cuts: &mut Vec<Cut<N>>,
        ) {
            if units.len() > 1 {
                let cut = Cut::even(corners, &units);
                let [lower, upper] = halves(&units);
                divide(lower, cut.divide(corners)[0], cuts);
                cuts.push(cut);
                divide(upper, cut.divide(corners)[1], cuts);
            }
        }
        let mut cuts = Vec::new();
        divide(0..team.size(), domain.bounds(), &mut cuts);
        Self::with_cuts(team, domain, cuts)
    }

    fn with_cuts(team: &Team, domain: Domain<N>, cuts: Vec<Cut<N>>) -> Self {
        let bits = |point: [f64; N]| point.map(f64::to_bits);
        let planes = Vec::from_iter(cuts.iter().map(|cut| (cut.axis, bits(cut.at))));
        Self {
            team: team.clone(),
            domain,
            fingerprint: fingerprint(&(domain.bounds().map(bits), domain.is_periodic(), planes)),
            cuts,
        }
    }

    /// Moves the cuts so that all boxes hold about the same weight. Each unit brings any (position,
    /// weight) pairs. Collective; no particle moves until the next [`migrate`](Self::migrate).
    ///
    /// Each cut misses its share by at most a thousandth of a unit's weight, or by half of the
    /// weight at one position. It keeps its axis while that is nearly the longest, so that a small
    /// change of the load moves few particles. After an error the cuts are as they were.
    #[track_caller]
    pub fn rebalance(
        &mut self,
        ctx: &Context,
        load: impl IntoIterator<Item = ([f64; N], f64)>,
    ) -> Result<()> {
        let _entered = ctx.enter("Bisection::rebalance");
        let points = self
            .check_team(ctx)
            .and_then(|()| self.weigh(load.into_iter()));
        let points = Call::new("Bisection::rebalance", &[self.arg()]).agree(ctx, points)?;
        let cuts = find_cuts(ctx, self.domain.bounds(), points, &self.cuts)?;
        *self = Self::with_cuts(&self.team, self.domain, cuts);
        Ok(())
    }

    fn weigh(&self, load: impl Iterator<Item = Weighted<N>>) -> Result<Vec<Weighted<N>>> {
        let unit = self.team.unit();
        let mut points = Vec::new();
        for (number, (point, weight)) in load.enumerate() {
            let name = || format!("point {number} of unit {unit}");
            let wrapped = self
                .domain
                .wrap(point)
                .ok_or_else(|| self.domain.refuse(name(), point))?;
            if !(0.0..=1e280).contains(&weight) {
                let message = format!(
                    "{} has the weight {weight}. It must be from 0 to 1e280.",
                    name()
                );
                return Err(Error::new(ErrorKind::InvalidArgument, message));
            }
            if weight > 0.0 {
                points.push((wrapped, weight));
            }
        }
        Ok(points)
    }

    /// Wraps each particle into the domain, and moves it to its owner, as [`List::migrate`] does.
    /// Collective.
    ///
    /// A position that is not finite, or lies beyond a face that is not periodic, is an error on all
    /// units. No particle has then moved or changed.
    #[track_caller]
    pub fn migrate<T: Particle<N>>(&self, ctx: &Context, particles: &mut List<T>) -> Result<()> {
        let _entered = ctx.enter("Bisection::migrate");
        self.migrate_if(ctx, particles, ("Bisection::migrate", &[]), Ok(()))
    }

    /// `more` are further arguments of the call, and `valid` is the verdict on those.
    #[track_caller]
    pub(super) fn migrate_if<T: Particle<N>>(
        &self,
        ctx: &Context,
        particles: &mut List<T>,
        (op, more): (&'static str, &[Arg<'_>]),
        valid: Result<()>,
    ) -> Result<()> {
        let valid = valid.and_then(|()| {
            self.check_team(ctx)?;
            ctx.expect_team(particles.team(), particles.id())?;
            let mut positions = particles.local().iter().map(T::position).enumerate();
            let Some((offset, lost)) = positions.find(|&(_, it)| self.domain.wrap(it).is_none())
            else {
                return Ok(());
            };
            Err(self.domain.refuse(name_of(particles, offset), lost))
        });
        Call::new(op, &[&[self.arg()], more].concat()).check(ctx, valid)?;
        particles.migrate(ctx, |particle| {
            let position = self
                .domain
                .wrap(particle.position())
                .expect("it was checked");
            particle.set_position(position);
            self.owner_within(&position)
        })
    }

    /// The space that is divided. Local.
    pub fn domain(&self) -> &Domain<N> {
        &self.domain
    }

    /// The unit that owns `point`, or `None` if the domain cannot [`wrap`](Domain::wrap) it. Local.
    #[inline]
    pub fn owner(&self, point: [f64; N]) -> Option<usize> {
        self.domain
            .wrap(point)
            .map(|point| self.owner_within(&point))
    }

    #[inline]
    fn owner_within(&self, point: &[f64; N]) -> usize {
        let mut units = 0..self.cuts.len() + 1;
        while units.len() > 1 {
            let [lower, upper] = halves(&units);
            units = if self.cuts[lower.end - 1].side_of(point) == 0 {
                lower
            } else {
                upper
            };
        }
        units.start
    }

    /// The lower and the upper corner of the box of `unit`, if the team has that. A point on a face
    /// belongs to one of the boxes that touch it. Local.
    pub fn bounds(&self, unit: usize) -> Option<[[f64; N]; 2]> {
        let mut units = 0..self.cuts.len() + 1;
        let mut corners = self.domain.bounds();
        while units.len() > 1 {
            let halves = halves(&units);
            let side = usize::from(unit >= halves[1].start);
            corners = self.cuts[halves[0].end - 1].divide(corners)[side];
            units = halves[side].clone();
        }
        units.contains(&unit).then_some(corners)
    }

    /// Each unit whose box is within `distance` of `point` or of a periodic image of it, with that
    /// image. A unit comes once for each image near it, and the owner is among them. Local.
    pub fn near(&self, point: [f64; N], distance: f64) -> Result<Vec<(usize, [f64; N])>> {
        self.check_distance(distance)?;
        let wrapped = self
            .domain
            .wrap(point)
            .ok_or_else(|| self.domain.refuse("the point", point))?;
        let mut found = Vec::new();
        self.for_each_near(wrapped, distance, |_| true, &mut |unit, shift| {
            found.push((unit, self.shifted(wrapped, shift)));
        });
        found.sort_by_key(|&(unit, _)| unit);
        Ok(found)
    }

    pub(super) fn check_distance(&self, distance: f64) -> Result<()> {
        let sides = self.domain.lengths();
        let periodic = (0..N).filter(|&axis| self.domain.is_periodic()[axis]);
        let shifts: f64 = periodic
            .map(|axis| 2.0 * distance / sides[axis] + 1.0)
            .product();
        let flaw = if !(distance >= 0.0 && distance.is_finite()) {
            "It must be finite, and at least 0."
        } else if shifts > MOST_SHIFTS {
            "A point would have over a million periodic images. Pass a shorter one."
        } else {
            return Ok(());
        };
        let message =
            format!("the distance is {distance}, in a box with the sides {sides:?}. {flaw}");
        Err(Error::new(ErrorKind::InvalidArgument, message))
    }

    /// How far so many periods move a point.
    #[inline]
    pub(super) fn offset_of(&self, shift: [i32; N]) -> [f64; N] {
        let sides = self.domain.lengths();
        from_fn(|axis| f64::from(shift[axis]) * sides[axis])
    }

    #[inline]
    fn shifted(&self, point: [f64; N], shift: [i32; N]) -> [f64; N] {
        let offset = self.offset_of(shift);
        from_fn(|axis| point[axis] + offset[axis])
    }

    /// Visits each unit, and each wanted number of periods that brings `point` within `distance` of it.
    pub(super) fn for_each_near(
        &self,
        point: [f64; N],
        distance: f64,
        is_wanted: impl Fn([i32; N]) -> bool,
        visit: &mut impl FnMut(usize, [i32; N]),
    ) {
        let corners = self.domain.bounds();
        let sides = self.domain.lengths();
        // Rounding must not lose a shift, and `descend` drops one too many.
        let periods_within = |axis: usize, gap: f64| match self.domain.is_periodic()[axis] {
            true => ((distance + gap) / sides[axis] + 1e-9) as usize,
            false => 0,
        };
        let back: [_; N] = from_fn(|axis| periods_within(axis, point[axis] - corners[0][axis]));
        let ahead: [_; N] = from_fn(|axis| periods_within(axis, corners[1][axis] - point[axis]));
        let first = back.map(|periods| -(periods as i32));
        let mut shift = first;
        loop {
            if is_wanted(shift) {
                let ball = (self.shifted(point, shift), distance * distance);
                self.descend(0..self.cuts.len() + 1, corners, &ball, &mut |unit| {
                    visit(unit, shift)
                });
            }
            let Some(axis) = (0..N).rfind(|&axis| shift[axis] < ahead[axis] as i32) else {
                return;
            };
            shift = from_fn(|n| if n > axis { first[n] } else { shift[n] });
            shift[axis] += 1;
        }
    }

    /// Visits those of a node's units that meet a ball, which has a centre and a squared radius.
    fn descend(
        &self,
        mut units: Range<usize>,
        mut corners: Corners<N>,
        ball: &([f64; N], f64),
        visit: &mut impl FnMut(usize),
    ) {
        let (centre, radius_squared) = *ball;
        while units.len() > 1 {
            let halves = halves(&units);
            let cut = &self.cuts[halves[0].end - 1];
            let sides = cut.divide(corners);
            let gap = centre[cut.axis] - cut.at[cut.axis];
            let near = usize::from(gap > 0.0);
            if gap * gap <= radius_squared {
                self.descend(halves[1 - near].clone(), sides[1 - near], ball, visit);
            }
            units = halves[near].clone();
            corners = sides[near];
        }
        let nearest = from_fn(|axis| centre[axis].max(corners[0][axis]).min(corners[1][axis]));
        if super::distance_squared(centre, nearest) <= radius_squared {
            visit(units.start);
        }
    }

    fn arg(&self) -> Arg<'_> {
        Arg::shown("bisection", self.fingerprint, self)
    }

    fn check_team(&self, ctx: &Context) -> Result<()> {
        if *ctx.team() == self.team {
            return Ok(());
        }
        let message = format!(
            "the bisection belongs to team {:?}. Use a context of that team.",
            self.team.name()
        );
        Err(Error::new(ErrorKind::WrongTeam, message))
    }
}

/// Names a particle for an error.
pub(super) fn name_of<T: dash_algorithms::Element>(particles: &List<T>, offset: usize) -> String {
    format!(
        "list {}: particle {offset} of unit {}",
        particles.id(),
        particles.team().unit()
    )
}

impl<const N: usize> fmt::Display for Bisection<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:?} with the cuts {:016x}",
            self.domain, self.fingerprint
        )
    }
}

impl<const N: usize> fmt::Debug for Bisection<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bisection")
            .field("domain", &self.domain)
            .field("cuts", &self.cuts)
            .finish()
    }
}
