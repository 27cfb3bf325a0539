/* FFTW's forward transform of the small wave of src/rows/fft.rs, for two ranks. As DASH's, its result stays split
   along the second axis. */
#include <complex.h>
#include <fftw3-mpi.h>
#include <math.h>

#include "peer.h"

#define SIDE 32

static fftw_plan plan;

static void barrier(void) { MPI_Barrier(MPI_COMM_WORLD); }

static double slowest(double seconds) {
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return seconds;
}

static void forward(long count) {
    for (long i = 0; i < count; i++) fftw_execute(plan);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    fftw_mpi_init();
    CHECK(argc == 3);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);

    ptrdiff_t planes, first_plane;
    ptrdiff_t len = fftw_mpi_local_size_3d(SIDE, SIDE, SIDE, MPI_COMM_WORLD, &planes, &first_plane);
    fftw_complex *wave = fftw_alloc_complex(len), *spectrum = fftw_alloc_complex(len);
    plan = fftw_mpi_plan_dft_3d(SIDE, SIDE, SIDE, wave, spectrum, MPI_COMM_WORLD, FFTW_FORWARD,
                                FFTW_PATIENT | FFTW_PRESERVE_INPUT | FFTW_MPI_TRANSPOSED_OUT);
    CHECK(plan);
    for (ptrdiff_t n = 0; n < planes * SIDE * SIDE; n++) {
        ptrdiff_t turns = 8 * (first_plane + n / SIDE / SIDE) + 3 * (n / SIDE % SIDE) + 13 * (n % SIDE);
        wave[n] = cexp(2 * M_PI * I * (turns % SIDE) / SIDE);
    }

    serve(argv, "small_fft", forward);

    for (ptrdiff_t n = 0; n < planes * SIDE * SIDE; n++) {
        int is_mode = rank == 0 && n == (3 * SIDE + 8) * SIDE + 13;
        CHECK(cabs(spectrum[n] - is_mode * SIDE * SIDE * SIDE) < 1e-6);
    }
    return MPI_Finalize();
}
