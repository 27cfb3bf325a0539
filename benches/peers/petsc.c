/* PETSc's sparse products and assembly, on the 27-point matrix of src/rows/sparse.rs, for two ranks. */
#include <petscmat.h>

#include "peer.h"

static int side;
static Mat matrix;
static Vec x, y;

static void barrier(void) { MPI_Barrier(MPI_COMM_WORLD); }

static double slowest(double seconds) {
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return seconds;
}

static int lower(int i) { return i > 0 ? i - 1 : 0; }
static int upper(int i) { return i + 1 < side ? i + 1 : i; }

/* Returns the number of entries. */
static int entries_of(int row, PetscInt *columns, double *values) {
    int i = row / side / side, j = row / side % side, k = row % side, count = 0;
    for (int a = lower(i); a <= upper(i); a++)
        for (int b = lower(j); b <= upper(j); b++)
            for (int c = lower(k); c <= upper(k); c++) {
                columns[count] = (a * side + b) * side + c;
                values[count] = columns[count] == row ? 26 : -1;
                count++;
            }
    return count;
}

/* With exact preallocation, and a whole row at a time. */
static void assemble(void) {
    int len = side * side * side / 2, first = rank * len;
    PetscInt *own = malloc(len * sizeof *own), *foreign = malloc(len * sizeof *foreign), columns[27];
    double values[27];
    for (int row = first; row < first + len; row++) {
        int i = row / side / side, j = row / side % side, k = row % side;
        int in_plane = (upper(j) - lower(j) + 1) * (upper(k) - lower(k) + 1);
        foreign[row - first] = i == side / 2 - 1 + rank ? in_plane : 0;
        own[row - first] = (upper(i) - lower(i) + 1) * in_plane - foreign[row - first];
    }
    CHECK(!MatCreateAIJ(PETSC_COMM_WORLD, len, len, 2 * len, 2 * len, 0, own, 0, foreign, &matrix));
    CHECK(!MatSetOption(matrix, MAT_NO_OFF_PROC_ENTRIES, PETSC_TRUE));
    for (PetscInt row = first; row < first + len; row++)
        CHECK(!MatSetValues(matrix, 1, &row, entries_of(row, columns, values), columns, values, ADD_VALUES));
    CHECK(!MatAssemblyBegin(matrix, MAT_FINAL_ASSEMBLY) && !MatAssemblyEnd(matrix, MAT_FINAL_ASSEMBLY));
    free(own);
    free(foreign);
}

static void multiply(long count) {
    for (long i = 0; i < count; i++) CHECK(!MatMult(matrix, x, y));
}

/* Up to the first product, as DASH prepares its products only then. */
static void assemble_anew(long count) {
    for (long i = 0; i < count; i++) {
        CHECK(!MatDestroy(&matrix));
        assemble();
        multiply(1);
    }
}

int main(int argc, char **argv) {
    CHECK(argc == 3 && !PetscInitializeNoArguments());
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    side = strcmp(argv[1], "spmv_small") == 0 ? 16 : 100;
    assemble();
    CHECK(!MatCreateVecs(matrix, &x, &y) && !VecSet(x, 1));

    serve(argv, "spmv_small", multiply);
    serve(argv, "spmv", multiply);
    serve(argv, "assembly", assemble_anew);

    double total, along_axis = 3 * side - 2;
    CHECK(!VecSum(y, &total) && total == 27.0 * side * side * side - along_axis * along_axis * along_axis);
    return PetscFinalize();
}
