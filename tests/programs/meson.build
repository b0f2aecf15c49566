# The long ones start first, so that no core waits for them at the end. One runs alone, and last.
priorities = {'assumptions': 1, 'compatibility': 1, 'maintenance': 1, 'packaging': 1, 'examples': -1}
foreach name : ['assumptions', 'cli', 'compatibility', 'examples', 'jobs', 'maintenance', 'networks', 'operators', 'packaging']
  test(name, redis_python, args: ['-B', files('test_' + name + '.py')],
       env: {'REDLOCK_BUILD': meson.project_build_root()},
       depends: [cli, examples, bench, bench_helpers, clock_shim],
       suite: name, timeout: 600, is_parallel: name != 'examples',
       priority: priorities.get(name, 0))
endforeach
