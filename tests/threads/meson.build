doomed_end = executable('doomed-end', 'doomed_end.cpp', dependencies: collectives_dep)

# A program of its own, without DPDK or gRPC, so that ThreadSanitizer sees every synchronisation in it.
thread_tests = executable(
  'thread-tests',
  'aggregator_test.cpp', 'group_network_test.cpp', 'group_plans_test.cpp', 'group_synchronous_test.cpp',
  'group_test.cpp', 'hosts.cpp', 'memory_port.cpp', 'multicast_test.cpp', 'switch.cpp', 'workers_test.cpp',
  client_fixtures_source, 'short_memory_test.cpp', 'shutdown_test.cpp',
  cpp_args: '-DBRAID_DOOMED_END="' + doomed_end.full_path() + '"',
  link_depends: doomed_end,
  dependencies: [aggregator_dep, catch_dep, collectives_dep, libbraid_dep, runtime_dep],
  override_options: file_by_file,
)
test('threads', thread_tests, timeout: 600)
