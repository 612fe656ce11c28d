abstract interface
  subroutine {stem}_copy_attr_function(object, keyval, extra_state, attribute_val_in, attribute_val_out, flag, ierror)
    import
    type({handle}) :: object
    integer :: keyval, ierror
    integer(MPI_ADDRESS_KIND) :: extra_state, attribute_val_in, attribute_val_out
    logical :: flag
  end subroutine
  subroutine {stem}_delete_attr_function(object, keyval, attribute_val, extra_state, ierror)
    import
    type({handle}) :: object
    integer :: keyval, ierror
    integer(MPI_ADDRESS_KIND) :: attribute_val, extra_state
  end subroutine
end interface
procedure({stem}_copy_attr_function) :: {stem}_DUP_FN, {stem}_NULL_COPY_FN
procedure({stem}_delete_attr_function) :: {stem}_NULL_DELETE_FN
