/* libmpi_cxx.so.40. Up to version 4, Open MPI's mpi.h gave every C++ program inline classes whose tables refer to these
 * five functions, so a program needs them to load even if it makes only C calls. */
#include <mpi.h>
#include <stdio.h>

#define OBJECT(handle) struct { void *virtual_functions; handle own; }
typedef OBJECT(MPI_Comm) Comm;
typedef OBJECT(MPI_Datatype) Datatype;
typedef OBJECT(MPI_Win) Win;

/* MPI::Comm::Comm(). The class is abstract, so a derived constructor sets the table. */
void _ZN3MPI4CommC2Ev(Comm *comm) { comm->own = MPI_COMM_NULL; }

/* MPI::Datatype::Free() */
void _ZN3MPI8Datatype4FreeEv(Datatype *datatype) { PMPI_Type_free(&datatype->own); }

/* MPI::Win::Free() */
void _ZN3MPI3Win4FreeEv(Win *win) { PMPI_Win_free(&win->own); }

static void refuse(void) {
    fputs("Tern has no MPI::Op::Init, which MPI 3.0 removed; use MPI_Op_create\n", stderr);
    PMPI_Abort(MPI_COMM_WORLD, 1);
}

void ompi_mpi_cxx_op_intercept(void) { refuse(); }
void ompi_op_set_cxx_callback(void) { refuse(); }
