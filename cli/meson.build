cli = executable(
  'redlock',
  'doctor.c', 'duration.c', 'keeper.c', 'main.c', 'marks.c', 'print.c', 'report.c', 'run.c',
  'settings.c', 'status.c', 'sweep.c', 'trial.c',
  dependencies: redlock_dep,
  # So that it finds the library under any prefix.
  install_rpath: get_option('prefix') / get_option('libdir'),
  install: true,
)
install_man('redlock.1')
