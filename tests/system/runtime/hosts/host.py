"""A Python program on four ranks that calls guest.rs, whose path is its argument."""

import ctypes
import sys

guest = ctypes.CDLL(sys.argv[1])
assert guest.join_digits(0, 1) == -1

from mpi4py import MPI

world = MPI.COMM_WORLD
rank = world.rank
assert guest.join_digits(world.py2f(), rank + 1) == 1234
half = world.Split(rank % 2, -rank)
assert guest.join_digits(half.py2f(), rank + 1) == [31, 42][rank % 2]
assert guest.join_digits(MPI.COMM_NULL.py2f(), 1) == -1


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)
def gather_digits(handle):
    return int("".join(MPI.Comm.f2py(handle).allgather(str(rank + 1))))


assert guest.lend_reversed(world.py2f(), gather_digits) == 4321
assert world.allreduce(rank) == 6
sys.stdout.write("the host is done\n")
