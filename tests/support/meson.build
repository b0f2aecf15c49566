# Servers and proxies as child processes, for the tests and the benchmarks.
processes = declare_dependency(
  link_with: static_library('processes', 'process.c', 'proxy.c', 'server.c', dependencies: hiredis),
  include_directories: '..',
  dependencies: hiredis,
)

# It is loaded into servers, which have no sanitizer.
clock_shim = shared_module('clock_shim', 'clock_shim.c', override_options: ['b_sanitize=none', 'b_coverage=false'])
