//! A breadth-first search and the connected components of an undirected graph.
//!
//! `graph FILE.mtx [SOURCE]`, where each entry of the file is an edge; or
//! `graph rmat:SCALE [SOURCE]`, for a random graph with 2^SCALE vertices and 16 times as many
//! edges.

mod common;

use common::nas::Random;
use common::{Args, verify};
use dash::io::MatrixMarket;
use dash::{Array, Context, Result, SparseMatrix};

type Graph = SparseMatrix<f32>;

const UNREACHED: usize = usize::MAX;

fn main() -> Result<()> {
    dash::run(|ctx| {
        let mut args = Args::new("graph FILE.mtx|rmat:SCALE [SOURCE]")?;
        let name = args.required("a Matrix Market file, or rmat:SCALE")?;
        let (vertices, edges) = match name.strip_prefix("rmat:").map(str::parse) {
            Some(Ok(scale @ 0..=32)) => (1 << scale, rmat(ctx, scale)),
            Some(_) => return Err(args.refuse("expected a SCALE from 0 to 32")),
            None => MatrixMarket::new(name)
                .without_values()
                .triplets(ctx)
                .map(|file| (file.shape[0].max(file.shape[1]), file.local))?,
        };
        let source = args.next_or(0, "a vertex as SOURCE", |&source| source < vertices)?;
        let both_ways = edges
            .into_iter()
            .flat_map(|(a, b, one)| [(a, b, one), (b, a, one)]);
        let graph = Graph::from_triplets(ctx, "graph", [vertices; 2], both_ways)?;

        let distances = search(ctx, &graph, source)?;
        let labels = components(ctx, &graph)?;
        let finite = distances
            .local()
            .iter()
            .filter(|&&distance| distance != UNREACHED);
        let reached = ctx.all_reduce(finite.clone().count(), |a, b| a + b)?;
        let depth = ctx.all_reduce(finite.clone().max().copied().unwrap_or(0), usize::max)?;
        let level_sum = ctx.all_reduce(finite.sum::<usize>(), |a, b| a + b)?;
        let roots = labels
            .local_indices()
            .zip(labels.local())
            .filter(|&(vertex, &label)| label == vertex);
        let components = ctx.all_reduce(roots.count(), |a, b| a + b)?;
        if ctx.team().unit() == 0 {
            println!(
                "reached {reached}\ndepth {depth}\nlevel_sum {level_sum}\ncomponents {components}"
            );
        }
        let label = labels.gather(ctx, (source < vertices).then_some(source))?;
        verify(
            dash::count_if(ctx, &labels, |other| label.contains(other))? == reached,
            "the search reaches the source's component",
        )
    })
}

/// Each vertex's distance from `source`.
fn search(ctx: &Context, graph: &Graph, source: usize) -> Result<Array<usize>> {
    let mut distances = Array::new(ctx.team(), "distances", graph.shape()[0])?;
    let rows = graph.local_rows();
    dash::generate(ctx, &mut distances, |vertex| {
        if vertex == source { 0 } else { UNREACHED }
    })?;
    let mut frontier = Vec::from_iter(distances.local_offset(source));
    let mut is_told = vec![false; rows.shape[1]];
    let mut level = 0;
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
    Ok(distances)
}

/// Labels each vertex with the least of its component, in O(log vertices) rounds.
fn components(ctx: &Context, graph: &Graph) -> Result<Array<usize>> {
    let mut labels = Array::new(ctx.team(), "labels", graph.shape()[0])?;
    let rows = graph.local_rows();
    dash::generate(ctx, &mut labels, |vertex| vertex)?;
    let anywhere = |is_so: bool| ctx.all_reduce(u8::from(is_so), u8::max).map(|any| any == 1);
    loop {
        let mut known = labels.local().to_vec();
        known.resize(rows.shape[1], 0);
        let (own, ghosts) = known.split_at_mut(rows.shape[0]);
        graph.ghost_plan().fetch(ctx, own, ghosts)?;
        // Each label is a root. It is hooked to the least label that one of its vertices has as a
        // neighbour.
        let least = |vertex| {
            rows.row(vertex)
                .map(|(next, _)| known[next])
                .min()
                .filter(|&least| least < known[vertex])
        };
        let hooks = Vec::from_iter(
            (0..rows.shape[0]).filter_map(|vertex| Some((known[vertex], least(vertex)?))),
        );
        if !anywhere(!hooks.is_empty())? {
            return Ok(labels);
        }
        labels.update(ctx, hooks, |label, least| *label = least.min(*label))?;
        loop {
            let above = labels.gather(ctx, labels.local().iter().copied())?;
            if !anywhere(above != labels.local())? {
                break;
            }
            labels.local_mut().copy_from_slice(&above);
        }
    }
}

/// This unit's share of the edges. The graph does not depend on the number of units.
fn rmat(ctx: &Context, scale: usize) -> Vec<(usize, usize, f32)> {
    let [first, end] =
        [0, 1].map(|step| (16 << scale) * (ctx.team().unit() + step) / ctx.team().size());
    let mut random = Random::new(314_159_265, (first * scale) as u64);
    let mut edge = || {
        let quadrants = (0..scale)
            .map(|_| random.draw())
            .map(|x| [0.57, 0.76, 0.95].partition_point(|&sum| sum < x));
        let ends = quadrants.fold([0, 0], |[a, b]: [usize; 2], quadrant| {
            [2 * a + quadrant / 2, 2 * b + quadrant % 2]
        });
        // The low vertices have most edges. An odd factor spreads them over the units, and leaves
        // vertex 0 in place.
        let [a, b] = ends.map(|vertex| vertex * 0x9e37_79b1 % (1 << scale));
        (a, b, 1.0)
    };
    (first..end).map(|_| edge()).collect()
}
