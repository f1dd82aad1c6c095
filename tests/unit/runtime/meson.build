unit_sources += files('live_settings_test.cpp', 'placement_test.cpp', 'state_directory_test.cpp')
unit_deps += runtime_dep
