# A program of its own, without DPDK or gRPC, so that ThreadSanitizer sees every synchronisation in it.
thread_tests = executable(
  'thread-tests',
  'group_test.cpp', 'hosts.cpp', 'memory_port.cpp', 'workers_test.cpp', client_fixtures_source,
  dependencies: [catch_dep, collectives_dep, libbraid_dep, runtime_dep],
  override_options: file_by_file,
)
test('threads', thread_tests, timeout: 600)
