"""The solver of heat.c, with mpi4py and NumPy.

mpiexec -n 4 python heat.py
"""

import numpy as np
from mpi4py import MPI

SIDE = 48
TOLERANCE = 1e-4


def main() -> None:
    world = MPI.COMM_WORLD
    rank, ranks = world.rank, world.size
    if ranks > SIDE:
        raise SystemExit("there are more ranks than rows")
    above = rank - 1 if rank > 0 else MPI.PROC_NULL
    below = rank + 1 if rank + 1 < ranks else MPI.PROC_NULL
    first = SIDE * rank // ranks
    rows = SIDE * (rank + 1) // ranks - first
    now = np.zeros((rows + 2, SIDE + 2))
    if rank == 0:
        now[0] = 1

    steps, change = 0, np.ones(1)
    while change[0] > TOLERANCE:
        receives = [world.Irecv(now[0], above), world.Irecv(now[-1], below)]
        MPI.Request.Waitall([*receives, world.Isend(now[1], above), world.Isend(now[-2], below)])
        after = ((now[:-2, 1:-1] + now[2:, 1:-1]) + (now[1:-1, :-2] + now[1:-1, 2:])) / 4
        change[0] = (after - now[1:-1, 1:-1]).max()
        world.Allreduce(MPI.IN_PLACE, change, MPI.MAX)
        now[1:-1, 1:-1] = after
        steps += 1

    middle = SIDE // 2 - first
    if 1 <= middle <= rows:
        print(f"after {steps} steps the middle is at {now[middle, SIDE // 2]:.12f}")


if __name__ == "__main__":
    main()
