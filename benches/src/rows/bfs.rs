//! A breadth-first search of an RMAT graph, from its busiest vertex. On both sides a rank tells
//! each vertex only once.

use dash::{Array, Context, Result, SparseMatrix};
use mpi::collective::SystemOperation;

use super::buckets::{Buckets, RANKS};
use crate::job::Job;
use crate::timing::{Timer, repeat};

const SCALE: u32 = 18;
const VERTICES: usize = 1 << SCALE;
const EACH: usize = VERTICES / RANKS;
const UNREACHED: u32 = u32::MAX;

/// Every vertex's distinct neighbours.
fn neighbours() -> Vec<Vec<u32>> {
    let (mut random, mut neighbours) = (fastrand::Rng::with_seed(1), vec![Vec::new(); VERTICES]);
    for _ in 0..16 * VERTICES {
        let quadrants = std::iter::repeat_with(|| random.f32())
            .map(|x| [0.57, 0.76, 0.95].partition_point(|&p| p < x));
        let ends = quadrants
            .take(SCALE as usize)
            .fold([0, 0], |[a, b], quadrant| {
                [2 * a + quadrant / 2, 2 * b + quadrant % 2]
            });
        // Spreads the busy vertices over the ranks.
        let [a, b] = ends.map(|vertex| vertex * 0x9e37_79b1 % VERTICES);
        neighbours[a].push(b as u32);
        neighbours[b].push(a as u32);
    }
    for list in &mut neighbours {
        list.sort_unstable();
        list.dedup();
    }
    neighbours
}

fn check(neighbours: &[Vec<u32>], rank: usize, distances: &[u32]) {
    let (mut expected, mut queue) = (
        vec![UNREACHED; VERTICES],
        std::collections::VecDeque::from([(0, 0)]),
    );
    expected[0] = 0;
    while let Some((vertex, distance)) = queue.pop_front() {
        for next in neighbours[vertex].iter().map(|&next| next as usize) {
            if expected[next] == UNREACHED {
                expected[next] = distance + 1;
                queue.push_back((next, distance + 1));
            }
        }
    }
    assert!(distances == &expected[rank * EACH..][..EACH]);
}

pub fn search(ctx: &Context, timer: Timer<'_>) -> Result<()> {
    let (neighbours, me) = (neighbours(), ctx.team().unit());
    let edges = (me * EACH..(me + 1) * EACH)
        .flat_map(|a| neighbours[a].iter().map(move |&b| (a, b as usize, 1f32)));
    let graph = SparseMatrix::from_triplets(ctx, "graph", [VERTICES; 2], edges)?;
    let mut distances = Array::new(ctx.team(), "distances", VERTICES)?;
    timer(&mut |count| repeat(count, || levels(ctx, &graph, &mut distances)))?;
    check(&neighbours, me, distances.local());
    Ok(())
}

fn levels(ctx: &Context, graph: &SparseMatrix<f32>, distances: &mut Array<u32>) -> Result<()> {
    distances.local_mut().fill(UNREACHED);
    let mut frontier = Vec::from_iter(distances.local_offset(0));
    frontier
        .iter()
        .for_each(|&source| distances.local_mut()[source] = 0);
    let rows = graph.local_rows();
    let (mut level, mut is_told) = (0, vec![false; rows.shape[1]]);
    while ctx.all_reduce(frontier.len(), |a, b| a + b)? > 0 {
        // In this order the rows are read from front to back.
        frontier.sort_unstable();
        let previous = std::mem::take(&mut frontier);
        level += 1;
        distances.mailbox(
            ctx,
            |distance, vertex, (), _| {
                if *distance == UNREACHED {
                    *distance = level;
                    frontier.push(vertex);
                }
                Ok(())
            },
            |mail| {
                // As a slice, its length stays in a register.
                let is_told = &mut is_told[..];
                for &vertex in &previous {
                    for (next, _) in rows.row(vertex) {
                        if !is_told[next] {
                            is_told[next] = true;
                            mail.send(graph.global_column(next), &())?;
                        }
                    }
                }
                Ok(())
            },
        )?;
    }
    Ok(())
}

pub fn search_by_hand(job: &Job, timer: Timer<'_>) -> Result<()> {
    let neighbours = neighbours();
    let (mut starts, mut columns) = (vec![0u32], Vec::new());
    for list in &neighbours[job.block(VERTICES)] {
        columns.extend_from_slice(list);
        starts.push(columns.len() as u32);
    }
    let (mut distances, mut buckets) = (
        vec![0; EACH],
        Buckets::new(job.all_reduce(columns.len(), SystemOperation::max())),
    );
    timer(&mut |count| {
        repeat(count, || {
            levels_by_hand(job, (&starts, &columns), &mut buckets, &mut distances);
            Ok(())
        })
    })?;
    check(&neighbours, job.rank(), &distances);
    Ok(())
}

fn levels_by_hand(
    job: &Job,
    (starts, columns): (&[u32], &[u32]),
    buckets: &mut Buckets<u32>,
    distances: &mut [u32],
) {
    distances.fill(UNREACHED);
    let mut frontier = Vec::from_iter((job.rank() == 0).then_some(0));
    frontier.iter().for_each(|&source| distances[source] = 0);
    let (mut level, mut is_told) = (0, vec![false; VERTICES]);
    while job.all_reduce(frontier.len(), SystemOperation::sum()) > 0 {
        frontier.sort_unstable();
        let edges = frontier
            .drain(..)
            .flat_map(|v| &columns[starts[v] as usize..starts[v + 1] as usize]);
        let news = edges.filter(|&&next| {
            !is_told[next as usize] && !std::mem::replace(&mut is_told[next as usize], true)
        });
        buckets.fill(news.map(|&next| (next as usize / EACH, next % EACH as u32)));
        buckets.exchange(job);
        level += 1;
        buckets
            .arrivals(job)
            .into_iter()
            .flatten()
            .for_each(|&vertex| {
                if distances[vertex as usize] == UNREACHED {
                    distances[vertex as usize] = level;
                    frontier.push(vertex as usize);
                }
            });
    }
}
