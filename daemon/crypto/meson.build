crypto_deps = [base_dep, dependency('libcrypto', version: '>= 3.0', include_type: 'system')]
crypto_dep = declare_dependency(
  link_with: static_library('cryptography', 'aes_gcm.cpp', 'noise.cpp', 'primitives.cpp', dependencies: crypto_deps),
  dependencies: crypto_deps,
)
