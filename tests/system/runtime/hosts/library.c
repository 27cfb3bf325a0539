/* Treats a communicator as PETSc does: it works on a duplicate of its own. */
#include "handles.h"

void gather_numbers(int handle, int mine, int *all) {
    MPI_Comm own;
    MPI_Comm_dup(MPI_Comm_f2c(handle), &own);
    MPI_Allgather(&mine, 1, MPI_INT, all, 1, MPI_INT, own);
    MPI_Comm_free(&own);
}
