sched_dep = declare_dependency(
  link_with: static_library('sched', 'coflows.cpp', 'core_scaler.cpp', 'port_grants.cpp', 'shares.cpp', dependencies: base_dep),
  dependencies: base_dep,
)
