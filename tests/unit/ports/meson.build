unit_sources += files('frame_test.cpp', 'memif_test.cpp', 'packet_ring_test.cpp')
unit_deps += port_parts_dep

unit_sources += files('driver_choice_test.cpp')
unit_deps += udp_dep
