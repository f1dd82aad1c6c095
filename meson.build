project(
  'braid', 'c', 'cpp',
  version: '0.1.0',
  meson_version: '>= 1.0',
  default_options: ['cpp_std=c++20', 'c_std=c11', 'buildtype=debugoptimized', 'warning_level=2'],
)

# Designated initialisers leave out the members that have a default.
add_project_arguments('-Wshadow', '-Wno-missing-field-initializers', language: ['c', 'cpp'])
add_project_arguments('-DBRAID_VERSION="@0@"'.format(meson.project_version()), language: 'cpp')

threads_dep = dependency('threads')
fmt_dep = dependency('fmt', include_type: 'system')

subdir('base')
subdir('ipc')
subdir('lb')
subdir('sched')
subdir('libclient')
subdir('libclient/cuda')
subdir('integrations/nccl')
subdir('collectives')
subdir('config')
subdir('daemon')
subdir('cli')
subdir('completion')
subdir('man')
subdir('examples')
if get_option('tests')
  subdir('tests')
endif
