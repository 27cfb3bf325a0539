//! The Lennard-Jones liquid of the Mantevo project's miniMD, on boxes that follow the load.
//!
//! `molecules CELLS STEPS [--drops] [--checkpoint DIR] [--series FILE.h5] [--every K]`, for
//! 4 CELLS^3 atoms. `--drops` keeps only two unequal balls of them. A run goes on from its last
//! checkpoint, on any number of ranks.

mod atoms;
#[path = "../common/mod.rs"]
mod common;
mod dynamics;

use atoms::{Atom, STEPS_PER_LIST, side_of, square, subtract};
use common::{Args, verify};
use dash::io::{Checkpoints, Snapshot, in_background};
#[cfg(feature = "hdf5")]
use dash::io::{Frame, Series};
use dash::{Context, ErrorKind, List, Result};
use dynamics::{Outcome, crystallise, momentum, simulate};

const USAGE: &str =
    "molecules CELLS STEPS [--drops] [--checkpoint DIR] [--series FILE.h5] [--every K]";

/// The centre and the radius of each drop, in sides of the cube.
const DROPS: [([f64; 3], f64); 2] = [([0.3, 0.3, 0.3], 0.28), ([0.75, 0.7, 0.75], 0.2)];

/// miniMD's temperature, energy and pressure for 10 cells, at two steps.
const PUBLISHED: [(u64, [f64; 3]); 2] = [
    (0, [1.440000, -6.773368, -5.019973]),
    (100, [0.7208599, -5.701261, 0.5236926]),
];

struct Options {
    cells: usize,
    steps: u64,
    has_drops: bool,
    checkpoint: Option<String>,
    #[cfg_attr(not(feature = "hdf5"), expect(dead_code))]
    series: Option<String>,
    every: u64,
}

impl Options {
    fn parse() -> Result<Self> {
        let mut args = Args::new(USAGE)?;
        let has_drops = args.flag("--drops");
        let checkpoint = args.option("--checkpoint")?;
        let series = args.series()?;
        // A run that goes on from a checkpoint lists its pairs anew, so one must be due.
        let every = args.option("--every")?.map_or(Ok(100), |word| word.parse());
        let every = every
            .ok()
            .filter(|&every: &u64| every > 0 && every.is_multiple_of(STEPS_PER_LIST));
        let every = every.ok_or_else(|| args.refuse("--every takes a multiple of 20"))?;
        let least = if has_drops { 3 } else { 1 };
        let expected = format!("from {least} to 1000 cells");
        let cells = args.next_or(10, &expected, |cells| (least..=1000).contains(cells))?;
        let steps = args.next_or(100, "a number of steps", |_| true)?;
        args.finish()?;
        Ok(Options {
            cells,
            steps,
            has_drops,
            checkpoint,
            series,
            every,
        })
    }
}

fn main() -> Result<()> {
    dash::run(|ctx| {
        let options = Options::parse()?;
        let mut team = ctx.team().clone();
        loop {
            match team.with_context("molecules", |ctx| solve(ctx, &options)) {
                Err(death) if death.kind() == ErrorKind::PeerDied => team = team.shrink()?,
                outcome => return outcome,
            }
        }
    })
}

/// Runs from the last checkpoint, or from the start, to the end.
fn solve(ctx: &Context, options: &Options) -> Result<()> {
    let mut atoms = List::<Atom>::new(ctx.team(), "atoms")?;
    let store = options.checkpoint.as_ref().map(Checkpoints::new);
    store.iter().try_for_each(|store| store.claim(ctx))?;
    #[cfg(feature = "hdf5")]
    let series = options.series.as_ref().map(Series::new);
    #[cfg(feature = "hdf5")]
    series.iter().try_for_each(|series| series.claim(ctx))?;
    let done = start(ctx, options, store.as_ref(), &mut atoms)?;
    #[cfg(feature = "hdf5")]
    if let Some(series) = series.as_ref().filter(|_| done > 0) {
        series.rewind(ctx, done + 1)?;
    }

    let count = atoms.len();
    let outcome = in_background(ctx, |background| {
        simulate(
            ctx,
            &mut atoms,
            options.cells,
            done..options.steps,
            |step, atoms| {
                if !step.is_multiple_of(options.every) {
                    return Ok(());
                }
                // The frame goes first, so a run that resumes from the checkpoint has it.
                #[cfg(feature = "hdf5")]
                if let Some(series) = &series {
                    let frame = Frame::new(step, step as f64 * atoms::TIME_STEP);
                    background.append(series, frame.particles("atoms", atoms))?;
                }
                if let Some(store) = &store {
                    let snapshot = Snapshot::new()
                        .range("atoms", atoms)
                        .value("cells", options.cells);
                    background.save(store, snapshot.value("step", step))?;
                }
                Ok(())
            },
        )
    })?;
    report(ctx, options, &atoms, &outcome)?;
    verify(atoms.len() == count, "no atom is lost")
}

/// Sets the atoms up, and returns how many steps they have behind them.
fn start(
    ctx: &Context,
    options: &Options,
    store: Option<&Checkpoints>,
    atoms: &mut List<Atom>,
) -> Result<u64> {
    let Some(saved) = store.map_or(Ok(None), |store| store.latest(ctx))? else {
        let side = side_of(options.cells);
        let is_kept = |atom: &Atom| {
            let place = atom.position.map(|x| x / side);
            let holds = |&(centre, radius): &_| square(subtract(place, centre)).sqrt() < radius;
            !options.has_drops || DROPS.iter().any(holds)
        };
        return crystallise(ctx, atoms, options.cells, is_kept).map(|()| 0);
    };
    let step = saved.value("step")?;
    let fits = step <= options.steps && saved.value::<usize>("cells")? == options.cells;
    verify(
        fits,
        "the checkpoint has as many cells, and no more than STEPS steps",
    )?;
    saved.read_into_range(ctx, "atoms", atoms)?;
    if ctx.team().unit() == 0 {
        println!("resumed_at {step}");
    }
    Ok(step)
}

fn report(ctx: &Context, options: &Options, atoms: &List<Atom>, outcome: &Outcome) -> Result<()> {
    let values = [outcome.temperature, outcome.energy, outcome.pressure];
    if ctx.team().unit() == 0 {
        for (name, value) in ["temperature", "energy", "pressure"].iter().zip(values) {
            println!("{name} {value:.16e}");
        }
        println!("imbalance {:.16e}", outcome.imbalance);
    }
    let drift = square(momentum(ctx, atoms)?).sqrt() / atoms.len() as f64;
    verify(drift < 1e-10, "the momentum stays zero")?;
    // With fewer atoms, a few more on one unit are already a tenth.
    let can_be_even = atoms.len() >= 40 * ctx.team().size();
    verify(
        outcome.imbalance < 1.1 || !can_be_even,
        "the imbalance stays under 1.1",
    )?;
    for (step, published) in PUBLISHED {
        if options.cells == 10 && options.steps == step && !options.has_drops {
            let mut pairs = values.iter().zip(published);
            let agrees = pairs.all(|(value, published)| (value - published).abs() < 1e-6);
            verify(agrees, "the values are miniMD's")?;
        }
    }
    Ok(())
}
