example_config = meson.project_source_root() / 'config' / 'braid.example.yaml'

unit_sources += files('config_test.cpp', 'key_file_test.cpp', 'values_test.cpp')
unit_sources += files('slips_test.cpp')
unit_deps += [
  config_dep,
  declare_dependency(compile_args: '-DBRAID_EXAMPLE_CONFIG="@0@"'.format(example_config)),
  declare_dependency(compile_args: '-DBRAID_GOLDEN_KEYS="@0@"'.format(meson.current_source_dir() / 'golden.key')),
]
