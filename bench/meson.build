driver = declare_dependency(
  link_with: static_library('driver', 'cycles.c', 'measure.c', dependencies: libuv),
  dependencies: [libuv, processes],
)

bench = executable(
  'redlock-bench',
  'bench.c', 'contention.c', 'crowds.c', 'holding.c', 'observing.c', 'threads.c', 'uncontended.c', 'waiters.c',
  '../cli/base/duration.c',
  include_directories: '../cli',
  dependencies: [driver, redlock_dep, dependency('threads')],
)
bench_helpers = [
  executable('delay-proxy', 'delay_proxy.c', dependencies: processes),
  executable('renewals', 'renewals.c', dependencies: [driver, redlock_dep]),
]
foreach name : ['floor', 'plain']
  bench_helpers += executable(name, 'baselines/main.c', 'baselines' / name + '.c', dependencies: driver)
endforeach

# Pipelines came with libpq 14.
libpq = dependency('libpq', version: '>=14', method: 'pkg-config', include_type: 'system', required: false)
if libpq.found()
  executable('postgresql', 'baselines/postgresql.c', dependencies: [driver, libpq])
endif
