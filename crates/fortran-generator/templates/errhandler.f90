abstract interface
  subroutine {handle}_errhandler_function(object, error_code)
    import
    type({handle}) :: object
    integer :: error_code
  end subroutine
end interface
