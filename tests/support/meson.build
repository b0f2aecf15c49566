# Servers and proxies as child processes, for the tests and the benchmarks.
processes = declare_dependency(
  link_with: static_library('processes', 'process.c', 'proxy.c', 'server.c', dependencies: hiredis),
  include_directories: '..',
  dependencies: hiredis,
)
