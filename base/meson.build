base_dep = declare_dependency(
  include_directories: include_directories('..'),
  link_with: static_library(
    'base', 'address.cpp', 'range_set.cpp',
    include_directories: include_directories('..'),
    gnu_symbol_visibility: 'hidden',
  ),
)
