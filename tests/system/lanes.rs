//! Each lane is what it claims to be.

use dash::{Context, Result};
use dash_system_tests::Lane;

use crate::harness::Case;

pub const CASES: &[Case] = &[
    case!(is_one_node, units = [1, 3], on = [InProcess, Alone, OneHost]),
    case!(is_two_nodes, units = [2, 3, 4], on = [InProcessNodes, TwoHosts]),
    job!(all_ranks_form_one_team),
    program!(print_unit),
];

fn is_one_node(ctx: &Context) -> Result<()> {
    assert_eq!(ctx.team().node_units().len(), ctx.team().size());
    Ok(())
}

fn is_two_nodes(ctx: &Context) -> Result<()> {
    assert_eq!(ctx.team().info().nodes, 2);
    Ok(())
}

/// A program built for another MPI than mpirun's would start three teams of one.
fn all_ranks_form_one_team(lane: &Lane) {
    lane.program("lanes::print_unit").ranks(3).run().assert_success().assert_stdout("unit 2 of 3");
}

fn print_unit() -> Result<()> {
    dash::run(|ctx| {
        println!("unit {} of {}", ctx.team().unit(), ctx.team().size());
        Ok(())
    })
}
