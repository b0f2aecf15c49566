cmocka = dependency('cmocka', include_type: 'system')
lua = dependency('lua5.1', 'lua-5.1', include_type: 'system')

# The system's Python is the one that has python3-redis.
redis_python = find_program('/usr/bin/python3', 'python3')

paths = declare_dependency(
  include_directories: '.',
  compile_args: [
    '-DSOURCE_DIR="@0@"'.format(meson.project_source_root()),
    '-DPROJECT_VERSION="@0@"'.format(meson.project_version()),
    '-DCLOCK_SHIM="@0@"'.format(clock_shim.full_path()),
    '-DREDIS_PYTHON="@0@"'.format(redis_python.full_path()),
  ],
)

rig = static_library('rig', 'unit/rig.c', dependencies: [internals_dep, cmocka, paths])
foreach name : ['address', 'address_map', 'alarms', 'attempts', 'claims', 'clock', 'connection', 'fences', 'log', 'opposition', 'renewal', 'rosters', 'ruling', 'sized', 'validity', 'votes']
  test(name, executable('test_' + name, 'unit/test_' + name + '.c', link_with: rig,
                        dependencies: [internals_dep, cmocka, paths]),
       suite: ['unit', 'virtual'])
endforeach

world = declare_dependency(
  link_with: static_library('world', 'sim/node.c', 'sim/world.c', dependencies: [internals_dep, lua, paths]),
  dependencies: [internals_dep, lua, dependency('libcrypto'), paths],
)
timeline = static_library('timeline', 'sim/setups.c', 'sim/timeline.c', dependencies: [world, cmocka])
foreach name : ['acls', 'audits', 'births', 'breaks', 'cluster', 'comeback', 'copies', 'crowds', 'distance', 'doubt', 'failover', 'fleet', 'groups', 'handing', 'init',
                'kinds', 'lists', 'load', 'partitions', 'readers', 'safety', 'sealed_readers', 'semaphores', 'sentinel', 'services', 'turns', 'upheavals', 'watches']
  test(name, executable('test_' + name, 'sim/test_' + name + '.c', link_with: timeline, dependencies: [world, cmocka]),
       suite: ['sim', 'virtual'], timeout: 300)
endforeach
simulate = executable('simulate', 'sim/calm.c', 'sim/checks.c', 'sim/oracle.c', 'sim/simulate.c', 'sim/story.c', 'sim/user.c', dependencies: world)
test('seeds', simulate, args: ['--seeds', get_option('b_sanitize') == 'none' ? '150' : '40'],
     suite: 'sim', timeout: 600, priority: 2)

harness = declare_dependency(
  link_with: static_library('harness', 'support/harness.c', dependencies: [redlock_dep.partial_dependency(includes: true), cmocka]),
  dependencies: [processes, cmocka, paths],
)

# These use the library as it ships, through its public headers.
integration = ['blocking', 'dns', 'embedding', 'faults', 'holding', 'host', 'lifecycle', 'lock', 'servers', 'survey', 'waiting']
if openssl.found()
  integration += 'tls'
endif
foreach name : integration
  test(name, executable('test_' + name, 'integration/test_' + name + '.c', export_dynamic: name == 'dns',
                        dependencies: [harness, redlock_dep, cc.find_library('dl', required: false)]),
       depends: clock_shim, suite: 'integration', timeout: 600, priority: name in ['holding', 'waiting'] ? 1 : 0)
endforeach

test('model', executable('test_model', 'integration/test_model.c', dependencies: [harness, world]),
     suite: 'integration', timeout: 600)

wrapped = []
foreach name : ['malloc', 'calloc', 'reallocarray', 'strdup', 'free', 'tsearch',
                'redisReaderCreateWithFunctions', 'redisReaderFeed']
  wrapped += '-Wl,--wrap=' + name
endforeach
test('memory', executable('test_memory', 'integration/test_memory.c', 'support/harness.c', link_args: wrapped,
                          dependencies: [internals_dep, processes, cmocka, paths]),
     suite: 'integration', timeout: 600)

chaos = executable('chaos', 'chaos.c', 'support/fleet.c', 'support/sites.c', 'support/upheaval.c',
                   dependencies: [processes, redlock_dep, threads])
test('chaos', chaos, args: ['--seconds', '20'], suite: 'chaos', timeout: 600, priority: 1)
test('chaos-cache', chaos, args: ['--seconds', '15', '--ttl-ms', '3000', '--evict', 'volatile-ttl'],
     suite: 'chaos', timeout: 600, priority: 1)
foreach setup : ['sentinel', 'cluster', 'address']
  test('chaos-' + setup, chaos, args: ['--setup', setup, '--seconds', '25'],
       suite: 'chaos', timeout: 600, priority: 1)
endforeach

subdir('programs')
