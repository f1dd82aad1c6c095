ipc_dep = declare_dependency(
  dependencies: base_dep,
  link_with: static_library(
    'ipc', 'poller.cpp', 'stream_mapping.cpp', 'unix_socket.cpp',
    dependencies: base_dep,
    gnu_symbol_visibility: 'hidden',
  ),
)
