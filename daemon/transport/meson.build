transport_deps = [base_dep, ipc_dep, wire_dep]
transport_dep = declare_dependency(
  link_with: static_library(
    'transport',
    'congestion.cpp', 'directory.cpp', 'gate.cpp', 'host_lookup.cpp', 'key_exchange.cpp', 'mtu_search.cpp', 'path.cpp',
    'receipts.cpp', 'ring_window.cpp', 'rounds.cpp', 'send_half.cpp', 'stream.cpp', 'stream_memory.cpp',
    dependencies: transport_deps,
  ),
  dependencies: transport_deps,
)
