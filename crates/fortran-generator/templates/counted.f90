abstract interface
  subroutine MPI_User_function{form}(invec, inoutvec, len, datatype)
    import
    type(c_ptr), value :: invec, inoutvec
    {count} :: len
    type(MPI_Datatype) :: datatype
  end subroutine
  subroutine MPI_Datarep_conversion_function{form}(userbuf, datatype, count, filebuf, position, extra_state, ierror)
    import
    type(c_ptr), value :: userbuf, filebuf
    type(MPI_Datatype) :: datatype
    {count} :: count
    integer(MPI_OFFSET_KIND) :: position
    integer(MPI_ADDRESS_KIND) :: extra_state
    integer :: ierror
  end subroutine
end interface
procedure(MPI_Datarep_conversion_function{form}) :: MPI_CONVERSION_FN_NULL{form}
