clients_deps = [ipc_dep, engine_dep, os_dep, threads_dep]
clients_dep = declare_dependency(
  dependencies: clients_deps,
  link_with: static_library(
    'clients',
    'capacity.cpp', 'client_acceptor.cpp', 'client_server.cpp', 'descriptors.cpp', 'doorbells.cpp', 'event_loop.cpp', 'host_records.cpp',
    'listener_table.cpp', 'node_preference.cpp', 'page_reclaimer.cpp', 'quotas.cpp',
    'shared_stream.cpp', 'stream_table.cpp',
    dependencies: [clients_deps, numa_dep],
  ),
)
