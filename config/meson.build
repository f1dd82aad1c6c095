config_dep = declare_dependency(
  link_with: static_library(
    'config',
    'config.cpp', 'core_range.cpp', 'edit.cpp', 'field.cpp', 'key_file.cpp', 'machine.cpp', 'save_file.cpp',
    'sharing.cpp', 'source_text.cpp', 'values.cpp',
    dependencies: [base_dep, fmt_dep, dependency('yaml-cpp', include_type: 'system')],
  ),
  dependencies: base_dep,
)

install_data('braid.example.yaml', install_dir: get_option('datadir') / 'doc' / 'braid')

# systemd looks under lib/, whatever libdir is.
foreach unit : ['braid.service', 'braid-tun.service']
  configure_file(
    input: unit,
    output: unit,
    command: ['sed', 's|=/usr/bin/|=@0@/|'.format(get_option('prefix') / get_option('bindir')), '@INPUT@'],
    capture: true,
    install_dir: 'lib/systemd/system',
  )
endforeach
install_data('braid.sysusers', rename: 'braid.conf', install_dir: 'lib/sysusers.d')
install_data('braid.tmpfiles', rename: 'braid.conf', install_dir: 'lib/tmpfiles.d')
