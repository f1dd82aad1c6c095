libmnl_dep = dependency('libmnl', include_type: 'system')
netlink_dep = declare_dependency(
  dependencies: libmnl_dep,
  link_with: static_library('netlink', 'driver.cpp', 'links.cpp', 'socket.cpp', dependencies: [base_dep, libmnl_dep]),
)
