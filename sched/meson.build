sched_dep = declare_dependency(
  link_with: static_library('sched', 'port_grants.cpp', dependencies: base_dep),
  dependencies: base_dep,
)
