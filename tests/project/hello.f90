program hello
  use mpi_f08
  implicit none
  character(MPI_MAX_LIBRARY_VERSION_STRING) :: version
  integer :: length, rank, ranks = 1
  call MPI_Init()
  call MPI_Get_library_version(version, length)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Allreduce(MPI_IN_PLACE, ranks, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
  if (rank == 0) print '(i0, 2a)', ranks, ' ranks on ', version(:4)
  call MPI_Finalize()
end program
