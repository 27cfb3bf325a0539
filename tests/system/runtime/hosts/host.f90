! A Fortran program on four ranks that calls guest.rs.
program host
  use, intrinsic :: iso_c_binding, only: c_int
  use mpi
  implicit none

  interface
    integer(c_int) function join_digits(handle, digit) bind(c)
      import :: c_int
      integer(c_int), value :: handle, digit
    end function
  end interface

  integer :: provided, rank, half, code

  call MPI_Init_thread(MPI_THREAD_MULTIPLE, provided, code)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, code)
  if (join_digits(MPI_COMM_WORLD, rank + 1) /= 1234) error stop
  call MPI_Comm_split(MPI_COMM_WORLD, mod(rank, 2), -rank, half, code)
  if (join_digits(half, rank + 1) /= 31 + 11 * mod(rank, 2)) error stop
  call MPI_Finalize(code)
  print '(a)', 'the host is done'
end program
