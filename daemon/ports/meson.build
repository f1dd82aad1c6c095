spdlog_dep = dependency('spdlog', include_type: 'system')
numa_dep = dependency('numa', include_type: 'system')
dpdk_dep = dependency('libdpdk', include_type: 'system')

# What needs no DPDK is apart, so that the unit tests can link it.
port_parts_dep = declare_dependency(
  link_with: static_library(
    'port_parts',
    'frame.cpp', 'interface.cpp', 'kernel_route.cpp', 'memif.cpp', 'numa.cpp', 'packet_ring.cpp',
    'packet_socket.cpp',
    dependencies: [base_dep, fmt_dep, numa_dep],
  ),
  dependencies: base_dep,
)

udp_dep = declare_dependency(
  link_with: static_library(
    'udp',
    'arp_notice.cpp', 'driver_choice.cpp', 'interface_check.cpp', 'udp_port.cpp', 'udp_receiver.cpp',
    'udp_sender.cpp', 'udp_socket.cpp',
    dependencies: [port_parts_dep, fmt_dep],
  ),
  dependencies: port_parts_dep,
)

# DPDK's compiler flags (-march, -include) stay inside this library.
ports_dep = declare_dependency(
  link_with: static_library(
    'ports',
    'af_packet_port.cpp', 'datagram_queue.cpp', 'dpdk.cpp', 'dpdk_log.cpp', 'dpdk_ports.cpp', 'ethdev.cpp',
    'port_set.cpp',
    'vdev_port.cpp',
    dependencies: [port_parts_dep, udp_dep, dpdk_dep, fmt_dep, spdlog_dep],
  ),
  dependencies: port_parts_dep,
)
