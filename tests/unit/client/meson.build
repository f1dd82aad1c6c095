unit_sources += files('fixtures.cpp', 'protocol_test.cpp', 'stream_test.cpp') + program_name_source
unit_deps += [clients_dep, engine_dep, libbraid_dep]
