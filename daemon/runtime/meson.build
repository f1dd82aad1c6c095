braidd = executable(
  'braidd',
  'affinity.cpp', 'daemon.cpp', 'main.cpp', 'run_directory.cpp', 'signals.cpp', 'wake_signal.cpp',
  'worker_thread.cpp',
  dependencies: [
    clients_dep, config_dep, control_dep, engine_dep, ports_dep,
    dependency('CLI11', include_type: 'system'), fmt_dep, spdlog_dep, threads_dep,
  ],
  install: true,
)
