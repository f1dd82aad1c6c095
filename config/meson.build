config_dep = declare_dependency(
  link_with: static_library(
    'config', 'config.cpp', 'core_range.cpp', 'field.cpp', 'machine.cpp', 'sharing.cpp', 'values.cpp',
    dependencies: [base_dep, fmt_dep, dependency('yaml-cpp', include_type: 'system')],
  ),
  dependencies: base_dep,
)

install_data('braid.example.yaml', install_dir: get_option('datadir') / 'doc' / 'braid')
