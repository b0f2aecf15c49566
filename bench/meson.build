driver = declare_dependency(
  link_with: static_library('driver', 'cycles.c', 'measure.c', dependencies: libuv),
  dependencies: [libuv, processes],
)

bench = executable(
  'redlock-bench',
  'bench.c', 'contention.c', 'holding.c', 'observing.c', 'uncontended.c', '../cli/duration.c',
  dependencies: [driver, redlock_dep],
)
bench_helpers = [executable('delay-proxy', 'delay_proxy.c', dependencies: processes)]
foreach name : ['floor', 'plain']
  bench_helpers += executable(name, 'baselines/main.c', 'baselines' / name + '.c', dependencies: driver)
endforeach
