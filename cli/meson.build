cli = executable(
  'redlock',
  'break.c', 'doctor.c', 'duration.c', 'environment.c', 'family.c', 'keeper.c', 'list.c', 'main.c', 'marks.c',
  'nesting.c', 'print.c', 'receipts.c', 'report.c', 'run.c', 'settings.c', 'status.c', 'steps.c', 'summary.c',
  'sweep.c', 'taking.c', 'trial.c', 'usage.c', 'watch.c',
  dependencies: redlock_dep,
  # So that it finds the library under any prefix.
  install_rpath: get_option('prefix') / get_option('libdir'),
  install: true,
)
install_man('redlock.1')
install_data('redlock.bash', rename: 'redlock', install_dir: get_option('datadir') / 'bash-completion/completions')
