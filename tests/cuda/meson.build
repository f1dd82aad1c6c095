# The unit tests' program takes these in.
cuda_unit_dep = declare_dependency()
if not cuda_found
  subdir_done()
endif

stand_in_dep = declare_dependency(
  link_with: cuda_calls,
  link_whole: static_library('stand_in_runtime', 'stand_in_runtime.cpp', dependencies: [base_dep, cuda_headers_dep]),
  dependencies: [cuda_headers_dep, libbraid_dep, threads_dep],
)
cuda_unit_dep = declare_dependency(sources: files('transfer_test.cpp'), dependencies: stand_in_dep)
