# The library must be built with -fsanitize=fuzzer-no-link, as scripts/test does.
foreach name : ['addresses', 'referees', 'replies']
  executable('fuzz_' + name, 'fuzz_' + name + '.c', link_args: '-fsanitize=fuzzer', dependencies: internals_dep)
endforeach
