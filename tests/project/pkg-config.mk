all:
	cc hello.c -o hello-c $(shell pkg-config --cflags --libs mpi-c)
	c++ hello.cc -o hello-cc $(shell pkg-config --cflags --libs mpi-cxx)
	gfortran hello.f90 -o hello-f90 $(shell pkg-config --cflags --libs mpi-fort)
