crypto_deps = [base_dep, dependency('libcrypto', version: '>= 3.0', include_type: 'system')]
crypto_sources = files('aes_gcm.cpp', 'noise.cpp', 'openssl_gcm.cpp', 'primitives.cpp')
if host_machine.cpu_family() == 'x86_64'
  crypto_deps += meson.get_compiler('cpp').find_library('IPSec_MB', has_headers: 'intel-ipsec-mb.h')
  crypto_sources += files('ipsec_mb_gcm.cpp')
endif
crypto_dep = declare_dependency(
  link_with: static_library('cryptography', crypto_sources, dependencies: crypto_deps),
  dependencies: crypto_deps,
)
