//! Every row, with its target.

mod collective;
mod data;
mod files;
mod footprint;
mod gups;
mod matmul;
mod one_sided;
mod search;
mod sort;
mod stencil;
mod streaming;

use data::{LARGE, SMALL};
use one_sided::Callers::{Both, First};

use crate::row::Method::{Apart, Direct, InTurn, Peer};
use crate::row::{Method, Row};

/// The rows in the order of the table.
pub fn all() -> impl Iterator<Item = Row> {
    [ALGORITHMS, COLLECTIVES, ONE_SIDED, TWO_HOSTS, FOOTPRINT].concat().into_iter()
}

/// The row of this name.
pub fn find(name: &str) -> Option<Row> {
    all().find(|row| row.name == name)
}

const fn row(name: &'static str, [ours, baseline]: [&'static str; 2], method: Method) -> Row {
    Row { name, target: None, launch: "two", ours, baseline, method }
}

impl Row {
    const fn at_most(self, ratio: f64) -> Row {
        Row { target: Some(ratio), ..self }
    }

    const fn on(self, launch: &'static str) -> Row {
        Row { launch, ..self }
    }
}

const FIND_IN_THREADS: Method =
    InTurn(|ctx, t| search::threads(ctx, t, SMALL), |job, t| search::threads_by_hand(job, t, SMALL));

const fn find_if<const LEN: usize, const AT: usize>() -> Method {
    InTurn(|ctx, t| search::find_if(ctx, t, LEN, AT), |job, t| search::find_if_by_hand(job, t, LEN, AT))
}

#[rustfmt::skip]
const ALGORITHMS: &[Row] = &[
    row("find_if_large", ["f64, match at the end", "`iter().position()` + `MPI_Allreduce`"],
        find_if::<LARGE, { LARGE - 1 }>()).at_most(0.8),
    row("find_if_early", ["match at index 10", "the same"],
        find_if::<LARGE, 10>()).at_most(0.01),
    row("find_if_small", ["1,024 elements", "the same"],
        find_if::<SMALL, { SMALL - 1 }>()).at_most(0.6),
    row("find_if_threads", ["4 threads a rank, 1,024 elements", "a communicator a thread, `MPI_Iallreduce` + yield"],
        FIND_IN_THREADS).at_most(0.5),
    row("find_if_crowded", ["4 ranks of 4 threads on the 2 cores", "the same"],
        FIND_IN_THREADS).on("four").at_most(1.0),
    row("sum", ["f64", "`iter().sum()` + `MPI_Allreduce`"],
        InTurn(|ctx, t| streaming::sum(ctx, t, LARGE), streaming::sum_by_hand)).at_most(0.6),
    row("sum_limit", ["f64", "the fastest plain read of as many bytes"],
        InTurn(|ctx, t| streaming::sum(ctx, t, LARGE), streaming::fastest_read)).at_most(1.1),
    row("sum_ga", ["f64", "Global Arrays' `GA_Norm1`"],
        Peer(|ctx, t| streaming::sum(ctx, t, LARGE), "GA_SUM")),
    row("min_element", ["f64", "a plain loop + `MPI_Allreduce`"],
        InTurn(streaming::min_element, streaming::min_element_by_hand)).at_most(0.8),
    row("transform", ["c = a + b", "a slice loop"],
        InTurn(|ctx, t| streaming::transform(ctx, t, LARGE), streaming::transform_by_hand)).at_most(1.05),
    row("hybrid", ["2^22 sines and logarithms, 1 rank on 2 cores", "a rayon loop over slices"],
        InTurn(streaming::hybrid, streaming::hybrid_by_hand)).on("one").at_most(1.05),
    row("sort", ["2^24 random u64", "rayon's `par_sort_unstable`, one process on both cores"],
        InTurn(|ctx, t| sort::sort(ctx, t, sort::KEYS), sort::sort_with_rayon)).at_most(0.8),
    row("stencil", ["5 points, 4096 x 4096", "slices + `MPI_Sendrecv`"],
        InTurn(stencil::stencil, stencil::stencil_by_hand)).at_most(1.05),
    row("matmul", ["f64, 2048 x 2048", "the same GEMM kernel, one process on both cores"],
        InTurn(matmul::matmul, matmul::matmul_in_one_process)).at_most(1.2),
    row("npy_write", ["a 1 GiB blocked array", "each rank writes its block"],
        InTurn(files::write, files::write_by_hand)).at_most(1.3),
    row("npy_read", ["the same, from the page cache", "each rank reads its block"],
        InTurn(files::read, files::read_by_hand)).at_most(1.3),
];

#[rustfmt::skip]
const COLLECTIVES: &[Row] = &[
    row("alloc", ["allocate and drop 1,024 elements", "`MPI_Win_allocate_shared` + free"],
        InTurn(collective::alloc, collective::alloc_by_hand)).at_most(0.03),
    row("barrier", ["a barrier", "`MPI_Barrier`"],
        InTurn(collective::barrier, collective::barrier_by_hand)).at_most(0.4),
    row("allreduce_long", ["element-wise sum of 64 MiB", "`MPI_Allreduce` in place"],
        InTurn(collective::all_reduce_long, collective::all_reduce_long_by_hand)).at_most(1.0),
];

#[rustfmt::skip]
const ONE_SIDED: &[Row] = &[
    row("get", ["a neighbour's element by global index, block-cyclic", "OpenSHMEM's `shmem_long_g`"],
        Peer(|ctx, t| one_sided::get(ctx, t, Both), "SHMEM_GET")).at_most(0.25),
    row("get_ga", ["the same", "Global Arrays' `NGA_Get`"],
        Peer(|ctx, t| one_sided::get(ctx, t, Both), "GA_GET")),
    row("fetch_add", ["on a neighbour", "OpenSHMEM's `shmem_long_atomic_fetch_add`"],
        Peer(one_sided::fetch_add, "SHMEM_FETCH_ADD")).at_most(0.3),
    row("fetch_add_ga", ["the same", "Global Arrays' `NGA_Read_inc`"],
        Peer(one_sided::fetch_add, "GA_FETCH_ADD")),
    row("copy", ["8 MiB from a neighbour", "`memcpy`"],
        InTurn(|ctx, t| one_sided::copy(ctx, t, Both), one_sided::memcpy)).at_most(1.1),
    row("copy_ga", ["the same", "Global Arrays' `NGA_Get`"],
        Peer(|ctx, t| one_sided::copy(ctx, t, Both), "GA_COPY")),
    row("gups", ["1,024 random XORs a rank", "buckets + `MPI_Alltoallv`"],
        InTurn(gups::gups, gups::gups_by_hand)).at_most(1.0),
];

#[rustfmt::skip]
const TWO_HOSTS: &[Row] = &[
    row("far_get", ["8 bytes, two hosts", "an MPI ping-pong round trip"],
        Apart(|ctx, t| one_sided::get(ctx, t, First), one_sided::ping_pong)).on("hosts").at_most(1.5),
    row("far_copy", ["8 MiB, two hosts", "`MPI_Send` + `MPI_Recv`"],
        Apart(|ctx, t| one_sided::copy(ctx, t, First), one_sided::send_and_receive)).on("hosts").at_most(1.2),
    row("far_allreduce", ["8 bytes, two hosts", "`MPI_Allreduce`"],
        Apart(collective::all_reduce, collective::all_reduce_by_hand)).on("hosts").at_most(1.3),
    row("far_allreduce_long", ["64 MiB, two hosts", "`MPI_Allreduce` in place"],
        Apart(collective::all_reduce_long, collective::all_reduce_long_by_hand)).on("hosts").at_most(1.0),
    row("far_gups", ["as `gups`, two hosts", "as `gups`"],
        Apart(gups::gups, gups::gups_by_hand)).on("hosts").at_most(1.2),
];

#[rustfmt::skip]
const FOOTPRINT: &[Row] = &[
    row("memory_array", ["peak memory of 12 million u64", "the data"],
        Direct(|job| footprint::array_memory(job, 1))).at_most(1.05),
    row("memory_array_x10", ["ten times as many", "the data"],
        Direct(|job| footprint::array_memory(job, 10))).at_most(1.05),
    row("memory_sort", ["peak memory of sorting 12 million u64", "the data"],
        Direct(|job| footprint::sort_memory(job, 1))).at_most(2.2),
    row("memory_sort_x10", ["ten times as many", "the data"],
        Direct(|job| footprint::sort_memory(job, 10))).at_most(2.2),
    row("idle_memory", ["an idle unit's memory beyond MPI's", "the limit"],
        Direct(footprint::idle_memory)).at_most(1.0),
    row("idle_memory_far", ["the same, two hosts", "the limit"],
        Direct(footprint::idle_memory)).on("hosts").at_most(1.0),
    row("idle_cpu", ["an idle unit's share of a core", "the limit"],
        Direct(footprint::idle_cpu)).at_most(1.0),
    row("idle_cpu_far", ["the same, two hosts", "the limit"],
        Direct(footprint::idle_cpu)).on("hosts").at_most(1.0),
    row("growth_find_if", ["120 million elements", "12 million"],
        Direct(|job| footprint::growth(job, |ctx, t, len| search::find_if(ctx, t, len, len - 1), 9))).at_most(12.0),
    row("growth_sum", ["120 million elements", "12 million"],
        Direct(|job| footprint::growth(job, streaming::sum, 9))).at_most(12.0),
    row("growth_transform", ["120 million elements", "12 million"],
        Direct(|job| footprint::growth(job, streaming::transform, 5))).at_most(12.0),
    row("growth_scan", ["120 million elements", "12 million"],
        Direct(|job| footprint::growth(job, streaming::scan, 5))).at_most(12.0),
    row("growth_sort", ["120 million elements", "12 million"],
        Direct(|job| footprint::growth(job, sort::sort, 1))),
];
