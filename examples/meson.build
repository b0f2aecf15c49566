examples = []
foreach name : ['bank', 'epoll', 'leader', 'metrics', 'minimal', 'partitions', 'threads']
  examples += executable(name, name + '.c', dependencies: redlock_dep)
endforeach

libevent = dependency('libevent_core', required: tests and not meson.is_cross_build())
if libevent.found()
  examples += executable('libevent', 'libevent.c', dependencies: [redlock_dep, libevent])
endif
