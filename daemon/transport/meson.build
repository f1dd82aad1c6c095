transport_deps = [base_dep, wire_dep]
transport_dep = declare_dependency(
  link_with: static_library(
    'transport',
    'ack_tracker.cpp', 'congestion.cpp', 'mtu_search.cpp', 'path.cpp', 'path_acks.cpp', 'queue_floor.cpp',
    'queue_gauge.cpp', 'rounds.cpp',
    dependencies: transport_deps,
  ),
  dependencies: transport_deps,
)
