"""`write` makes a labelled file with h5py; `check` has h5py read what DASH added to it."""
import sys

import h5py
import numpy as np

if sys.argv[1] == "write":
    h5py.File("other.h5", "w").close()
    with h5py.File("a.h5", "w") as file:
        file.attrs.update(title="Größe", count=np.int16(-3), ratio=np.array(0.5, ">f4"), on=True, wave=1 + 2j,
                          box=[[1.0, 2.5], [3, 4]], names=["u", "v"], fixed=np.array([b"ab ", b"c"]), ascii=b"plain",
                          nothing=h5py.Empty("f8"), none=np.zeros(0))
        file["run/u"] = np.zeros((2, 3), "f4")
        file["run/u"].attrs.update(units="K", kept=1, mesh=file["run"].ref)
        file["run/words"] = ["a", "bc"]
        file["run/loop"], file["soft"], file["type"] = file["run"], h5py.SoftLink("/nowhere"), np.dtype("i4")
        file["outside"] = h5py.ExternalLink("other.h5", "/")
else:
    with h5py.File("a.h5") as file:
        found = file["new/group"].attrs
        assert found["<naïve> & \"odd\""] == "a\nb" and list(found["names"]) == ["x", ""]
        for name, value in dict(small=np.uint8(7), ratio=np.float32(0.1), on=np.True_, wave=np.complex128(1 - 1j),
                                box=np.array([[1, 2], [3, 4]], "i4"), none=np.zeros(0), long=np.ones(7500)).items():
            assert found[name].dtype == value.dtype and np.array_equal(found[name], value), name
        assert dict(file["run/u"].attrs, mesh=0) == dict(units="mK", kept=1, scale=2.0, mesh=0)
        assert file["run/u"].shape == (5,) and file.attrs["title"] == "new" and file.attrs["count"] == -3
        for name in "title", "count", "ratio", "on", "wave", "box", "names":
            assert name == "title" or np.array_equal(file["copy"].attrs[name], file.attrs[name]), name
    with h5py.File("other.h5") as file:
        assert not file.attrs and not file.keys()
