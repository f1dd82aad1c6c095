braid_example = executable('braid-example', 'hello.c', dependencies: libbraid_dep)
