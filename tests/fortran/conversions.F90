! Each kind of argument that the bindings convert. It is built against Tern, MPICH and Open MPI, with mpi or, if F08 is
! defined, with mpi_f08. Two ranks or more.
#ifdef F08
#define BINDING mpi_f08
#define HANDLE(kind) type(kind)
#define STATUS(name) type(MPI_Status) :: name
#define SOURCE_OF(name) name%MPI_SOURCE
#else
#define BINDING mpi
#define HANDLE(kind) integer
#define STATUS(name) integer :: name(MPI_STATUS_SIZE)
#define SOURCE_OF(name) name(MPI_SOURCE)
#endif

module callbacks
  use BINDING
  use, intrinsic :: iso_c_binding
  implicit none
  integer :: errors = 0, deleted = 0
contains
  subroutine check(holds, what)
    logical, intent(in) :: holds
    character(*), intent(in) :: what
    if (.not. holds) error stop 'wrong: ' // what
  end subroutine

  subroutine add(input, inout, length, datatype)
    type(c_ptr), value :: input, inout
    integer :: length
    HANDLE(MPI_Datatype) :: datatype
    integer, pointer :: left(:), right(:)
    call check(datatype == MPI_INTEGER, "an operation's datatype")
    call c_f_pointer(input, left, [length])
    call c_f_pointer(inout, right, [length])
    right = left + right
  end subroutine

  subroutine count_error(comm, code)
    HANDLE(MPI_Comm) :: comm
    integer :: code
    call check(comm == MPI_COMM_WORLD .and. code /= MPI_SUCCESS, "a handler's arguments")
    errors = errors + 1
  end subroutine

  subroutine copy(comm, keyval, extra, old, new, flag, ierror)
    HANDLE(MPI_Comm) :: comm
    integer :: keyval, ierror
    integer(MPI_ADDRESS_KIND) :: extra, old, new
    logical :: flag
    new = old + extra
    flag = comm == MPI_COMM_WORLD .and. keyval /= MPI_KEYVAL_INVALID
    ierror = MPI_SUCCESS
  end subroutine

  subroutine delete(comm, keyval, value, extra, ierror)
    HANDLE(MPI_Comm) :: comm
    integer :: keyval, ierror
    integer(MPI_ADDRESS_KIND) :: value, extra
    if (comm /= MPI_COMM_NULL .and. keyval /= MPI_KEYVAL_INVALID .and. extra == 5) deleted = deleted + int(modulo(value, 100_8))
    ierror = MPI_SUCCESS
  end subroutine

  subroutine extent_in_file(datatype, extent, extra, ierror)
    HANDLE(MPI_Datatype) :: datatype
    integer(MPI_ADDRESS_KIND) :: extent, extra
    integer :: ierror
    extent = merge(extra, 0_8, datatype == MPI_INTEGER)
    ierror = MPI_SUCCESS
  end subroutine
end module

program conversions
  use callbacks
  implicit none
  integer :: rank, ranks, next, previous, e, i
  HANDLE(MPI_Comm) :: parent

  call MPI_Init(e)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, e)
  next = modulo(rank + 1, ranks)
  previous = modulo(rank - 1, ranks)
  call MPI_Comm_get_parent(parent, e)
  if (parent == MPI_COMM_NULL) then
    call sentinels_and_callbacks()
    call arrays_of_handles()
    call attributes()
    call strings_and_files()
    if (rank == 0) print '(a)', 'right'
  end if
  call spawning()
  call MPI_Finalize(e)

contains

  subroutine sentinels_and_callbacks()
    HANDLE(MPI_Op) :: op
    HANDLE(MPI_Errhandler) :: handler
    HANDLE(MPI_Datatype) :: absolute
    HANDLE(MPI_Comm) :: ring
    integer, volatile :: values(2)
    integer :: bytes, sources, destinations, received(1)
    integer(MPI_ADDRESS_KIND) :: address(1)
    logical :: is_weighted
    call MPI_Op_create(add, .true., op, e)
    values = [1, rank]
    call MPI_Allreduce(MPI_IN_PLACE, values, 2, MPI_INTEGER, op, MPI_COMM_WORLD, e)
    call MPI_Op_free(op, e)
    call check(all(values == [ranks, ranks * (ranks - 1) / 2]) .and. op == MPI_OP_NULL, 'MPI_IN_PLACE')

    values = rank
    call MPI_Get_address(values, address(1), e)
    call MPI_Type_create_struct(1, [2], address, [MPI_INTEGER], absolute, e)
    call MPI_Type_commit(absolute, e)
    call MPI_Bcast(MPI_BOTTOM, 1, absolute, 1, MPI_COMM_WORLD, e)
    call MPI_Sizeof(address, bytes, e)
    call check(all(values == 1) .and. bytes == 8 .and. MPI_Wtime() > 0, 'MPI_BOTTOM')

    call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, [previous], MPI_UNWEIGHTED, 1, [next], MPI_UNWEIGHTED, &
                                        MPI_INFO_NULL, .false., ring, e)
    call MPI_Dist_graph_neighbors_count(ring, sources, destinations, is_weighted, e)
    call MPI_Neighbor_alltoallw([rank], [1], [0_8], [MPI_INTEGER], received, [1], [0_8], [MPI_INTEGER], ring, e)
    call check(.not. is_weighted .and. received(1) == previous, 'MPI_UNWEIGHTED')

    call MPI_Comm_create_errhandler(count_error, handler, e)
    call MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler, e)
    call MPI_Send(values, 1, MPI_INTEGER, ranks, 0, MPI_COMM_WORLD, e)
    call check(e /= MPI_SUCCESS .and. errors == 1, 'an error handler')
    call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL, e)
  end subroutine

  subroutine arrays_of_handles()
    HANDLE(MPI_Request) :: requests(40)
    HANDLE(MPI_Datatype) :: types(ranks)
    STATUS(status)
    integer, asynchronous :: value
    integer :: which, done, indices(40), table(ranks), ones(ranks), places(ranks)
    requests = MPI_REQUEST_NULL
    call MPI_Irecv(value, 1, MPI_INTEGER, previous, 0, MPI_COMM_WORLD, requests(40), e)
    call MPI_Send(rank, 1, MPI_INTEGER, next, 0, MPI_COMM_WORLD, e)
    call MPI_Waitany(40, requests, which, status, e)
    call check(which == 40 .and. SOURCE_OF(status) == previous .and. requests(40) == MPI_REQUEST_NULL, 'MPI_Waitany')
    call MPI_Waitany(40, requests, which, MPI_STATUS_IGNORE, e)
    call check(which == MPI_UNDEFINED, 'MPI_Waitany with nothing to do')
    call MPI_Ibarrier(MPI_COMM_WORLD, requests(2), e)
    call MPI_Waitsome(3, requests, done, indices, MPI_STATUSES_IGNORE, e)
    call check(done == 1 .and. indices(1) == 2, 'MPI_Waitsome')

    types = MPI_INTEGER
    table = rank
    ones = 1
    places = [(4 * i, i = 0, ranks - 1)]
    call MPI_Alltoallw(MPI_IN_PLACE, ones, places, types, table, ones, places, types, MPI_COMM_WORLD, e)
    call check(all(table == places / 4), 'MPI_Alltoallw')
  end subroutine

  subroutine attributes()
    HANDLE(MPI_Comm) :: duplicate
    integer :: keyvals(2)
    integer(MPI_ADDRESS_KIND) :: value
    logical :: flag
    call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, value, flag, e)
    call check(flag .and. value == huge(0), 'MPI_TAG_UB')
    call MPI_Comm_create_keyval(copy, delete, keyvals(1), 5_8, e)
    call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, keyvals(2), 0_8, e)
    do i = 1, 2
      call MPI_Comm_set_attr(MPI_COMM_WORLD, keyvals(i), 10_8**12 + i, e)
    end do
    call MPI_Comm_dup(MPI_COMM_WORLD, duplicate, e)
    do i = 1, 2
      call MPI_Comm_delete_attr(MPI_COMM_WORLD, keyvals(i), e)
      call MPI_Comm_get_attr(duplicate, keyvals(i), value, flag, e)
      call check(flag .and. value == 10_8**12 + merge(6, 2, i == 1), 'a copied attribute')
    end do
    call MPI_Comm_free(duplicate, e)
    call check(deleted == 1 + 6 .and. duplicate == MPI_COMM_NULL, 'deleted attributes')
  end subroutine

  subroutine strings_and_files()
    HANDLE(MPI_Info) :: info
    HANDLE(MPI_File) :: file
    character(8) :: text
    character(MPI_MAX_OBJECT_NAME) :: name
    integer :: length, numbers(ranks)
    logical :: flag
#if defined ORIGIN_mpich && !defined F08
    ! MPICH's module lacks it.
    external :: MPI_CONVERSION_FN_NULL
#endif
    call MPI_Info_create(info, e)
    call MPI_Info_set(info, '  key ', ' a b  ', e)
    text = 'xxxxxxxx'
    call MPI_Info_get(info, 'other', 8, text, flag, e)
    call check(.not. flag .and. text == 'xxxxxxxx', 'a missing value')
    call MPI_Info_get(info, 'key', 8, text, flag, e)
    call MPI_Comm_get_name(MPI_COMM_SELF, name, length, e)
    call check(flag .and. text == 'a b' .and. name == 'MPI_COMM_SELF' .and. length == 13, 'strings')

    call MPI_Register_datarep('same', MPI_CONVERSION_FN_NULL, MPI_CONVERSION_FN_NULL, extent_in_file, 4_8, e)
    call MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL, e)
    call MPI_File_open(MPI_COMM_WORLD, 'data  ', MPI_MODE_CREATE + MPI_MODE_RDWR + MPI_MODE_DELETE_ON_CLOSE, info, file, e)
    call MPI_File_set_view(file, 0_8, MPI_INTEGER, MPI_INTEGER, 'same', MPI_INFO_NULL, e)
    call MPI_File_write_ordered(file, rank, 1, MPI_INTEGER, MPI_STATUS_IGNORE, e)
    call MPI_Barrier(MPI_COMM_WORLD, e)
    call MPI_File_read_at(file, 0_8, numbers, ranks, MPI_INTEGER, MPI_STATUS_IGNORE, e)
    call MPI_File_close(file, e)
    call check(all(numbers == [(i, i = 0, ranks - 1)]) .and. file == MPI_FILE_NULL, 'a file')
  end subroutine

  subroutine spawning()
    character(1024) :: commands(2)
    character(6) :: arguments(2, 3), argument
    if (parent == MPI_COMM_NULL) then
      call get_command_argument(0, commands(1))
      commands(2) = commands(1)
      arguments(1, :) = ['first ', '      ', 'never ']
      arguments(2, :) = [' a b  ', 'last  ', '      ']
      call MPI_Comm_spawn_multiple(2, commands, arguments, [1, 1], [MPI_INFO_NULL, MPI_INFO_NULL], 0, MPI_COMM_WORLD, &
                                   parent, MPI_ERRCODES_IGNORE, e)
    else
      call get_command_argument(1, argument)
      call check(command_argument_count() == rank + 1 .and. argument == merge('first', 'a b  ', rank == 0), 'arguments')
    end if
    call MPI_Comm_disconnect(parent, e)
  end subroutine
end program
