protobuf_dep = dependency('protobuf', include_type: 'system')
grpc_dep = dependency('grpc++', include_type: 'system')

protoc = [find_program('protoc'), '--proto_path=@SOURCE_ROOT@']
if protobuf_dep.version().version_compare('< 3.15')
  protoc += '--experimental_allow_proto3_optional'
endif
control_messages = custom_target(
  input: 'control.proto',
  output: ['control.pb.cc', 'control.pb.h'],
  command: [protoc, '--cpp_out=@BUILD_ROOT@', '@INPUT@'],
)
control_stubs = custom_target(
  input: 'control.proto',
  output: ['control.grpc.pb.cc', 'control.grpc.pb.h'],
  command: [
    protoc, '--grpc_out=@BUILD_ROOT@',
    '--plugin=protoc-gen-grpc=' + find_program('grpc_cpp_plugin').full_path(), '@INPUT@',
  ],
)

# None of this is on the data path, and gRPC's headers take twice as long with optimisation and symbols.
quick_to_compile = ['optimization=0', 'debug=false']

control_names_dep = declare_dependency(
  link_with: static_library(
    'control_names', 'names.cpp',
    dependencies: [base_dep, fmt_dep],
    override_options: quick_to_compile,
  ),
)

unused_nics_dep = declare_dependency(
  link_with: static_library(
    'unused_nics', 'kernel_links.cpp', 'unused_nics.cpp',
    dependencies: [base_dep, control_names_dep, netlink_dep],
    override_options: quick_to_compile,
  ),
  dependencies: netlink_dep,
)

# All that needs no gRPC, which the unit tests do not link.
control_base_dep = declare_dependency(
  link_with: static_library(
    'control_base', 'change_message.cpp', 'control_socket.cpp', 'status_message.cpp',
    'caller_rights.cpp', has_metrics ? 'metrics.cpp' : [], control_messages,
    dependencies: [control_names_dep, ipc_dep, fmt_dep, os_dep, prometheus_dep, protobuf_dep, threads_dep],
    override_options: quick_to_compile,
  ),
  sources: control_messages[1],
  dependencies: [ipc_dep, prometheus_dep, protobuf_dep],
)

# Compiled in every build, so that the compiler and the linter see it.
no_metrics_server = static_library('no_metrics_server', 'no_metrics_server.cpp', dependencies: base_dep,
                                   override_options: quick_to_compile)

control_dep = declare_dependency(
  link_with: static_library(
    'control', 'control_client.cpp', 'control_server.cpp', control_stubs,
    has_metrics ? 'metrics_server.cpp' : [],
    link_with: has_metrics ? [] : no_metrics_server,
    dependencies: [control_base_dep, fmt_dep, grpc_dep, prometheus_server_dep, survey_dep],
    override_options: quick_to_compile,
  ),
  dependencies: base_dep,
)
