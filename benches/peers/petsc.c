/* PETSc's sparse products and assembly, on the matrices of src/rows/sparse.rs and refill.rs, for two ranks. */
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

static double *element_values;

/* Each rank brings half of the elements of a cube, with 64 values for each. */
static void plan_refill(void) {
    int cells = side - 1, each = cells * cells * cells / 2, len = side * side * side;
    PetscInt *rows = malloc(64L * each * sizeof *rows), *columns = malloc(64L * each * sizeof *columns);
    element_values = malloc(64L * each * sizeof *element_values);
    for (long n = 0; n < 64L * each; n++) {
        int element = rank * each + n / 64, a = n / 8 % 8, b = n % 8;
        int first = (element / cells / cells * side + element / cells % cells) * side + element % cells;
        rows[n] = first + (a / 4 * side + a / 2 % 2) * side + a % 2;
        columns[n] = first + (b / 4 * side + b / 2 % 2) * side + b % 2;
        element_values[n] = a == b ? 8 : -1;
    }
    CHECK(!MatCreate(PETSC_COMM_WORLD, &matrix) && !MatSetSizes(matrix, PETSC_DECIDE, PETSC_DECIDE, len, len));
    CHECK(!MatSetType(matrix, MATAIJ) && !MatSetPreallocationCOO(matrix, 64L * each, rows, columns));
    free(rows);
    free(columns);
}

/* Up to the first product, as for an assembly. */
static void refill(long count) {
    for (long i = 0; i < count; i++) {
        CHECK(!MatSetValuesCOO(matrix, element_values, INSERT_VALUES));
        multiply(1);
    }
}

int main(int argc, char **argv) {
    CHECK(argc == 3 && !PetscInitializeNoArguments());
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int is_mesh = strcmp(argv[1], "refill") == 0;
    side = is_mesh ? 63 : strcmp(argv[1], "spmv_small") == 0 ? 16 : 100;
    if (is_mesh)
        plan_refill();
    else
        assemble();
    CHECK(!MatCreateVecs(matrix, &x, &y) && !VecSet(x, 1));

    serve(argv, "spmv_small", multiply);
    serve(argv, "spmv", multiply);
    serve(argv, "assembly", assemble_anew);
    serve(argv, "refill", refill);

    double total, along_axis = 3 * side - 2, cells = side - 1;
    double of_cube = 27.0 * side * side * side - along_axis * along_axis * along_axis;
    CHECK(!VecSum(y, &total) && total == (is_mesh ? 8 * cells * cells * cells : of_cube));
    return PetscFinalize();
}
