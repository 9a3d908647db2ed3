# shellcheck shell=sh
# ClawManager exports the home with `sh -lc SCRIPT`. Its `tar` fails if Hermes or the agent writes
# a file meanwhile, and can tear a database. A login shell reads this file first, so we do it instead.
if grep -qsE 'base_dir="/config"; target_dir=".base_dir/\.hermes";.* tar czf - ' "/proc/$$/cmdline"; then
    exec clawmanager-hermes export-home
fi
