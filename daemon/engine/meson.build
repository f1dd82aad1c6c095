engine_dep = declare_dependency(
  link_with: static_library('engine', 'engine.cpp', dependencies: manager_dep),
  dependencies: manager_dep,
)
