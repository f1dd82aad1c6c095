unit_sources += files('frame_test.cpp', 'memif_test.cpp', 'packet_ring_test.cpp')
unit_deps += port_parts_dep
