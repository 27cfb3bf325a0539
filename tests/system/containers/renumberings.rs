//! New numbers for a mesh, against serial permutations.

use dash::{Array, Context, ErrorKind, Renumbering, Result};
use dash_system_tests::Lane;
use fastrand::Rng;

use crate::harness::Case;
use crate::support::seeded::{array_of, for_seeds, indices, pattern};
use crate::support::{fails_everywhere, on_each_count};

pub const CASES: &[Case] = &[
    case!(a_mesh_goes_there_and_back, units = [3]),
    job!(
        the_curve_is_the_same_on_any_number_of_units,
        on = [InProcess]
    ),
];

fn a_mesh_goes_there_and_back(ctx: &Context) -> Result<()> {
    for_seeds(ctx, 3, |random| {
        given_owners_match_a_serial_sort(ctx, random)
    })?;
    along_the_curve(ctx)?;
    bad_meshes_are_refused(ctx)
}

fn the_curve_is_the_same_on_any_number_of_units(_: &Lane) {
    let orders = on_each_count(&[1, 2, 5], |ctx| {
        for_seeds(ctx, 12, |random| {
            given_owners_match_a_serial_sort(ctx, random)
        })?;
        along_the_curve(ctx)
    });
    assert!(orders.iter().all(|order| *order == orders[0]));
}

fn spread<T: dash::Element>(
    ctx: &Context,
    id: &str,
    random: &mut Rng,
    values: &[T],
) -> Result<Array<T>> {
    array_of(ctx, id, pattern(ctx, random, [values.len()]), values)
}

fn given_owners_match_a_serial_sort(ctx: &Context, random: &mut Rng) -> Result<()> {
    let me = ctx.team().unit();
    let len = random.usize(..30);
    let owners = Vec::from_iter((0..len).map(|_| random.usize(..ctx.team().size())));
    let cells = Vec::from_iter((0..2 * len).map(|_| [(); 3].map(|()| random.usize(..len))));
    let mut old_of_new = Vec::from_iter(0..len);
    old_of_new.sort_by_key(|&old| owners[old]);
    let new_of = |old: usize| old_of_new.iter().position(|&it| it == old).unwrap();

    let given = spread(ctx, "owners", random, &owners)?;
    let nodes = Renumbering::by_owners(ctx, "nodes", &given)?;
    assert_eq!(
        nodes.local_old_indices(),
        Vec::from_iter((0..len).filter(|&old| owners[old] == me))
    );
    assert_eq!(
        nodes.new_indices(ctx, me..len)?,
        Vec::from_iter((me..len).map(new_of))
    );
    assert_eq!(nodes.old_indices(ctx, 0..len)?, old_of_new);
    let numbers = Vec::from_iter(0..len);
    let field: Array<usize> = array_of(ctx, "field", nodes.old_pattern().clone(), &numbers)?;
    let there = nodes.forward(ctx, "there", &field)?;
    assert_eq!(there.to_vec(ctx)?, old_of_new);
    assert_eq!(nodes.backward(ctx, "back", &there)?.local(), field.local());

    let mut connectivity = spread(ctx, "cells", random, &cells)?;
    nodes.relabel(ctx, &mut connectivity)?;
    let mut relabelled = Vec::from_iter(cells.iter().map(|cell| cell.map(new_of)));
    assert_eq!(connectivity.to_vec(ctx)?, relabelled);
    let order = Renumbering::of_cells(ctx, "order", &connectivity, nodes.pattern())?;
    let sorted = order.forward(ctx, "sorted", &connectivity)?;
    let lowest = |cell: &[usize; 3]| cell[0].min(cell[1]).min(cell[2]);
    relabelled.sort_by_key(lowest);
    assert_eq!(sorted.to_vec(ctx)?, relabelled);
    assert!(
        sorted
            .local()
            .iter()
            .all(|cell| there.owner(lowest(cell)) == Some(me))
    );
    nodes.relabel_back(ctx, &mut connectivity)?;
    assert_eq!(connectivity.to_vec(ctx)?, cells);
    Ok(())
}

/// The points of a shuffled grid come out so that each is beside the last. Returns their order.
fn along_the_curve(ctx: &Context) -> Result<Vec<[f64; 2]>> {
    let mut random = Rng::with_seed(3);
    let mut points = Vec::from_iter(indices([8, 8]).map(|index| index.map(|i| i as f64 - 3.0)));
    random.shuffle(&mut points);
    let positions = spread(ctx, "positions", &mut random, &points)?;
    let nodes = Renumbering::along_curve(ctx, "nodes", &positions)?;
    assert!(
        nodes
            .local_old_indices()
            .len()
            .abs_diff(64 / ctx.team().size())
            <= 1
    );
    let sorted = nodes.forward(ctx, "sorted", &positions)?.to_vec(ctx)?;
    for pair in sorted.windows(2) {
        assert_eq!(
            (pair[0][0] - pair[1][0]).abs() + (pair[0][1] - pair[1][1]).abs(),
            1.0
        );
    }
    Ok(sorted)
}

fn bad_meshes_are_refused(ctx: &Context) -> Result<()> {
    let outside = ErrorKind::OutOfBounds;
    let invalid = ErrorKind::InvalidArgument;
    let me = ctx.team().unit();
    let positions = Array::from_local(ctx, "positions", [[if me == 2 { f64::NAN } else { 0.0 }]])?;
    let says = ["\"positions\"", "element 2, on unit 2", "not finite"];
    fails_everywhere(
        ctx,
        Renumbering::along_curve(ctx, "nodes", &positions),
        invalid,
        &says,
    )?;
    let mut owners = Array::from_local(ctx, "owners", [3 * me])?;
    fails_everywhere(
        ctx,
        Renumbering::by_owners(ctx, "nodes", &owners),
        outside,
        &["element 1", "owner 3"],
    )?;

    owners.local_mut()[0] = 2 - me;
    let nodes = Renumbering::by_owners(ctx, "nodes", &owners)?;
    let mut cells = Array::from_local(ctx, "cells", [[0, me + 1], [0, 0]])?;
    let says = ["\"cells\"", "element 4, on unit 2", "[0, 3]"];
    fails_everywhere(ctx, nodes.relabel(ctx, &mut cells), outside, &says)?;
    assert_eq!(cells.local(), [[0, me + 1], [0, 0]]);
    fails_everywhere(
        ctx,
        Renumbering::of_cells(ctx, "order", &cells, nodes.pattern()),
        outside,
        &says,
    )?;
    fails_everywhere(
        ctx,
        nodes.new_indices(ctx, [0, 3 * me]),
        outside,
        &["index 1 of unit 1"],
    )?;
    fails_everywhere(
        ctx,
        nodes.forward(ctx, "new", &cells),
        invalid,
        &["\"cells\"", "old_pattern"],
    )?;
    fails_everywhere(
        ctx,
        nodes.backward(ctx, "old", &cells),
        invalid,
        &["\"cells\"", "\"nodes\""],
    )
}
