examples = []
foreach name : ['epoll', 'leader', 'minimal', 'threads']
  examples += executable(name, name + '.c', dependencies: redlock_dep)
endforeach
