engine_dep = declare_dependency(dependencies: [base_dep, ipc_dep])
