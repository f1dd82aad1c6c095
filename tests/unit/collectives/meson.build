unit_sources += files('planner_test.cpp', 'reduce_test.cpp')
unit_deps += collectives_core_dep
