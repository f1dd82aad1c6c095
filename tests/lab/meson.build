executable('braid-pattern', 'programs/pattern.cpp', dependencies: [libbraid_dep, threads_dep])
executable('braid-load', 'programs/connection.cpp', 'programs/load.cpp', dependencies: libbraid_dep)
