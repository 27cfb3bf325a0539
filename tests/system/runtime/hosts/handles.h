#include <mpi.h>

/* The standard's binary interface has other names for the conversions. */
#ifdef MPI_ABI
#define MPI_Comm_c2f MPI_Comm_toint
#define MPI_Comm_f2c MPI_Comm_fromint
#endif
