! The solver of heat.c. A row of a Fortran array has gaps, and mpi_f08 sends and receives it where it lies.
!
!     mpifort heat.f90 -o heat && mpiexec -n 4 ./heat
program heat
  use, intrinsic :: iso_fortran_env, only: real64
  use mpi_f08
  implicit none
  integer, parameter :: side = 48
  real(real64), parameter :: tolerance = 1e-4_real64
  real(real64), allocatable, asynchronous :: now(:, :)
  real(real64), allocatable :: next(:, :)
  real(real64) :: change = 1
  type(MPI_Request) :: requests(4)
  integer :: rank, ranks, above, below, first, rows, middle, steps = 0

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  if (ranks > side) error stop 'there are more ranks than rows'
  above = merge(rank - 1, MPI_PROC_NULL, rank > 0)
  below = merge(rank + 1, MPI_PROC_NULL, rank + 1 < ranks)
  first = side * rank / ranks
  rows = side * (rank + 1) / ranks - first
  allocate (now(0:rows + 1, 0:side + 1), source=0.0_real64)
  if (rank == 0) now(0, :) = 1

  do while (change > tolerance)
    call MPI_Irecv(now(0, :), side + 2, MPI_REAL8, above, 0, MPI_COMM_WORLD, requests(1))
    call MPI_Irecv(now(rows + 1, :), side + 2, MPI_REAL8, below, 0, MPI_COMM_WORLD, requests(2))
    call MPI_Isend(now(1, :), side + 2, MPI_REAL8, above, 0, MPI_COMM_WORLD, requests(3))
    call MPI_Isend(now(rows, :), side + 2, MPI_REAL8, below, 0, MPI_COMM_WORLD, requests(4))
    call MPI_Waitall(4, requests, MPI_STATUSES_IGNORE)
    next = ((now(:rows - 1, 1:side) + now(2:, 1:side)) + (now(1:rows, :side - 1) + now(1:rows, 2:))) / 4
    change = maxval(next - now(1:rows, 1:side))
    call MPI_Allreduce(MPI_IN_PLACE, change, 1, MPI_REAL8, MPI_MAX, MPI_COMM_WORLD)
    now(1:rows, 1:side) = next
    steps = steps + 1
  end do

  middle = side / 2 - first
  if (1 <= middle .and. middle <= rows) then
    print '(a, i0, a, f14.12)', 'after ', steps, ' steps the middle is at ', now(middle, side / 2)
  end if
  call MPI_Finalize()
end program
