# shellcheck shell=sh
# ClawManager exports the home with `sh -lc SCRIPT`. Its `tar` fails if Hermes or the agent writes
# a file meanwhile, and can tear a database. A login shell reads this file first, so we do it instead.
exported=$(tr '\0' ' ' <"/proc/$$/cmdline" |
    sed -n 's|.*base_dir="\(/[^"]*\)"; target_dir=".base_dir/\.hermes";.* tar czf - .*|\1/.hermes|p')
if [ -n "$exported" ]; then
    exec clawmanager-hermes export-home "$exported"
fi
unset exported
