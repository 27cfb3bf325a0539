//! A short program for each feature, with the points at which its own code may fail.

use dash::io::{Checkpoints, MatrixMarket, Npy, Snapshot};
use dash::{
    Array, Bisection, Border, Colour, Context, Distribution, Domain, GhostPlan, GlobalMutex,
    HashMap, ImagePlan, List, Matrix, Op, Output, Padded, Pattern, RefillPlan, Renumbering, Result,
    Shared, SharedArray, Shell, Solver, SparseMatrix, Stencil,
};

use super::{Points, scratch_file};

pub type Feature = fn(&Context, &Points) -> Result<()>;

macro_rules! features {
    ($($(#[$only:meta])? $name:ident),*) => { &[$($(#[$only])? (stringify!($name), $name as Feature)),*] };
}

pub const FEATURES: &[(&str, Feature)] = features![
    collectives,
    long_collectives,
    asynchronous_calls,
    teams,
    algorithms,
    redistribution,
    sorting,
    along_axes,
    selection,
    letters,
    phases,
    shared_memory,
    items,
    services,
    mailboxes,
    maps,
    lists,
    diagonal_products,
    shifted_products,
    ghost_plans,
    ghost_particles,
    renumberings,
    solvers,
    padded_grids,
    coloured_sweeps,
    stencils,
    matrices,
    #[cfg(feature = "fft")]
    transforms,
    files,
    checkpoints,
    #[cfg(feature = "hdf5")]
    series
];

const LEN: usize = 9;

fn numbers(ctx: &Context, id: &str, distribution: Distribution) -> Result<Array<i64>> {
    let mut array = Array::with_distribution(ctx.team(), id, LEN, distribution)?;
    dash::generate(ctx, &mut array, |i| i as i64)?;
    Ok(array)
}

fn collectives(ctx: &Context, at: &Points) -> Result<()> {
    at.line()?;
    assert_eq!(ctx.broadcast(2, ctx.team().unit())?, 2);
    at.line()?;
    assert_eq!(ctx.all_reduce(1, |a, b| at.closure(a + b))?, 3);
    at.line()?;
    assert_eq!(ctx.all_gather_varying(&[7u8])?, [[7]; 3]);
    at.line()?;
    assert_eq!(ctx.all_to_all(&[5u8; 3])?, [5; 3]);
    at.line()
}

fn long_collectives(ctx: &Context, at: &Points) -> Result<()> {
    let mut values = vec![[1u64; 4096]; 4];
    at.line()?;
    ctx.all_reduce_slice(&mut values, |a, _| at.closure(a))?;
    at.line()?;
    ctx.broadcast_slice(1, &mut values)?;
    at.line()
}

fn asynchronous_calls(ctx: &Context, at: &Points) -> Result<()> {
    let first = ctx.all_reduce_async(1, |a, b| a + b);
    at.line()?;
    let second = ctx.barrier_async();
    at.line()?;
    second.wait()?;
    assert_eq!(first.wait()?, 3);
    at.line()?;
    ctx.team()
        .spawn(|team| team.with_context("spawned", |ctx| ctx.barrier()))
        .wait()
}

fn teams(ctx: &Context, at: &Points) -> Result<()> {
    at.line()?;
    let node = ctx.split_by_node()?;
    at.line()?;
    node.with_context("node", |ctx| ctx.barrier())?;
    at.line()?;
    ctx.barrier()
}

fn algorithms(ctx: &Context, at: &Points) -> Result<()> {
    at.line()?;
    let a = numbers(ctx, "a", Distribution::Blocked)?;
    at.line()?;
    let mut b = numbers(ctx, "b", Distribution::Blocked)?;
    at.line()?;
    assert_eq!(dash::find_if(ctx, &a, |&x| at.closure(x == 8))?, Some(8));
    at.line()?;
    dash::inclusive_scan(ctx, &a, &mut b, |a, b| at.closure(a + b))?;
    at.line()?;
    dash::zip(ctx, (&a, &mut b), |(a, b)| *b -= at.closure(a))?;
    at.line()?;
    assert_eq!(dash::sum(ctx, &b)?, 84);
    at.line()
}

fn redistribution(ctx: &Context, at: &Points) -> Result<()> {
    let a = numbers(ctx, "a", Distribution::Blocked)?;
    let mut b = numbers(ctx, "b", Distribution::Cyclic)?;
    at.line()?;
    dash::transform(ctx, &a, &mut b, |x| at.closure(2 * x))?;
    at.line()?;
    assert_eq!(dash::collect(ctx, &b)?[8], 16);
    at.line()
}

fn sorting(ctx: &Context, at: &Points) -> Result<()> {
    let mut a = numbers(ctx, "a", Distribution::Blocked)?;
    at.line()?;
    dash::sort_by_key(ctx, &mut a, |&x| -x)?;
    at.line()?;
    assert_eq!(a.to_vec(ctx)?[0], 8);
    Ok(())
}

fn along_axes(ctx: &Context, at: &Points) -> Result<()> {
    let mut m = Matrix::<i64>::new(ctx.team(), "m", [3, LEN])?;
    let mut sums = numbers(ctx, "sums", Distribution::Cyclic)?;
    at.line()?;
    dash::for_each_lane(ctx, &mut m, 0, |_, lane| lane.fill(at.closure(2)))?;
    at.line()?;
    dash::reduce_axis(ctx, &m, 0, &mut sums, 1, |a, b| at.closure(a + b))?;
    at.line()?;
    assert_eq!(sums.to_vec(ctx)?, [7; LEN]);
    Ok(())
}

fn selection(ctx: &Context, at: &Points) -> Result<()> {
    let a = numbers(ctx, "a", Distribution::Cyclic)?;
    at.line()?;
    let odd = dash::filter(ctx, "odd", &a, |x| at.closure(x % 2 == 1))?;
    at.line()?;
    assert_eq!(dash::median(ctx, &odd)?, 4.0);
    at.line()?;
    assert_eq!(dash::unique(ctx, "unique", &odd)?.0.len(), 4);
    at.line()
}

fn letters(ctx: &Context, at: &Points) -> Result<()> {
    let team = ctx.team();
    at.line()?;
    team.send((team.unit() + 1) % 3, "ring", &[5u8])?;
    at.line()?;
    assert_eq!(team.receive::<u8>((team.unit() + 2) % 3, "ring")?, [5]);
    at.line()
}

fn phases(ctx: &Context, at: &Points) -> Result<()> {
    let mut a = numbers(ctx, "a", Distribution::Blocked)?;
    a.share(ctx, |a| {
        at.line()?;
        a.fetch_add(8, 1)?;
        at.line()?;
        a.put_async(ctx.team().unit(), 7).wait()?;
        a.update(Op::Add, &[(4, 1), (7, 1)])?;
        at.line()?;
        ctx.barrier()?;
        a.wait_until(8, |x| x == 11).map(drop)
    })?;
    at.line()?;
    assert_eq!(
        a.read(ctx, |a| at.line().and_then(|()| a.get_range(7..)))?,
        [10, 11]
    );
    Ok(())
}

fn shared_memory(ctx: &Context, at: &Points) -> Result<()> {
    let count = Shared::<u64>::new(ctx.team(), "count")?;
    at.line()?;
    let words = SharedArray::<u64>::new(ctx.team(), "words", 3)?;
    let mutex = GlobalMutex::new(ctx.team(), "mutex")?;
    mutex.lock(|| {
        at.line()?;
        count.store(count.load()? + 1)
    })?;
    at.line()?;
    words.put(2, 1)?;
    count.wait_until(|count| count == 3)?;
    ctx.barrier()
}

fn items(ctx: &Context, at: &Points) -> Result<()> {
    dash::par_for_each(ctx, 0..3, |ctx, _| {
        at.line()?;
        let a = numbers(ctx, "a", Distribution::Blocked)?;
        at.line()?;
        dash::sum(ctx, &a).map(|sum| assert_eq!(sum, 36))
    })
}

fn services(ctx: &Context, at: &Points) -> Result<()> {
    let add_up = |ctx: &Context, &value: &u32| ctx.all_reduce(value, |a, b| a + b);
    dash::serve(ctx, add_up, |service| {
        at.line()?;
        assert_eq!(service.ask(&2)?, 6);
        at.line()
    })
}

fn mailboxes(ctx: &Context, at: &Points) -> Result<()> {
    let next = (ctx.team().unit() + 1) % 3;
    let pass_on = |&left: &u32, mail: &mut dash::Mailer<'_, u32>| {
        at.line()?;
        if left > 0 {
            mail.send(next, &(left - 1))
        } else {
            Ok(())
        }
    };
    dash::mailbox(ctx, pass_on, |mail| {
        at.line()?;
        mail.send(next, &2)?;
        mail.flush()?;
        at.line()
    })
}

fn maps(ctx: &Context, at: &Points) -> Result<()> {
    let mut counts = HashMap::<u64, u32>::new(ctx.team(), "counts")?;
    at.line()?;
    counts.insert_or_combine(ctx, (0..4).map(|key| (key, 1)), |a, b| at.closure(a + b))?;
    at.line()?;
    assert_eq!(counts.get(ctx, [3, 4])?, [Some(3), None]);
    at.line()
}

fn lists(ctx: &Context, at: &Points) -> Result<()> {
    let mut list = List::<usize>::new(ctx.team(), "list")?;
    list.local_mut().extend(0..2);
    at.line()?;
    list.migrate(ctx, |unit| at.closure(*unit))?;
    at.line()?;
    list.rebalance(ctx)?;
    at.line()
}

/// Of floats, as a product of integers ends with a check among all units.
fn products(ctx: &Context, at: &Points, shift: usize) -> Result<()> {
    let mut x = Array::<f64>::new(ctx.team(), "x", LEN)?;
    let mut y = Array::<f64>::new(ctx.team(), "y", LEN)?;
    x.local_mut().fill(1.0);
    let entries = x.local_indices().map(|i| (i, (i + shift) % LEN, 2.0));
    let matrix = SparseMatrix::from_triplets(ctx, "matrix", [LEN, LEN], entries)?;
    for _ in 0..3 {
        at.line()?;
        matrix.multiply(ctx, &x, &mut y)?;
    }
    at.line()?;
    assert_eq!(dash::sum(ctx, &y)?, 18.0);
    Ok(())
}

/// No unit has a neighbour, so none notices in a product that another has failed.
fn diagonal_products(ctx: &Context, at: &Points) -> Result<()> {
    products(ctx, at, 0)
}

fn shifted_products(ctx: &Context, at: &Points) -> Result<()> {
    products(ctx, at, 1)
}

/// Units 0 and 1 are neighbours. Unit 2 runs ahead, into an allocation.
fn ghost_plans(ctx: &Context, at: &Points) -> Result<()> {
    let wanted = [1, 0, 2][ctx.team().unit()];
    let plan = GhostPlan::new(ctx, &Pattern::new([3], Distribution::Blocked, 3)?, [wanted])?;
    let mut ghosts = vec![0; plan.ghost_len()];
    let mut own = [1];
    at.line()?;
    plan.fetch(ctx, &own, &mut ghosts)?;
    at.line()?;
    plan.send_back(ctx, &mut own, &ghosts, |a, b| at.closure(a + b))?;
    at.line()?;
    plan.fetch_while(ctx, &own, &mut ghosts, || ctx.barrier())??;
    assert!(ghosts.iter().all(|&ghost| ghost == 2));
    at.line()?;
    plan.fetch(ctx, &own, &mut ghosts)?;
    Array::<u8>::new(ctx.team(), "later", 3).map(drop)
}

fn ghost_particles(ctx: &Context, at: &Points) -> Result<()> {
    let mut boxes = Bisection::even(ctx.team(), Domain::new([0.0], [3.0], [true])?);
    let mut list = List::new(ctx.team(), "particles")?;
    let position = [2.5 - ctx.team().unit() as f64];
    list.local_mut().push(position);
    boxes.rebalance(ctx, [(position, 1.0)])?;
    at.line()?;
    let mut plan = ImagePlan::new(ctx, &boxes, &mut list, 1.0, Shell::Half)?;
    at.line()?;
    let images = plan.exchange(ctx)?;
    let mut own = [0];
    images.send_back(ctx, &mut own, &[1], |a, b| at.closure(a + b))?;
    assert_eq!(own, [1]);
    at.line()
}

fn renumberings(ctx: &Context, at: &Points) -> Result<()> {
    let mut owners = Array::<usize>::new(ctx.team(), "owners", 3)?;
    owners.local_mut()[0] = 2 - ctx.team().unit();
    let nodes = Renumbering::by_owners(ctx, "nodes", &owners)?;
    at.line()?;
    assert_eq!(
        nodes.forward(ctx, "sorted", &owners)?.local(),
        [ctx.team().unit()]
    );
    at.line()
}

fn solvers(ctx: &Context, at: &Points) -> Result<()> {
    let me = ctx.team().unit();
    let next = (me + 1) % 3;
    let mut a = SparseMatrix::from_triplets(ctx, "a", [3, 3], [(next, me, 0.0)])?;
    let plan = RefillPlan::new(ctx, &a, [(next, me)])?;
    at.line()?;
    a.refill(ctx, &plan, &[2.0])?;
    let operator = |x: &[f64], y: &mut [f64]| a.multiply_slice(ctx, at.closure(x), y);
    let mut x = [0.0];
    Solver::new().cg(ctx, operator, dash::unpreconditioned, &[4.0], &mut x)?;
    assert_eq!(x, [2.0]);
    at.line()
}

fn coloured_sweeps(ctx: &Context, at: &Points) -> Result<()> {
    let wall = Border::reflected(|_, inside: i64| 1 - inside);
    let mut u = Padded::new(ctx.team(), "u", Pattern::balanced([LEN], 3)?, [1], wall)?;
    for colour in [Colour::RED, Colour::BLACK] {
        at.line()?;
        u.sweep(ctx, colour, [[-1], [1]], (), |[west, east], (), u| {
            *u = at.closure(west + east)
        })?;
    }
    assert_eq!(dash::sum(ctx, &u)?, 4);
    Ok(())
}

fn padded_grids(ctx: &Context, at: &Points) -> Result<()> {
    let field = |id| {
        Padded::<f64, 1>::new(
            ctx.team(),
            id,
            Pattern::balanced([LEN], 3)?,
            [1],
            Border::Fixed(1.0),
        )
    };
    let mut u = field("u")?;
    let mut next = field("next")?;
    dash::fill(ctx, &mut u, 1.0)?;
    at.line()?;
    u.exchange(ctx)?;
    at.line()?;
    let around = u.exchange(ctx)?.taps([[-1], [1]]);
    at.line()?;
    dash::zip(ctx, (around, Output(&mut next)), |([west, east], next)| {
        *next = west + east
    })?;
    at.line()?;
    next.add_back(ctx, |_| at.closure(()))?;
    at.line()?;
    assert_eq!(dash::sum(ctx, &next)?, 18.0);
    Ok(())
}

fn stencils(ctx: &Context, at: &Points) -> Result<()> {
    let mut a = numbers(ctx, "a", Distribution::Blocked)?;
    let mut b = numbers(ctx, "b", Distribution::Blocked)?;
    let mut stencil = Stencil::new(ctx, &a, [[-1], [1]], Border::Periodic)?;
    for _ in 0..2 {
        at.line()?;
        stencil.apply(ctx, &a, &mut b, |[west, east], out| {
            *out = at.closure(west + east)
        })?;
    }
    at.line()?;
    assert_eq!(dash::sum(ctx, &b)?, 72);
    stencil.set_depth(2);
    at.line()?;
    stencil.advance(ctx, &mut b, &mut a, 3, |[west, east]| {
        at.closure(west + east)
    })?;
    at.line()?;
    assert_eq!(dash::sum(ctx, &b)?, 8 * 72);
    Ok(())
}

fn matrices(ctx: &Context, at: &Points) -> Result<()> {
    let matrix = |id| Matrix::<f64>::new(ctx.team(), id, [3, 3]);
    let mut a = matrix("a")?;
    let mut b = matrix("b")?;
    let mut c = matrix("c")?;
    dash::fill(ctx, &mut a, 1.0)?;
    at.line()?;
    dash::transpose(ctx, &a, &mut b)?;
    at.line()?;
    dash::matmul(ctx, &a, &b, &mut c)?;
    at.line()?;
    assert_eq!(dash::sum(ctx, &c)?, 27.0);
    Ok(())
}

#[cfg(feature = "fft")]
fn transforms(ctx: &Context, at: &Points) -> Result<()> {
    let mut fft = dash::RealFft::<f64, 2>::new(ctx.team(), [3, 4])?;
    let mut u = Matrix::with_pattern(ctx.team(), "u", fft.pattern().clone())?;
    let mut modes = Matrix::with_pattern(ctx.team(), "modes", fft.spectrum_pattern().clone())?;
    at.line()?;
    fft.forward(ctx, &u, &mut modes)?;
    at.line()?;
    fft.inverse(ctx, &modes, &mut u)
}

fn files(ctx: &Context, at: &Points) -> Result<()> {
    let mut a = numbers(ctx, "a", Distribution::Cyclic)?;
    let file = Npy::new(scratch_file("a.npy")).durable(false);
    at.line()?;
    file.write(ctx, &a)?;
    at.line()?;
    file.read_into(ctx, &mut a)?;
    let matrix = SparseMatrix::from_triplets(ctx, "matrix", [3, 3], [(0, 1, 2.0)])?;
    at.line()?;
    MatrixMarket::new(scratch_file("a.mtx"))
        .durable(false)
        .write(ctx, &matrix)
}

fn checkpoints(ctx: &Context, at: &Points) -> Result<()> {
    let mut a = numbers(ctx, "a", Distribution::Blocked)?;
    let store = Checkpoints::new(scratch_file("saves"));
    at.line()?;
    store.save(ctx, Snapshot::new().array("a", &a))?;
    at.line()?;
    store
        .latest(ctx)?
        .expect("one was saved")
        .read_into(ctx, "a", &mut a)
}

#[cfg(feature = "hdf5")]
fn series(ctx: &Context, at: &Points) -> Result<()> {
    let a = numbers(ctx, "a", Distribution::Blocked)?;
    let series = dash::io::Series::new(scratch_file("run.h5")).durable(false);
    dash::io::in_background(ctx, |background| {
        at.line()?;
        background.append(&series, dash::io::Frame::new(0, 0.0).field("a", &a))?;
        at.line()
    })
}
