numa_dep = dependency('numa', include_type: 'system')

subdir('crypto')
subdir('wire')
subdir('transport')
subdir('engine')
subdir('clients')
if get_option('fuzz')
  subdir_done()
endif
subdir('ports')
subdir('control')
subdir('runtime')
