executable('braid-pattern', 'programs/pattern.cpp', dependencies: [libbraid_dep, threads_dep])
executable('braid-load', 'programs/connection.cpp', 'programs/load.cpp', dependencies: libbraid_dep)
executable('braid-bare-loop', 'programs/bare_loop.cpp', dependencies: dpdk_dep)
