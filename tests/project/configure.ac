AC_INIT([hello], [1])
AC_PROG_CC
AC_PROG_CXX
AC_PROG_FC
m4_foreach([language], [[C], [C++], [Fortran]], [
  AC_LANG(language)
  AX_MPI([], [AC_MSG_ERROR([no MPI])])
])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
