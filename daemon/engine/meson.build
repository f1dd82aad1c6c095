engine_deps = [base_dep, ipc_dep, transport_dep, membership_dep, lb_dep, sched_dep, fmt_dep, threads_dep]
engine_dep = declare_dependency(
  link_with: static_library(
    'engine',
    'arrivals.cpp', 'association.cpp', 'coflows.cpp', 'core.cpp', 'crew.cpp', 'departures.cpp', 'engine.cpp',
    'fairness.cpp', 'fan.cpp', 'lane.cpp', 'limits.cpp', 'multicaster.cpp', 'report.cpp', 'stream_table.cpp',
    'idle_applications.cpp', 'subscriptions.cpp', 'worker.cpp',
    dependencies: engine_deps,
  ),
  dependencies: engine_deps,
)
