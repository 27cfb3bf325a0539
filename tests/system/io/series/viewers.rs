//! What a viewer shows of a series: the values and the positions that VTK's reader returns.

use std::fs;
use std::path::Path;

use dash::ErrorKind::InvalidArgument;
use dash::bytemuck::{Pod, Zeroable};
use dash::io::{CellShape, Frame, Series, in_background};
use dash::{Array, Bool, Complex, Context, Distribution, Element, List, NArray, Result, f16};

use crate::harness::Case;
use crate::io::python::{python, vtk};
use crate::io::support::*;

pub const CASES: &[Case] = &[
    case!(
        grids_and_views_are_in_their_places,
        units = [3],
        needs = vtk
    ),
    case!(
        numbers_keep_their_values,
        units = [2],
        on = [InProcess],
        needs = vtk
    ),
    case!(particles_and_meshes_are_shown, units = [3], needs = vtk),
    case!(
        every_cell_shape_is_shown,
        units = [2],
        on = [InProcess],
        needs = vtk
    ),
    case!(a_mesh_is_stored_once, units = [3]),
    case!(what_cannot_be_shown_is_refused, units = [2]),
    case!(format_2_reads_and_goes_on, units = [2], needs = vtk),
];

const SCRIPT: &str = include_str!("viewers.py");

pub fn in_vtk(dir: &Path, args: &[&str]) -> std::io::Result<()> {
    python("vtkmodules", SCRIPT, dir, args)
}

/// The value of a scalar field at a point.
fn height([x, y, z]: [f64; 3]) -> f64 {
    x + 100.0 * y + 10_000.0 * z
}

/// An array with an ID of its own, in which each element is the `value` of its index.
fn made<T: Element, const N: usize>(
    ctx: &Context,
    id: &str,
    shape: [usize; N],
    value: impl Fn([usize; N]) -> T + Sync + Send,
) -> Result<NArray<T, N>> {
    let mut array = zeroed(ctx, id, shape, Distribution::Blocked)?;
    dash::generate(ctx, &mut array, value)?;
    Ok(array)
}

fn grids_and_views_are_in_their_places(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        solid_grids(ctx, dir)?;
        flat_grids(ctx, dir)?;
        grids_without_a_geometry(ctx, dir)?;
        once(ctx, || in_vtk(dir, &["grids"]))
    })
}

fn solid_grids(ctx: &Context, dir: &Path) -> Result<()> {
    let series = Series::new(dir.join("solid.h5")).geometry([1.0, 2.0, 3.0], [0.5, 0.25, 4.0]);
    let place = |[k, j, i]: [usize; 3]| {
        [
            3.0 + 4.0 * i as f64,
            2.0 + 0.25 * j as f64,
            1.0 + 0.5 * k as f64,
        ]
    };
    let small = made(ctx, "small", [2, 3, 4], |index| height(place(index)))?;
    series.append(ctx, Frame::new(0, 0.0).field("cube", &small))?;

    let large = made(ctx, "large", [4, 5, 6], |index| height(place(index)))?;
    let vector = made(ctx, "vector", [4, 5, 6], place)?;
    let plane = large.slice([2..3, 0..5, 0..6]);
    let wall = large.slice([0..4, 0..5, 3..4]);
    let slab = large.slice([0..4, 0..5, 4..6]);
    let strided = large.slice([1..4, 1..5, 1..6]).step_by([2, 3, 4]);
    let frame = Frame::new(1, 1.0)
        .field("cube", &large)
        .field("vector", &vector);
    let frame = frame
        .field("plane", &plane)
        .field("wall", &wall)
        .field("slab", &slab)
        .field("strided", &strided);
    series.append(ctx, frame)?;
    once(ctx, || fs::remove_file(dir.join("solid.xdmf")))?;
    drop(series);

    // A restart with a finer grid leaves the older frames where they are.
    let series = Series::new(dir.join("solid.h5"))
        .geometry([0.0, 0.0, -1.0], [0.125; 3])
        .compressed(1);
    let fine_place =
        |[k, j, i]: [usize; 3]| [0.125 * i as f64 - 1.0, 0.125 * j as f64, 0.125 * k as f64];
    let fine = made(ctx, "fine", [2, 3, 4], |index| height(fine_place(index)))?;
    let four_axes = made(ctx, "four axes", [2, 3, 4, 3], |[k, j, i, axis]| {
        fine_place([k, j, i])[axis]
    })?;
    let frame = Frame::new(2, 2.0)
        .field("fine", &fine)
        .field("vector of four axes", &four_axes);
    series.append(
        ctx,
        frame
            .field("cube", &small)
            .field_geometry("cube", [1.0, 2.0, 3.0], [0.5, 0.25, 4.0]),
    )
}

/// The pressure lies at the centres of the cells, and `u` on their left and right faces.
fn flat_grids(ctx: &Context, dir: &Path) -> Result<()> {
    let series = Series::new(dir.join("flat.h5")).geometry([0.25, 0.5], [0.5, 1.0]);
    let centre = |[j, i]: [usize; 2]| [0.5 + i as f64, 0.25 + 0.5 * j as f64, 0.0];
    let p = made(ctx, "p", [4, 5], |index| height(centre(index)))?;
    let u = made(ctx, "u", [4, 6], |index| height(centre(index)) - 0.5)?;
    let vector = made(ctx, "vector", [4, 5], |index| {
        [centre(index)[0], centre(index)[1]]
    })?;
    let three_axes = made(ctx, "three axes", [4, 5, 2], |[j, i, axis]| {
        centre([j, i])[axis]
    })?;
    let row = p.row(2);
    let frame = Frame::new(0, 0.0).field("p", &p).field("row", &row);
    let frame = frame
        .field("u", &u)
        .field_geometry("u", [0.25, 0.0], [0.5, 1.0]);
    series.append(
        ctx,
        frame
            .field_as::<f32>("vector", &vector)
            .field("vector of three axes", &three_axes),
    )
}

fn grids_without_a_geometry(ctx: &Context, dir: &Path) -> Result<()> {
    let series = Series::new(dir.join("bare.h5"));
    let pairs = made(ctx, "pairs", [4, 5, 2], |[j, i, axis]| [i, j][axis] as f64)?;
    series.append(ctx, Frame::new(0, 0.0).field("vector", &pairs))?;

    let p = made(ctx, "p", [4, 5], |[j, i]| height([i as f64, j as f64, 0.0]))?;
    let triples = made(ctx, "triples", [4, 5, 3], |[j, i, axis]| {
        [i, j, 0][axis] as f64
    })?;
    series.append(
        ctx,
        Frame::new(1, 1.0).field("p", &p).field("vector", &triples),
    )?;

    let cube = made(ctx, "cube", [4, 5, 3], |[k, j, i]| {
        height([i as f64, j as f64, k as f64])
    })?;
    series.append(ctx, Frame::new(2, 2.0).field("cube", &cube))
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[bytemuck(crate = "dash::bytemuck")]
#[repr(C)]
struct Star {
    mass: f32,
    _padding: u32,
    position: [f64; 3],
    vector: [u32; 3],
    /// No viewer shows five components.
    spectrum: [f32; 5],
}
dash::record!(Star {
    mass,
    _padding,
    position,
    vector,
    spectrum
});

#[derive(Clone, Copy, Pod, Zeroable)]
#[bytemuck(crate = "dash::bytemuck")]
#[repr(C)]
struct Marker {
    x: i32,
    y: f32,
    mass: u64,
}
dash::record!(Marker { x, y, mass });

fn numbers_keep_their_values(ctx: &Context) -> Result<()> {
    fn pair<T: Element>(ctx: &Context, id: &str, values: [T; 2]) -> Result<NArray<T, 1>> {
        made(ctx, id, [2], move |[i]| values[i])
    }
    in_scratch(ctx, |dir| {
        Series::new(dir.join("empty.h5")).claim(ctx)?;
        let series = Series::new(dir.join("numbers.h5"));
        let records = pair(ctx, "records", [Marker::zeroed(); 2])?;
        series.append(ctx, Frame::new(0, 0.0).field("records", &records))?;

        let i1 = pair(ctx, "i1", [i8::MIN, i8::MAX])?;
        let i2 = pair(ctx, "i2", [i16::MIN, i16::MAX])?;
        let i4 = pair(ctx, "i4", [i32::MIN, i32::MAX])?;
        let i8 = pair(ctx, "i8", [i64::MIN, i64::MAX])?;
        let u1 = pair(ctx, "u1", [0, u8::MAX])?;
        let u2 = pair(ctx, "u2", [0, u16::MAX])?;
        let u4 = pair(ctx, "u4", [0, u32::MAX])?;
        let u8 = pair(ctx, "u8", [5_000_000_000, u64::MAX / 2])?;
        let huge = pair(ctx, "huge", [5_000_000_000, u64::MAX])?;
        let half = pair(ctx, "half", [-1.5, 0.25].map(f16::from_f32))?;
        let flags = pair(ctx, "bool", [false, true].map(Bool::from))?;
        let tensor = made(ctx, "tensor", [2], |[i]| {
            [0, 3, 6].map(|row| [0, 1, 2].map(|column| 9 * i + row + column))
        })?;
        let frame = Frame::new(1, 1.0)
            .field("i1", &i1)
            .field("i2", &i2)
            .field("i4", &i4)
            .field("i8", &i8);
        let frame = frame
            .field("u1", &u1)
            .field("u2", &u2)
            .field("u4", &u4)
            .field("u8", &u8)
            .field("huge", &huge);
        let frame = frame
            .field("half", &half)
            .field("bool", &flags)
            .field("tensor", &tensor);

        let complex = pair(ctx, "complex", [Complex::new(1.0, 2.0); 2])?;
        let five = pair(ctx, "five", [[0.0; 5]; 2])?;
        let four_axes = made(ctx, "four axes", [2, 2, 2, 4], |_| 0.0)?;
        let nothing = made(ctx, "nothing", [0], |_| 0.0)?;
        let frame = frame
            .field("complex", &complex)
            .field("five", &five)
            .field("four axes", &four_axes);
        series.append(ctx, frame.field("nothing", &nothing))?;

        series.append(ctx, Frame::new(2, 2.0).field("first", &i1))?;
        series.append(ctx, Frame::new(3, 2.0).field("last", &i1))?;
        once(ctx, || in_vtk(dir, &["numbers"]))?;

        // The same again from what the file says.
        drop(series);
        once(ctx, || {
            assert!(!Series::repair(dir.join("numbers.h5")).unwrap());
            in_vtk(dir, &["numbers"])
        })
    })
}

/// Appends the frames that `points_and_meshes` in the script expects, in the background.
fn append_scenes(ctx: &Context, series: &Series, steps: std::ops::Range<usize>) -> Result<()> {
    let u = made(ctx, "u", [2, 3], |[j, i]| {
        height([i as f64 - 0.5, j as f64, 0.0])
    })?;
    let cells = made(ctx, "cells", [3], |[i]| {
        [2 * i, 2 * i + 2, 2 * i + 3, 2 * i + 1]
    })?;
    in_background(ctx, |background| {
        for step in steps {
            let count = [5, 0, 9, 1][step % 4];
            let place = |i: usize| [i + step, 2 * i, 3 * i].map(|number| number as f64);
            let dust = made(ctx, "dust", [count], |[i]| place(i))?;
            let mass = made(ctx, "mass", [count], |[i]| height(place(i)))?;
            let markers = made(ctx, "markers", [count], |[i]| {
                let [x, y, _] = place(i);
                Marker {
                    x: x as i32,
                    y: y as f32,
                    mass: height([x, y, 0.0]) as u64,
                }
            })?;
            // The last unit has them all.
            let mut stars = List::new(ctx.team(), "stars")?;
            if ctx.team().unit() == ctx.team().size() - 1 {
                for position in (0..count).map(place) {
                    let vector = position.map(|number| number as u32);
                    stars.local_mut().push(Star {
                        mass: height(position) as f32,
                        position,
                        vector,
                        ..Star::zeroed()
                    });
                }
            }
            stars.commit(ctx)?;

            let node = |i: usize| [(i / 2 + usize::from(step >= 2)) as f64, (i % 2) as f64, 0.0];
            let nodes = made(ctx, "nodes", [8, 2], |[i, axis]| node(i)[axis])?;
            let heights = made(ctx, "heights", [8], |[i]| height(node(i)))?;
            let load = made(ctx, "load", [3], |[i]| (10 * step + i) as i16)?;

            let frame = Frame::new(step as u64, step as f64)
                .field("u", &u)
                .field_geometry("u", [0.0, -0.5], [1.0; 2]);
            let frame = frame
                .particles("dust", &dust)
                .field_as::<f32>("dust/mass", &mass);
            let frame = frame
                .particles("markers", &markers)
                .particles("stars", &stars);
            let frame = frame.mesh("the <plate>", &nodes, CellShape::Quadrilateral, &cells);
            let frame = frame.field("the <plate>/cells/load", &load);
            // A viewer must not go on showing the first frame's field.
            let frame = match step {
                0 => frame.field("the <plate>/nodes/height", &heights),
                _ => frame.field("the <plate>/nodes/vector", &nodes),
            };
            background.append(series, frame)?;
        }
        Ok(())
    })
}

fn particles_and_meshes_are_shown(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        append_scenes(ctx, &Series::new(dir.join("run.h5")), 0..3)?;
        append_scenes(ctx, &Series::new(dir.join("run.h5")).compressed(1), 2..5)?;
        once(ctx, || in_vtk(dir, &["points_and_meshes", "run.xdmf", "5"]))?;

        // Outside the background the fields of records are taken from where they lie.
        let series = Series::new(dir.join("direct.h5"));
        let mut stars = zeroed::<Star, 1>(ctx, "stars", [5000], Distribution::Cyclic)?;
        number(&mut stars, |i| Star {
            position: [i as f64, 1.0, 2.0],
            vector: [3, 4, i as u32],
            ..Star::zeroed()
        });
        let all_but_one = 0..4999;
        series.append(
            ctx,
            Frame::new(0, 0.0).particles("stars", &stars.slice([all_but_one])),
        )?;
        let positions: Array<[f64; 3]> =
            series.field(0, "stars/position").read(ctx, "positions")?;
        let vectors: Array<[u32; 3]> = series.field(0, "stars/vector").read(ctx, "vectors")?;
        assert_eq!((positions.len(), vectors.len()), (4999, 4999));
        assert_numbered(&positions, |i| [i as f64, 1.0, 2.0]);
        assert_numbered(&vectors, |i| [3, 4, i as u32]);
        Ok(())
    })
}

fn every_cell_shape_is_shown(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let series = Series::new(dir.join("cells.h5")).durable(false);
        let nodes = made(ctx, "nodes", [28], |[i]| {
            [1, 2, 3].map(|factor| (factor * i) as f32)
        })?;
        let mut step = 0;
        for (shape, counts) in [
            (CellShape::Line, &[2, 3][..]),
            (CellShape::Triangle, &[3, 6]),
            (CellShape::Quadrilateral, &[4, 8, 9]),
            (CellShape::Tetrahedron, &[4, 10]),
            (CellShape::Pyramid, &[5, 13]),
            (CellShape::Wedge, &[6, 15, 18]),
            (CellShape::Hexahedron, &[8, 20, 27]),
        ] {
            for &count in counts {
                let cells = made(ctx, "cells", [2, count], |[cell, corner]| {
                    (cell + corner) as u8
                })?;
                series.append(
                    ctx,
                    Frame::new(step, step as f64).mesh("mesh", &nodes, shape, &cells),
                )?;
                step += 1;
            }
        }
        once(ctx, || in_vtk(dir, &["cell_shapes"]))
    })
}

fn a_mesh_is_stored_once(ctx: &Context) -> Result<()> {
    const NODES: usize = 10_000;
    /// The size of the nodes, and that of the cells.
    const BYTES: u64 = 16 * NODES as u64;
    in_scratch(ctx, |dir| {
        let path = dir.join("run.h5");
        // Each call is a restart. It returns how many arrays the file has grown by.
        let append = |step: u64, distribution, node: fn(usize) -> [f64; 2]| {
            let mut nodes = zeroed(ctx, "nodes", [NODES], distribution)?;
            let mut cells = zeroed(ctx, "cells", [NODES], distribution)?;
            number(&mut nodes, node);
            number(&mut cells, |i| [i, (i + 1) % NODES]);
            let series = Series::new(&path);
            series.claim(ctx)?;
            let before = fs::metadata(&path)?.len();
            series.append(
                ctx,
                Frame::new(step, step as f64).mesh("ring", &nodes, CellShape::Line, &cells),
            )?;
            let growth = fs::metadata(&path)?.len() - before;

            assert_numbered(
                &series
                    .field(step, "ring/nodes/position")
                    .read::<_, 1, usize>(ctx, "again")?,
                node,
            );
            let again: Array<[usize; 2]> =
                series.field(step, "ring/connectivity").read(ctx, "again")?;
            assert_numbered(&again, |i| [i, (i + 1) % NODES]);
            Result::Ok(growth / BYTES)
        };
        let straight = |i| [i as f64, 0.0];
        assert_eq!(append(0, Distribution::Blocked, straight)?, 2);
        assert_eq!(append(1, Distribution::Cyclic, straight)?, 0);
        assert_eq!(append(0, Distribution::BlockCyclic(7), straight)?, 0);
        // The same positions, but two nodes have swapped them.
        assert_eq!(
            append(1, Distribution::Blocked, |i| [
                if i < 2 { 1 - i } else { i } as f64,
                0.0
            ])?,
            1
        );
        assert_eq!(append(2, Distribution::Blocked, straight)?, 0);
        Ok(())
    })
}

fn what_cannot_be_shown_is_refused(ctx: &Context) -> Result<()> {
    #[derive(Clone, Copy, Pod, Zeroable)]
    #[bytemuck(crate = "dash::bytemuck")]
    #[repr(C)]
    struct Nowhere {
        mass: f64,
    }
    dash::record!(Nowhere { mass });

    in_scratch(ctx, |dir| {
        let series = Series::new(dir.join("run.h5"));
        let four = made(ctx, "four", [4], |_| 0.0)?;
        let five = made(ctx, "five", [5], |_| 0.0)?;
        let nodes = made(ctx, "nodes", [4], |_| [0.0; 3])?;
        let nowhere = made(ctx, "nowhere", [4], |_| Nowhere::zeroed())?;
        let good = made(ctx, "good", [5], |_| [0, 1, 3])?;
        let beyond = made(ctx, "beyond", [5], |[i]| [0, 1, i])?;
        let negative = made(ctx, "negative", [5], |[i]| [0, 1, 3 - i as i32])?;
        let frame = || Frame::new(0, 0.0);
        let mesh = || frame().mesh("m", &nodes, CellShape::Triangle, &good);
        for (frame, words) in [
            (frame().particles("p", &four), "two or three real numbers"),
            (frame().particles("p", &nowhere), "no positions"),
            (frame().particles("p/q", &nodes), "\"p/q/position\""),
            (
                frame().particles("p", &nodes).field("p/mass", &five),
                "for 4 points",
            ),
            (
                frame().particles("p", &nodes).field("p", &four),
                "both a field and",
            ),
            (frame().field("m/nodes/u", &four), "beside `mesh("),
            (mesh().field("m/u", &four), "\"m/nodes/NAME\""),
            (mesh().field("m/nodes/u", &five), "for 4 points"),
            (mesh().field("m/cells/u", &four), "for 5 cells"),
            (
                frame().mesh("m", &nodes, CellShape::Tetrahedron, &good),
                "4 or 10 numbers",
            ),
            (
                frame().mesh("m", &nodes, CellShape::Triangle, &nodes),
                "as integers",
            ),
            (
                frame().mesh("m", &nodes, CellShape::Triangle, &beyond),
                "the node 4, but there are 4",
            ),
            (
                frame().mesh("m", &nodes, CellShape::Triangle, &negative),
                "a negative node",
            ),
            (
                frame().field("u", &four).field_geometry("v", [0.0], [1.0]),
                "none of its fields",
            ),
            (
                frame().field("u", &four).field_geometry("u", [0.0], [0.0]),
                "spacings above 0",
            ),
            (
                frame()
                    .field("u", &four)
                    .field_geometry("u", [0.0; 2], [1.0; 2]),
                "1 to 1 axes",
            ),
            (
                frame()
                    .field("u", &four)
                    .field_attribute("u", "dash_origin", 1),
                "\"dash_origin\"",
            ),
        ] {
            assert_fails(ctx, series.append(ctx, frame), InvalidArgument, &[words])?;
        }
        assert!(names_in(dir).is_empty());
        ctx.barrier()?;
        series.append(
            ctx,
            mesh().field("m/nodes/u", &four).field("m/cells/u", &five),
        )
    })
}

/// The fixture holds the scenes of the steps 0 to 3. A restart, with compression, has superseded a
/// first step 2.
fn format_2_reads_and_goes_on(ctx: &Context) -> Result<()> {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/series-format-2");
    let stored = Series::new(fixtures.join("run.h5"));
    assert_eq!(
        stored.frames(ctx)?,
        [(0, 0.0), (1, 1.0), (2, 2.0), (3, 3.0)]
    );
    let positions: Array<[f64; 3]> = stored.field(2, "stars/position").read(ctx, "positions")?;
    assert_eq!(positions.len(), 9);
    assert_numbered(&positions, |i| {
        [i + 2, 2 * i, 3 * i].map(|number| number as f64)
    });
    let superseded = dash::io::Hdf5::new(fixtures.join("run.h5"), "dash_superseded/0001");
    assert_eq!(superseded.attributes(ctx)?.text("title")?, "first");
    assert!(
        superseded
            .list(ctx)?
            .contains_key("0000000002/stars/position")
    );

    in_scratch(ctx, |dir| {
        once(ctx, || {
            for name in ["run.h5", "run.xdmf"] {
                fs::write(dir.join(name), fs::read(fixtures.join(name))?)?;
            }
            in_vtk(dir, &["points_and_meshes", "run.xdmf", "4"])
        })?;
        append_scenes(ctx, &Series::new(dir.join("run.h5")), 4..5)?;
        once(ctx, || in_vtk(dir, &["points_and_meshes", "run.xdmf", "5"]))
    })
}
