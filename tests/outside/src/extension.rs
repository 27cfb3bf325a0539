//! An algorithm, a container and a use of `dart` alone, written from the public docs.

use dash::plumbing::{Arg, Call, Descriptor, Partition, Segment};
use dash::{Context, Distribution, ErrorKind, GlobalRange, GlobalRangeMut, Matrix, Pattern, Result};

/// Multiplies each element by its position, and returns how many then exceed `limit`.
#[track_caller]
fn weigh(ctx: &Context, range: &mut impl GlobalRangeMut<Item = u64>, limit: u64) -> Result<usize> {
    let (range, storage) = range.parts_mut();
    let args = [range.arg("range"), Arg::number("limit", limit)];
    let call = Call::new("weigh", &args);
    call.scope(ctx, || {
        call.check(ctx, range.check(ctx))?;
        let mut heavy = 0;
        for (start, run) in range.runs_mut(storage) {
            run.iter_mut().zip(start as u64..).for_each(|(element, position)| *element *= position);
            heavy += run.iter().filter(|&&element| element > limit).count();
        }
        call.reduce(ctx, Ok(heavy), |a, b| a + b)
    })
}

/// A table whose slots any unit can fill, and of which only the first `used` on each unit are offered.
struct Table {
    partition: Partition<1>,
    slots: Segment<u64>,
    used: usize,
}

impl Table {
    fn new(ctx: &Context, id: &str, len: usize) -> Result<Self> {
        let (team, pattern) = (ctx.team(), Pattern::new([len], [Distribution::Cyclic], ctx.team().size())?);
        let used = pattern.local_len(team.unit());
        Ok(Self { slots: Segment::new(team, id, used)?, partition: Partition::new(team, id, pattern)?, used })
    }

    fn put_all(&mut self, ctx: &Context, entries: &[(usize, u64)]) -> Result<()> {
        let place = |index| self.partition.pattern().locate([index]).expect("in range");
        self.slots.share(ctx, |all| entries.iter().try_for_each(|&(index, value)| all.put(place(index).0, place(index).1, value)))
    }
}

impl GlobalRange for Table {
    type Item = u64;
    type Index = usize;

    fn parts(&self) -> (Descriptor<'_>, &[u64]) {
        let slots = &self.slots.local()[..self.used];
        (self.partition.describe(slots), slots)
    }
}

impl GlobalRangeMut for Table {
    fn parts_mut(&mut self) -> (Descriptor<'_>, &mut [u64]) {
        let slots = &mut self.slots.local_mut()[..self.used];
        (self.partition.describe(slots), slots)
    }
}

fn extend_dash(ctx: &Context) -> Result<()> {
    let (unit, units) = (ctx.team().unit(), ctx.team().size());
    let mut grid = Matrix::<u64>::with_distribution(ctx.team(), "grid", [4, 6], Distribution::BlockCyclic(2))?;
    dash::fill(ctx, &mut grid, 1)?;
    let mut view = grid.slice_mut((1..3, 2..5));
    assert_eq!((view.id().to_string(), view.team().size()), ("\"grid\"".into(), units));
    assert_eq!(weigh(ctx, &mut view, 3)?, 2);
    assert_eq!(dash::collect(ctx, &grid.row(2))?, [1, 1, 3, 4, 5, 1]);
    assert_eq!(weigh(ctx, &mut grid.slice_mut((..5, ..)), 0).unwrap_err().kind(), ErrorKind::OutOfBounds);

    let (mut table, other) = (Table::new(ctx, "table", 100)?, Table::new(ctx, "other", 100)?);
    table.put_all(ctx, &[(90 - 7 * unit, 2)])?;
    assert_eq!(dash::find_if(ctx, &table, |&slot| slot > 0)?, Some(90 - 7 * (units - 1)));
    assert_eq!(weigh(ctx, &mut table, 179)?, 1);
    dash::sort(ctx, &mut table)?;
    assert_eq!(dash::max_element(ctx, &table)?, Some((99, 180)));
    if units > 1 {
        let message = weigh(ctx, &mut table, unit as u64).unwrap_err().to_string();
        assert!(message.contains("disagree on the limit") && message.contains("src/extension.rs"), "{message}");
        assert_eq!(dash::sum(ctx, if unit == 0 { &table } else { &other }).unwrap_err().kind(), ErrorKind::Mismatch);
    }
    table.used -= usize::from(unit == 0);
    assert_eq!(dash::find_if(ctx, &table, |_| true).unwrap_err().kind(), ErrorKind::InvalidArgument);
    // A zip waits for nobody, so the other units hear of it from their next call.
    let zipped = dash::zip(ctx, &mut table, |slot| *slot = 0);
    assert_eq!(zipped.err().map(|error| error.kind()), (unit == 0).then_some(ErrorKind::InvalidArgument));
    if units > 1 {
        assert_eq!(ctx.barrier().unwrap_err().kind(), ErrorKind::InvalidArgument);
    }
    Ok(())
}

fn use_dart_alone(ctx: &dart::Context) -> dart::Result<()> {
    let (unit, units) = (ctx.team().unit(), ctx.team().size());
    let mut words = dart::Segment::<u32>::new(ctx.team(), "words", 2 + unit)?;
    words.share(ctx, |all| {
        all.put_pieces([dart::Piece { unit: (unit + 1) % units, offset: 1, len: 1 }], &[7])?;
        all.update(dart::Op::Add, (0..units).map(|owner| (owner, 0, 1)))
    })?;
    assert_eq!(words.local()[..2], [units as u32, 7]);
    assert_eq!(words.read(ctx, |all| all.get(units - 1, 1))?, 7);
    assert_eq!(words.len_of(units - 1), units + 1);
    Ok(())
}

fn main() -> Result<()> {
    dash::run(|ctx| extend_dash(ctx).and_then(|()| use_dart_alone(ctx)))
}
