"""Draws channel.png and molecules.png from channel.h5 and molecules.h5, in the working directory.

docs/examples.md has the commands that write those files. This needs h5py and matplotlib.
"""

import h5py
import matplotlib.pyplot as plt
import numpy as np
from PIL import Image


def save(figure, name):
    """Saves with a small palette, which keeps the file short."""
    figure.savefig(name, dpi=90)
    Image.open(name).convert("RGB").quantize(128).save(name, optimize=True)


def draw_channel():
    u = h5py.File("channel.h5")["frames/0000000000/u"][...]
    rows, columns = u.shape
    figure, axes = plt.subplots(figsize=(7, 2), layout="constrained")
    image = axes.imshow(u, origin="lower", extent=(0.5, columns + 0.5, 0, rows))
    axes.set(xlabel="cells from the inlet", ylabel="cells across")
    figure.colorbar(image, label="u / inflow", shrink=0.8)
    save(figure, "channel.png")


def draw_molecules():
    frames = list(h5py.File("molecules.h5")["frames"].values())
    figure, panels = plt.subplots(1, 2, figsize=(7, 3.2), layout="constrained", sharex=True, sharey=True)
    for axes, frame in zip(panels, [frames[0], frames[-1]]):
        position = frame["atoms/position"][...]
        speed = np.linalg.norm(frame["atoms/velocity"], axis=1)
        order = position[:, 2].argsort()
        dots = axes.scatter(*position[order, :2].T, c=speed[order], s=9, vmin=0, vmax=3)
        axes.set(title=f"step {frame.attrs['step']}", aspect="equal")
    figure.colorbar(dots, ax=panels, label="speed", extend="max")
    save(figure, "molecules.png")


draw_channel()
draw_molecules()
