engine_deps = [base_dep, ipc_dep, transport_dep, lb_dep, sched_dep, fmt_dep, threads_dep]
engine_dep = declare_dependency(
  link_with: static_library(
    'engine',
    'arrivals.cpp', 'association.cpp', 'core.cpp', 'crew.cpp', 'departures.cpp', 'engine.cpp', 'fairness.cpp',
    'lane.cpp', 'limits.cpp', 'report.cpp', 'stream_table.cpp', 'worker.cpp',
    dependencies: engine_deps,
  ),
  dependencies: engine_deps,
)
