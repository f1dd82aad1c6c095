multicast_deps = [worker_dep]
multicast_dep = declare_dependency(
  link_with: static_library(
    'multicast',
    'fan.cpp', 'multicast.cpp', 'multicaster.cpp', 'subscriptions.cpp',
    dependencies: multicast_deps,
  ),
  dependencies: multicast_deps,
)
