//! Heat spreads over a square plate from a hot edge and a hot disc. The result has the same bytes
//! on any number of ranks, however often the run is stopped and resumed, and even if it loses ranks
//! on the way.
//!
//! `heat --size N --steps N [--checkpoint DIR] [--series FILE.h5] [--every K] [--output FILE.npy]
//! [--png FILE]`

#[path = "../common/bar.rs"]
mod bar;
mod options;
mod picture;

use bar::Bar;
use dash::io::{Checkpoints, Npy, Snapshot, in_background};
#[cfg(feature = "hdf5")]
use dash::io::{Frame, Series};
use dash::{Border, Context, Error, ErrorKind, Matrix, Result, Stencil};
use options::Options;

const HOT: f64 = 100.0;
/// The explicit scheme is stable up to 0.25.
const DIFFUSION: f64 = 0.2;
/// The most steps between two updates of the progress bar.
const STEPS_AT_ONCE: u64 = 64;

fn diffuse([here, up, down, left, right]: [f64; 5]) -> f64 {
    here + DIFFUSION * (up + down + left + right - 4.0 * here)
}

fn main() -> Result<()> {
    dash::run(|ctx| {
        let options = Options::parse()?;
        let mut team = ctx.team().clone();
        loop {
            match team.with_context("heat", |ctx| solve(ctx, &options)) {
                Err(death) if death.kind() == ErrorKind::PeerDied => {
                    team = team.shrink()?;
                    if team.unit() == 0 {
                        eprintln!("heat: going on with {} units after: {death}", team.size());
                    }
                }
                outcome => return outcome,
            }
        }
    })
}

/// Runs from the last checkpoint, or from the start, to the end.
fn solve(ctx: &Context, options: &Options) -> Result<()> {
    let team = ctx.team();
    let size = options.size;
    let mut plate = Matrix::<f64>::new(team, "plate", [size, size])?;
    let mut next = Matrix::<f64>::new(team, "next", [size, size])?;
    let store = options.checkpoint.as_ref().map(Checkpoints::new);
    // A job that was started twice stops here, before it resumes the other's state.
    store.iter().try_for_each(|store| store.claim(ctx))?;
    #[cfg(feature = "hdf5")]
    let series = options
        .series
        .as_ref()
        .map(|path| Series::new(path).geometry([0.0; 2], [1.0 / size as f64; 2]));
    #[cfg(feature = "hdf5")]
    series.iter().try_for_each(|series| series.claim(ctx))?;
    let done = start(ctx, options, store.as_ref(), &mut plate)?;
    // The last run may have got beyond its checkpoint, and with another `--every`.
    #[cfg(feature = "hdf5")]
    if let Some(series) = series.as_ref().filter(|_| done > 0) {
        series.rewind(ctx, done + 1)?;
    }

    let edges = Border::computed(|[row, _]| if row < 0 { HOT } else { 0.0 });
    let mut stencil = Stencil::new(
        ctx,
        &plate,
        [[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]],
        edges,
    )?;
    let bar = Bar::new(team, "solving");
    in_background(ctx, |background| {
        let mut step = done;
        while step < options.steps {
            let steps = (options.every - step % options.every)
                .min(options.steps - step)
                .min(STEPS_AT_ONCE);
            stencil.advance(ctx, &mut plate, &mut next, steps as usize, diffuse)?;
            step += steps;
            // The frame goes first, so a run that resumes from the checkpoint has it.
            #[cfg(feature = "hdf5")]
            if let Some(series) = series.as_ref().filter(|_| step % options.every == 0) {
                let time = DIFFUSION * step as f64 / (size * size) as f64;
                background.append(series, Frame::new(step, time).field("temperature", &plate))?;
            }
            if let Some(store) = store.as_ref().filter(|_| step % options.every == 0) {
                background.save(
                    store,
                    Snapshot::new().array("plate", &plate).value("step", step),
                )?;
            }
            bar.show(step, options.steps);
        }
        Result::Ok(())
    })?;
    drop(bar);
    report(ctx, options, &plate)
}

/// Sets the plate up, and returns how many steps it has behind it.
fn start(
    ctx: &Context,
    options: &Options,
    store: Option<&Checkpoints>,
    plate: &mut Matrix<f64>,
) -> Result<u64> {
    let Some(saved) = store.map_or(Ok(None), |store| store.latest(ctx))? else {
        let n = options.size;
        let in_disc = |i: usize, j: usize| {
            (3 * i).abs_diff(2 * n).pow(2) + (3 * j).abs_diff(n).pow(2) < (n / 2).pow(2)
        };
        dash::generate(ctx, plate, |[i, j]| if in_disc(i, j) { HOT } else { 0.0 })?;
        return Ok(0);
    };
    let step = saved.value("step")?;
    if step > options.steps {
        let message = format!(
            "{:?} is already at step {step}. --steps is the total, so raise it.",
            saved.path()
        );
        return Err(Error::new(ErrorKind::InvalidArgument, message));
    }
    saved.read_into(ctx, "plate", plate)?;
    if ctx.team().unit() == 0 {
        println!("resumed_at {step}");
    }
    Ok(step)
}

fn report(ctx: &Context, options: &Options, plate: &Matrix<f64>) -> Result<()> {
    let team = ctx.team();
    if let Some(path) = &options.output {
        let bar = Bar::new(team, "writing");
        Npy::new(path)
            .on_progress(|bytes| bar.show(bytes.done, bytes.total))
            .write(ctx, plate)?;
    }
    if let Some(path) = &options.png {
        picture::save(ctx, plate, HOT, path)?;
    }
    let mean = dash::reproducible_sum(ctx, plate)? / plate.len() as f64;
    if team.unit() == 0 {
        println!(
            "units {}\nsteps {}\nmean {mean:.15e}",
            team.size(),
            options.steps
        );
    }
    Ok(())
}
