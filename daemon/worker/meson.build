worker_deps = [lb_dep, streams_dep]
worker_dep = declare_dependency(
  link_with: static_library(
    'worker',
    'client_watch.cpp', 'lane.cpp', 'lane_receiver.cpp', 'lane_relay.cpp', 'rx_batch.cpp', 'tx_batch.cpp',
    'worker.cpp', 'worker_pool.cpp',
    dependencies: worker_deps,
  ),
  dependencies: worker_deps,
)
