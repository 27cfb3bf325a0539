"""What VTK's reader makes of the series that the simulation examples write."""
import numpy as np
from vtkmodules import vtkCommonDataModel as model
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonExecutionModel import vtkStreamingDemandDrivenPipeline as Pipeline
from vtkmodules.vtkFiltersVerdict import vtkCellSizeFilter
from vtkmodules.vtkIOXdmf2 import vtkXdmfReader


def last_frame(path):
    """The number of frames, and for each field of the last its block, points and values."""
    reader = vtkXdmfReader()
    reader.SetFileName(path)
    reader.UpdateInformation()
    times = reader.GetOutputInformation(0).Get(Pipeline.TIME_STEPS()) or [0]
    reader.UpdateTimeStep(times[-1])
    data = model.vtkMultiBlockDataSet()
    data.DeepCopy(reader.GetOutputDataObject(0))
    fields = {}
    for block in map(data.GetBlock, range(data.GetNumberOfBlocks())):
        points = np.array([block.GetPoint(n) for n in range(block.GetNumberOfPoints())])
        arrays = block.GetPointData()
        for n in range(arrays.GetNumberOfArrays()):
            fields[arrays.GetArrayName(n).split("/")[-1]] = block, points, vtk_to_numpy(arrays.GetArray(n))
    return len(times), fields


frames, fields = last_frame("molecules.xdmf")
_, points, velocities = fields["velocity"]
assert frames == 2 and points.shape == velocities.shape == (108, 3), (frames, points.shape)
assert points.min() >= 0 and points.max() < 3 * (4 / 0.8442) ** (1 / 3)
assert abs(velocities.sum(axis=0)).max() < 1e-10 < abs(velocities).min()

cube, points, u = last_frame("finite_elements.xdmf")[1]["u"]
sizes = vtkCellSizeFilter()
sizes.SetInputData(cube)
sizes.Update()
volumes = vtk_to_numpy(sizes.GetOutput().GetCellData().GetArray("Volume"))
assert len(volumes) == 64 and np.allclose(volumes, 1 / 64), volumes
assert np.allclose(u[(points == 0.5).all(axis=1)], [1 / 6]) and np.allclose(u[points[:, 0] == 0], 0)

fields = last_frame("channel.xdmf")[1]
_, points, u = fields["u"]
# A plane lies along the last two of VTK's axes or the first two, with x along the channel.
along, across = (points[:, axis] for axis in np.argsort(-np.ptp(points, axis=0))[:2])
y = across[along == 15] / 4
assert np.allclose(u[along == 15], (y * (1 - y) + 1 / 64) * 16 / 3, atol=1e-4) and len(y) == 4, (y, u)
assert len(fields["v"][2]) == 5 * 16 and len(fields["p"][2]) == 4 * 16
