membership_deps = [base_dep, fmt_dep, transport_dep]
membership_dep = declare_dependency(
  link_with: static_library(
    'membership',
    'invitation_code.cpp', 'join.cpp', 'key_replacement.cpp', 'membership.cpp',
    dependencies: membership_deps,
  ),
  dependencies: membership_deps,
)
