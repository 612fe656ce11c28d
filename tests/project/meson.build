project('hello', 'c', 'cpp', 'fortran')
foreach language, suffix : {'c': 'c', 'cpp': 'cc', 'fortran': 'f90'}
  executable('hello-' + suffix, 'hello.' + suffix, dependencies: dependency('mpi', language: language))
endforeach
