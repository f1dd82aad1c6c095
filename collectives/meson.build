# Pure: what to send where, and the arithmetic. Without contraction, every processor rounds alike.
collectives_core_dep = declare_dependency(
  link_with: static_library(
    'collectives_core', 'call.cpp', 'coflow.cpp', 'handout/routes.cpp', 'patterns.cpp', 'planner.cpp', 'reduce.cpp',
    include_directories: ['..', public_headers],
    cpp_args: ['-ffp-contract=off', '-fno-trapping-math', '-ftree-vectorize'],
    gnu_symbol_visibility: 'hidden',
  ),
)

libbraid_collectives = shared_library(
  'braid-collectives',
  'api.cpp', 'choices.cpp', 'collective.cpp', 'engine.cpp', 'fan_link.cpp', 'fans.cpp', 'group.cpp',
  'link.cpp', 'meeting.cpp', 'transfers.cpp',
  'handout/api.cpp', 'handout/audience.cpp', 'handout/feed.cpp', 'handout/receiver.cpp', 'handout/sender.cpp',
  include_directories: '..',
  dependencies: [collectives_core_dep, libbraid_dep, threads_dep],
  link_args: '-Wl,--version-script=' + exported_symbols,
  link_depends: exported_symbols,
  version: meson.project_version(),
  soversion: '0',
  install: true,
  install_rpath: '$ORIGIN',
)
collectives_dep = declare_dependency(link_with: libbraid_collectives, dependencies: libbraid_dep)

install_headers('../include/braid/collectives.h', '../include/braid/multicast.h', subdir: 'braid')
import('pkgconfig').generate(
  name: 'braid-collectives',
  description: 'All-reduce and its family, over Braid',
  requires: 'braid',
  libraries: ['-L${libdir}', '-lbraid-collectives'],
)
