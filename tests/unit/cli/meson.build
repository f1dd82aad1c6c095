unit_sources += files(
  'json_output_test.cpp',
  'perf_report_test.cpp',
  'status_message_test.cpp',
  'status_view_test.cpp',
  'text_test.cpp',
)
unit_deps += [cli_report_dep, control_base_dep, json_dep]
