"""Compares the spectra that DASH has saved with NumPy's."""

import glob

import numpy as np

names = glob.glob("*-input.npy")
assert len(names) == 8
for name in names:
    given, ours = np.load(name), np.load(name.replace("input", "spectrum"))[..., None].view(np.complex128)[..., 0]
    theirs = np.fft.rfftn(given) if given.dtype == np.float64 else np.fft.fftn(given[..., None].view(np.complex128)[..., 0])
    assert ours.shape == theirs.shape and np.abs(ours - theirs).max() < 1e-12 * np.abs(theirs).max(), name
