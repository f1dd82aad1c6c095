clients_dep = declare_dependency(dependencies: [ipc_dep, engine_dep])
