"""What VTK's reader makes of a series. Most fields hold a function of where they are meant to be."""
import sys

import numpy as np
from vtkmodules import vtkCommonDataModel as model
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkOutputWindow, vtkStringOutputWindow
from vtkmodules.vtkCommonExecutionModel import vtkStreamingDemandDrivenPipeline as Pipeline
from vtkmodules.vtkIOXdmf2 import vtkXdmfReader

complaints = vtkStringOutputWindow()
vtkOutputWindow.SetInstance(complaints)


def frames_of(path):
    """For each time, the blocks that the reader gives."""
    reader = vtkXdmfReader()
    reader.SetFileName(path)
    reader.UpdateInformation()
    frames = {}
    for time in reader.GetOutputInformation(0).Get(Pipeline.TIME_STEPS()) or [None]:
        reader.UpdateTimeStep(time or 0)
        data = model.vtkMultiBlockDataSet()
        data.DeepCopy(reader.GetOutputDataObject(0))
        frames[time] = [data.GetBlock(n) for n in range(data.GetNumberOfBlocks())]
    assert not complaints.GetOutput(), complaints.GetOutput()
    return frames


def points_of(block):
    return np.array([block.GetPoint(n) for n in range(block.GetNumberOfPoints())])


def cells_of(block):
    ids = lambda cell: [cell.GetPointId(n) for n in range(cell.GetNumberOfPoints())]
    return [ids(block.GetCell(n)) for n in range(block.GetNumberOfCells())]


def arrays_of(data):
    return {data.GetArrayName(n): vtk_to_numpy(data.GetArray(n)) for n in range(data.GetNumberOfArrays())}


def height(points):
    return points @ [1, 100, 10000]


def check_points(blocks, counts):
    """`counts` has each field's number of points. A scalar is the height of its point, and a vector is the point."""
    found = {}
    for block in blocks:
        points = points_of(block)
        for name, values in arrays_of(block.GetPointData()).items():
            expected = height(points) if values.ndim == 1 else points
            assert np.array_equal(values, expected), (name, values, expected)
            assert (values.ndim == 2) == name.startswith("vector"), name
            found[name] = len(points)
    assert found == counts, found


def grids():
    frames = frames_of("solid.xdmf")
    assert list(frames) == [0, 1, 2]
    check_points(frames[0], {"cube": 24})
    check_points(frames[1], {"cube": 120, "plane": 30, "wall": 20, "slab": 40, "strided": 8, "vector": 120})
    check_points(frames[2], {"cube": 24, "fine": 24, "vector of four axes": 24})
    # VisIt would read an origin and spacings in the opposite order. It has no such choice with a list for each axis.
    assert all(block.IsA("vtkRectilinearGrid") for blocks in frames.values() for block in blocks)

    frames = frames_of("flat.xdmf")
    check_points(frames[0], {"p": 20, "u": 24, "vector": 20, "vector of three axes": 20, "row": 5})
    assert len(frames[0]) == 3

    frames = frames_of("bare.xdmf")
    check_points(frames[0], {"vector": 20})
    check_points(frames[1], {"p": 20, "vector": 20})
    check_points(frames[2], {"cube": 60})
    assert all(block.IsA("vtkImageData") for blocks in frames.values() for block in blocks)


def numbers():
    assert frames_of("empty.xdmf") == {None: []}
    frames = frames_of("numbers.xdmf")
    assert list(frames) == [0, 1, 2] and frames[0] == []
    (block,) = frames[1]
    found = {name: values.tolist() for name, values in arrays_of(block.GetPointData()).items()}
    expected = {kind: [np.iinfo(kind).min, np.iinfo(kind).max] for kind in ["i1", "i2", "i4", "i8", "u1", "u2", "u4"]}
    expected |= {"u8": [5_000_000_000, 2**63 - 1], "huge": [5_000_000_000, 2.0**64], "half": [-1.5, 0.25], "bool": [0, 1]}
    expected |= {"tensor": np.arange(18).reshape(2, 9).tolist()}
    assert found == expected, found
    (block,) = frames[2]
    assert list(arrays_of(block.GetPointData())) == ["last"]


def points_and_meshes(path, steps):
    frames = frames_of(path)
    assert list(frames) == list(range(int(steps)))
    for step, blocks in frames.items():
        step = int(step)
        grid, *swarms, plate = blocks
        check_points([grid], {"u": 6})

        count = [5, 0, 9, 1][step % 4]
        assert len(swarms) == (3 if count else 0)
        positions = np.array([[i + step, 2 * i, 3 * i] for i in range(count)])
        for swarm, dimensions, names in zip(swarms, [3, 2, 3], [["mass"], ["mass"], ["mass", "vector"]]):
            assert np.array_equal(points_of(swarm), positions * [1, 1, dimensions == 3])
            assert cells_of(swarm) == [[i] for i in range(count)]
            check_points([swarm], dict.fromkeys(names, count))

        nodes = [[i // 2 + (step >= 2), i % 2, 0] for i in range(8)]
        assert points_of(plate).tolist() == nodes
        assert cells_of(plate) == [[2 * i, 2 * i + 2, 2 * i + 3, 2 * i + 1] for i in range(3)]
        assert plate.GetCellType(0) == model.VTK_QUAD
        check_points([plate], {"height": 8} if step == 0 else {"vector": 8})
        assert arrays_of(plate.GetCellData())["load"].tolist() == [10 * step + i for i in range(3)]


def cell_shapes():
    names = """POLY_LINE QUADRATIC_EDGE TRIANGLE QUADRATIC_TRIANGLE QUAD QUADRATIC_QUAD BIQUADRATIC_QUAD TETRA
        QUADRATIC_TETRA PYRAMID QUADRATIC_PYRAMID WEDGE QUADRATIC_WEDGE BIQUADRATIC_QUADRATIC_WEDGE HEXAHEDRON
        QUADRATIC_HEXAHEDRON TRIQUADRATIC_HEXAHEDRON"""
    counts = [2, 3, 3, 6, 4, 8, 9, 4, 10, 5, 13, 6, 15, 18, 8, 20, 27]
    for (mesh,), name, count in zip(frames_of("cells.xdmf").values(), names.split(), counts, strict=True):
        assert mesh.GetCellType(1) == getattr(model, "VTK_" + name), name
        assert cells_of(mesh) == [list(range(count)), list(range(1, count + 1))], name
        assert points_of(mesh).tolist() == [[i, 2 * i, 3 * i] for i in range(28)]


def counting(path):
    """Fields with two axes and the series' geometry, as h5py reads them."""
    import h5py

    with h5py.File(path) as file:
        geometry = file["frames"].attrs
        frames = {frame.attrs["time"]: frame for frame in file["frames"].values()}
        shown = frames_of(path[:-2] + "xdmf")
        assert list(shown) == list(frames)
        for time, (block,) in shown.items():
            arrays = arrays_of(block.GetPointData())
            assert set(arrays) == set(frames[time])
            for name, field in frames[time].items():
                assert np.array_equal(arrays[name].reshape(field.shape), field), name
                places = geometry["origin"] + np.indices(field.shape).reshape(2, -1).T * geometry["spacing"]
                assert np.allclose(points_of(block)[:, [1, 0]], places, rtol=1e-14, atol=0), name


globals()[sys.argv[1]](*sys.argv[2:])
