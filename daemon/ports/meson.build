spdlog_dep = dependency('spdlog', include_type: 'system')
xdp_deps = [dependency('libxdp', include_type: 'system'), dependency('libbpf', include_type: 'system')]
dpdk_dep = dependency('libdpdk', include_type: 'system')

# The folder of DPDK's drivers, which the command looks in.
dpdk_plugins = meson.get_compiler('cpp').get_define(
  'RTE_EAL_PMD_PATH',
  prefix: '#include <rte_build_config.h>',
  dependencies: dpdk_dep.partial_dependency(compile_args: true, includes: true),
)

# What needs no DPDK is apart, so that the unit tests can link it.
port_parts_dep = declare_dependency(
  link_with: static_library(
    'port_parts',
    'arp.cpp', 'arp_socket.cpp', 'frame.cpp', 'igmp.cpp', 'igmp_host.cpp', 'igmp_reminder.cpp', 'inbox.cpp',
    'intake.cpp', 'interface.cpp', 'interface_port.cpp', 'joined_groups.cpp', 'kernel_groups.cpp',
    'kernel_route.cpp', 'memif.cpp', 'numa.cpp', 'packet_ring.cpp', 'packet_socket.cpp', 'ping.cpp',
    'privileges.cpp', 'vfio.cpp', 'xdp_filter.cpp', 'xdp_socket.cpp',
    dependencies: [base_dep, fmt_dep, numa_dep, xdp_deps],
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
    'af_packet.cpp', 'af_xdp.cpp', 'datagram_queue.cpp', 'dpdk.cpp', 'dpdk_log.cpp', 'dpdk_ports.cpp',
    'ethdev.cpp', 'ethdev_port.cpp', 'nic.cpp', 'steering.cpp',
    'port_set.cpp',
    dependencies: [port_parts_dep, udp_dep, config_dep, dpdk_dep, fmt_dep, spdlog_dep],
  ),
  dependencies: port_parts_dep,
)
