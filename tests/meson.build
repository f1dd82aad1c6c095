catch2_dep = dependency('catch2', include_type: 'system')
if catch2_dep.version().version_compare('>= 3')
  catch_dep = dependency('catch2-with-main', include_type: 'system')
else
  catch_dep = declare_dependency(
    link_with: static_library('catch_main', 'catch_main.cpp', dependencies: catch2_dep,
                              override_options: ['optimization=0', 'debug=false']),
    dependencies: catch2_dep,
  )
endif

# Test files may have private names in common.
file_by_file = ['unity=off']

subdir('cuda')
subdir('fuzz')
subdir('unit')
subdir('sim')
subdir('threads')
subdir('lab')
