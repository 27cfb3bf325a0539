//! One thread's random steps. Each is done to a distributed array and to a `Vec` that models it.
//!
//! The thread with the same seed on every other unit draws the same steps, so each can replay what
//! the others do.

use std::ops::Range;

use dash::{Array, Context, Distribution, ErrorKind, Op, Result, Team};
use fastrand::Rng;

use super::program::{Common, Expected};

pub fn distribution(plan: &mut Rng) -> Distribution {
    [
        Distribution::Blocked,
        Distribution::Cyclic,
        Distribution::BlockCyclic(plan.usize(1..20)),
    ][plan.usize(..3)]
}

pub struct Script<'a> {
    seed: u64,
    plan: Rng,
    /// The whole team's context, and that of the array's team, which may be a part of it.
    world: &'a Context,
    ctx: &'a Context,
    array: Array<u64>,
    model: Vec<u64>,
    allocations: usize,
    common: &'a Common,
    expected: Expected,
}

impl Script<'_> {
    /// Returns what this script, on all units together, added to the common data.
    pub fn run(team: &Team, seed: u64, common: &Common) -> Result<Expected> {
        let mut plan = Rng::with_seed(seed);
        team.with_context(("script", seed), |world| {
            let colours = plan.usize(0..=3);
            let part = match colours {
                0 | 1 => None,
                _ => Some(
                    world
                        .split(team.unit() % colours, team.size() - team.unit())?
                        .context("part")?,
                ),
            };
            let ctx = part.as_ref().unwrap_or(world);
            let (array, model) = (Array::new(ctx.team(), ("empty", seed), 0)?, Vec::new());
            let expected = Expected::default();
            let mut script = Script {
                seed,
                plan,
                world,
                ctx,
                array,
                model,
                allocations: 0,
                common,
                expected,
            };
            script.move_to_a_new_array()?;
            for _ in 0..script.plan.usize(5..25) {
                script.step()?;
            }
            assert_eq!(
                script.array.read(ctx, |array| array.get_range(..))?,
                script.model
            );
            Ok(script.expected)
        })
    }

    fn step(&mut self) -> Result<()> {
        let steps = [
            Self::move_to_a_new_array,
            Self::generate,
            Self::fill,
            Self::sort,
            Self::reduce,
            Self::search,
            Self::get,
            Self::put,
            Self::update,
            Self::exchange,
            Self::disagree,
            Self::search_the_table,
            Self::count,
            Self::lock,
        ];
        steps[self.plan.usize(..steps.len())](self)
    }

    fn range(&mut self) -> Range<usize> {
        let [a, b] = [(); 2].map(|()| self.plan.usize(..=self.model.len()));
        a.min(b)..a.max(b)
    }

    /// A few indices, which may repeat.
    fn indices(&mut self) -> Vec<usize> {
        (0..self.plan.usize(..=self.model.len().min(30)))
            .map(|_| self.plan.usize(..self.model.len()))
            .collect()
    }

    /// Two names take turns, so each is used again while other units may still hold it.
    fn move_to_a_new_array(&mut self) -> Result<()> {
        self.allocations += 1;
        let (id, longest) = (
            (self.seed, self.allocations % 2),
            [8, 100, 600][self.plan.usize(..3)],
        );
        let len = self.plan.usize(..longest);
        let mut array =
            Array::with_distribution(self.ctx.team(), id, len, distribution(&mut self.plan))?;
        let kept = len.min(self.model.len());
        dash::copy(
            self.ctx,
            &self.array.slice(..kept),
            &mut array.slice_mut(..kept),
        )?;
        self.array = array;
        self.model.resize(len, 0);
        if kept == 0 && self.plan.bool() {
            self.generate()
        } else {
            Ok(())
        }
    }

    fn generate(&mut self) -> Result<()> {
        let salt = self.plan.u64(..);
        let value = |i: usize| Rng::with_seed(salt ^ i as u64).u64(..200);
        self.model = (0..self.model.len()).map(value).collect();
        dash::generate(self.ctx, &mut self.array, value)
    }

    fn fill(&mut self) -> Result<()> {
        let (range, value) = (self.range(), self.plan.u64(..200));
        self.model[range.clone()].fill(value);
        dash::fill(self.ctx, &mut self.array.slice_mut(range), value)
    }

    fn sort(&mut self) -> Result<()> {
        let range = self.range();
        self.model[range.clone()].sort();
        dash::sort(self.ctx, &mut self.array.slice_mut(range))
    }

    fn reduce(&mut self) -> Result<()> {
        let range = self.range();
        let (view, model) = (self.array.slice(range.clone()), &self.model[range.clone()]);
        assert_eq!(dash::sum(self.ctx, &view)?, model.iter().sum());
        let least = range
            .zip(model.iter().copied())
            .min_by_key(|&(_, value)| value);
        assert_eq!(dash::min_element(self.ctx, &view)?, least);
        Ok(())
    }

    fn search(&mut self) -> Result<()> {
        let (mut range, limit) = (self.range(), self.plan.u64(150..220));
        let found = dash::find_if(self.ctx, &self.array.slice(range.clone()), |&x| x >= limit)?;
        assert_eq!(found, range.find(|&i| self.model[i] >= limit));
        Ok(())
    }

    fn get(&mut self) -> Result<()> {
        let (range, indices) = (self.range(), self.indices());
        self.array.read(self.ctx, |array| {
            assert_eq!(array.get_range(range.clone())?, self.model[range]);
            for i in indices.into_iter().take(4) {
                assert_eq!(array.get(i)?, self.model[i]);
            }
            Ok(())
        })
    }

    fn put(&mut self) -> Result<()> {
        let (range, team) = (self.range(), self.ctx.team());
        let is_writer = self.plan.u64(..) as usize % team.size() == team.unit();
        self.model[range.clone()].fill_with(|| self.plan.u64(..200));
        let values = &self.model[range.clone()];
        self.array.share(self.ctx, |array| {
            if is_writer {
                array.put_range(range, values)
            } else {
                Ok(())
            }
        })
    }

    fn update(&mut self) -> Result<()> {
        let (indices, units) = (self.indices(), self.ctx.team().size() as u64);
        indices.iter().for_each(|&i| self.model[i] += units);
        let (singly, batched) = indices.split_at(indices.len().min(3));
        self.array.share(self.ctx, |array| {
            singly
                .iter()
                .try_for_each(|&i| array.fetch_add(i, 1).map(drop))?;
            array.aggregate(Op::Add, |ones| {
                batched.iter().try_for_each(|&i| ones.push(i, 1))
            })
        })
    }

    fn exchange(&mut self) -> Result<()> {
        let (me, units) = (self.ctx.team().unit(), self.ctx.team().size());
        let (salt, len) = (self.plan.usize(..1000), self.plan.usize(..300));
        let pending = self.ctx.all_reduce_async(me + salt, usize::max);

        let message = |from: usize, to: usize| vec![salt + 10 * from + to; (salt + from * to) % 40];
        let received = self
            .ctx
            .all_to_all_varying(&(0..units).map(|to| message(me, to)).collect::<Vec<_>>())?;
        assert_eq!(
            received,
            (0..units).map(|from| message(from, me)).collect::<Vec<_>>()
        );

        let mut sums: Vec<usize> = (0..len).map(|i| i * (me + 1)).collect();
        self.ctx.all_reduce_slice(&mut sums, |a, b| a + b)?;
        assert!(
            sums.into_iter()
                .eq((0..len).map(|i| i * units * (units + 1) / 2))
        );
        assert_eq!(self.ctx.broadcast(salt % units, me)?, salt % units);
        assert_eq!(pending.wait()?, units - 1 + salt);
        Ok(())
    }

    /// Bad input must leave the team usable.
    fn disagree(&mut self) -> Result<()> {
        let team = self.ctx.team();
        match Array::<u64>::new(team, ("uneven", self.seed), 10 + team.unit()) {
            Ok(_) => assert_eq!(team.size(), 1),
            Err(error) if error.kind() == ErrorKind::Mismatch => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn search_the_table(&mut self) -> Result<()> {
        let table = &self.common.table;
        let at = self.plan.usize(..table.len());
        assert_eq!(
            dash::find_if(self.world, table, |&x| x >= 3 * at as u64)?,
            Some(at)
        );
        assert_eq!(
            table.read(self.world, |table| table.get(at))?,
            3 * at as u64
        );
        Ok(())
    }

    fn count(&mut self) -> Result<()> {
        let (counter, amount) = (
            self.plan.usize(..self.expected.counters.len()),
            self.plan.u64(..1000),
        );
        self.expected.counters[counter] += amount * self.world.team().size() as u64;
        self.common.counters.fetch_add(counter, amount).map(drop)
    }

    fn lock(&mut self) -> Result<()> {
        let Common { mutex, guarded, .. } = self.common;
        self.expected.guarded += self.world.team().size() as u64;
        mutex.lock(|| guarded.put(guarded.get()? + 1))
    }
}
