! Array sections as buffers of mpi_f08, against what Fortran's own assignments give. Any number of ranks.
program sections
  use mpi_f08
  implicit none
  integer :: rank, ranks, next, previous, i
  integer, asynchronous :: own(7, 6, 5), got(7, 6, 5)
  integer :: expected(7, 6, 5)

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  next = modulo(rank + 1, ranks)
  previous = modulo(rank - 1, ranks)
  own = of(rank)
  call check(MPI_SUBARRAYS_SUPPORTED, 'the constant')
  call every_count()
  call straddling_datatypes()
  call cancelling()
  call collectives()
  call windows()
  call scalars_in_flight()
  call MPI_Finalize()
  if (rank == 0) print '(a)', 'right'

contains

  function of(owner)
    integer, intent(in) :: owner
    integer :: of(7, 6, 5)
    of = reshape([(1000 * owner + i, i = 1, size(of))], shape(of))
  end function

  subroutine clear()
    got = -1
    expected = -1
  end subroutine

  subroutine check(holds, what)
    logical, intent(in) :: holds
    character(*), intent(in) :: what
    if (.not. holds) error stop 'wrong: ' // what
  end subroutine

  ! Sections of different shapes, one of them reversed, with each count up to their size.
  subroutine every_count()
    type(MPI_Request) :: requests(2)
    type(MPI_Status) :: statuses(2)
    integer :: count, received, theirs(7, 6, 5), flat(24)
    theirs = of(previous)
    do count = 0, 24
      call clear()
      call MPI_Irecv(got(2:5, 6:1:-2, 1:4:3), count, MPI_INTEGER, previous, 0, MPI_COMM_WORLD, requests(1))
      call MPI_Isend(own(7:1:-3, 2:5, 2:3), count, MPI_INTEGER, next, 0, MPI_COMM_WORLD, requests(2))
      call MPI_Waitall(2, requests, statuses)
      flat = pack(theirs(7:1:-3, 2:5, 2:3), .true.)
      flat(count + 1:) = -1
      expected(2:5, 6:1:-2, 1:4:3) = reshape(flat, [4, 3, 2])
      call MPI_Get_count(statuses(1), MPI_INTEGER, received)
      call check(all(got == expected) .and. received == count, 'counts')
    end do
  end subroutine

  ! Two receives at once share a section, and each takes every other element of it.
  subroutine straddling_datatypes()
    type(MPI_Datatype) :: alternate(2)
    type(MPI_Request) :: requests(2)
    integer :: half, theirs(7, 6, 5)
    call clear()
    do half = 1, 2
      call MPI_Type_create_indexed_block(3, 1, [0, 2, 4] + half - 1, MPI_INTEGER, alternate(half))
      call MPI_Type_commit(alternate(half))
      call MPI_Irecv(got(3, :, 2), 1, alternate(half), previous, half, MPI_COMM_WORLD, requests(half))
    end do
    do half = 1, 2
      call MPI_Send(own(1, :, 1), 1, alternate(half), next, half, MPI_COMM_WORLD)
      call MPI_Type_free(alternate(half))
    end do
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    theirs = of(previous)
    expected(3, :, 2) = theirs(1, :, 1)
    call check(all(got == expected), 'straddling datatypes')
  end subroutine

  subroutine cancelling()
    type(MPI_Datatype) :: pair
    type(MPI_Request) :: request
    type(MPI_Status) :: status
    logical :: is_cancelled
    call clear()
    call MPI_Type_contiguous(2, MPI_INTEGER, pair)
    call MPI_Type_commit(pair)
    call MPI_Irecv(got(3, :, 2), 3, pair, previous, 77, MPI_COMM_WORLD, request)
    call MPI_Cancel(request)
    call MPI_Wait(request, status)
    call MPI_Test_cancelled(status, is_cancelled)
    call check(is_cancelled .and. all(got == expected), 'cancelling')
    call MPI_Type_free(pair)
  end subroutine

  subroutine collectives()
    type(MPI_Request) :: request
    integer :: round, total(7, 6, 5), owner
    integer, asynchronous :: table(2, ranks)
    total = 0
    do owner = 0, ranks - 1
      total = total + of(owner)
    end do
    call clear()
    call MPI_Iallreduce(own(1, :, :), got(:6, 2, :), 30, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    expected(:6, 2, :) = total(1, :, :)
    call check(all(got == expected) .and. request == MPI_REQUEST_NULL, 'MPI_Iallreduce')

    call MPI_Allreduce_init(MPI_IN_PLACE, got(4, :, 1), 6, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL, request)
    do round = 1, 3
      got = round * own
      expected = got
      call MPI_Start(request)
      call MPI_Wait(request, MPI_STATUS_IGNORE)
      expected(4, :, 1) = round * total(4, :, 1)
      call check(all(got == expected), 'MPI_Allreduce_init')
    end do
    call MPI_Request_free(request)

    table = -1
    call MPI_Allgather(rank, 1_MPI_COUNT_KIND, MPI_INTEGER, table(2, :), 1_MPI_COUNT_KIND, MPI_INTEGER, MPI_COMM_WORLD)
    call check(all(table(1, :) == -1) .and. all(table(2, :) == [(i, i = 0, ranks - 1)]), 'MPI_Allgather')
  end subroutine

  subroutine windows()
    type(MPI_Win) :: window
    integer :: code, class, length, theirs(7, 6, 5)
    character(MPI_MAX_ERROR_STRING) :: text
    call clear()
    call MPI_Win_create(got, 4_MPI_ADDRESS_KIND * size(got), 4, MPI_INFO_NULL, MPI_COMM_WORLD, window)
    call MPI_Win_fence(0, window)
    call MPI_Accumulate(own(2, 3, :), 5, MPI_INTEGER, next, 1_MPI_ADDRESS_KIND, 5, MPI_INTEGER, MPI_SUM, window)
    call MPI_Win_fence(0, window)
    call MPI_Win_free(window)
    theirs = of(previous)
    expected(2:6, 1, 1) = theirs(2, 3, :) - 1
    call check(all(got == expected), 'MPI_Accumulate')

    call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN)
    call MPI_Win_create(got(1, :, 1), 24_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, MPI_COMM_WORLD, window, code)
    call MPI_Error_class(code, class)
    call MPI_Error_string(code, text, length)
    call check(class == MPI_ERR_BUFFER .and. index(text, 'has gaps') > 0, 'a window with gaps')
    call MPI_Send(own(1, :, 1), 7, MPI_INTEGER, next, 0, MPI_COMM_WORLD, code)
    call MPI_Error_string(code, text, length)
    call check(index(text, 'more than the array section holds') > 0, 'a count that is too great')
    call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL)
  end subroutine

  ! The optimiser must not carry a value over the wait.
  subroutine scalars_in_flight()
    type(MPI_Request) :: request
    integer, asynchronous :: value
    integer :: before
    value = -1
    call MPI_Irecv(value, 1, MPI_INTEGER, previous, 9, MPI_COMM_WORLD, request)
    before = rank
    call MPI_Send(before, 1, MPI_INTEGER, next, 9, MPI_COMM_WORLD)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call check(value == previous, 'a scalar in flight')
  end subroutine
end program
