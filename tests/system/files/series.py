"""Reads series as users do. In a frame, element i of a field is i plus the frame's attribute `base`."""
import glob
import sys

import h5py
import numpy as np


def check_fields(frame):
    for name, field in frame.items():
        assert np.array_equal(field, np.arange(field.size).reshape(field.shape) + frame.attrs["base"]), field.name


def with_h5py(path):
    with h5py.File(path) as file:
        assert file.attrs["title"] == "a <run> & more" and file["frames"].attrs["dash_series_format"] == 1
        frames = list(file["frames"].values())
        assert [(it.attrs["step"], it.attrs["time"], it.attrs["base"]) for it in frames] == [(5, 0.5, 3), (10, 1, 0), (20, 2.5, 4)]
        for frame in frames:
            check_fields(frame)
            assert frame["u"].attrs["units"] == "K" and frame["u"].dtype == "f8" and frame['<"ρ" & v>'].dtype == "f4"
        assert (frames[0]["u"].compression, frames[0]["u"].shuffle, frames[1]["u"].chunks) == ("gzip", True, None)


def after_kills():
    """Each copy is named after the last step that its job had announced."""
    for path in glob.glob("killed-*.h5"):
        with h5py.File(path) as file:
            steps = [frame.attrs["step"] for frame in file["frames"].values()]
            assert steps == list(range(len(steps))) and steps[-1] >= int(path.split("-")[2][:-3]), path
            for frame in list(file["frames"].values())[-12:]:
                assert list(frame) == ["u", "v"]
                check_fields(frame)


def grids_in_vtk(path):
    """For each time, the grids that VTK's reader gives."""
    from vtkmodules.vtkCommonExecutionModel import vtkStreamingDemandDrivenPipeline as Pipeline
    from vtkmodules.vtkIOXdmf2 import vtkXdmfReader

    reader = vtkXdmfReader()
    reader.SetFileName(path)
    reader.UpdateInformation()
    for time in reader.GetOutputInformation(0).Get(Pipeline.TIME_STEPS()):
        reader.UpdateTimeStep(time)
        data = reader.GetOutputDataObject(0)
        yield time, [data.GetBlock(n) for n in range(data.GetNumberOfBlocks())] if data.IsA("vtkMultiBlockDataSet") else [data]


def with_vtk(path):
    from vtkmodules.util.numpy_support import vtk_to_numpy

    with h5py.File(path) as file:
        frames, geometry = list(file["frames"].values()), file["frames"].attrs
        for frame, (time, grids) in zip(frames, grids_in_vtk(path[:-2] + "xdmf"), strict=True):
            assert time == frame.attrs["time"]
            found = {it.GetPointData().GetArrayName(n): it for it in grids for n in range(it.GetPointData().GetNumberOfArrays())}
            assert set(found) == set(frame) - {"complex"}, list(found)
            for name, grid in found.items():
                field, values = frame[name], vtk_to_numpy(grid.GetPointData().GetArray(name))
                axes = field.shape[:3]
                assert grid.GetDimensions() == (*axes[::-1], 1, 1)[:3], name
                assert np.array_equal(values.reshape(field.shape), field), name
                if len(geometry.get("origin", [])) == len(axes):
                    assert grid.GetOrigin()[:len(axes)] == tuple(geometry["origin"][::-1])
                    assert grid.GetSpacing()[:len(axes)] == tuple(geometry["spacing"][::-1])


globals()[sys.argv[1]](*sys.argv[2:])
