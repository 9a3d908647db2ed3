# shellcheck shell=sh
# ClawManager imports and exports a home with `sh -lc SCRIPT`, as root. That script uses the wrong
# folder, and follows the tenant's links. A login shell reads this file first, so we do it instead.
if grep -qsE 'base_dir="/[^"]*/instance-[0-9]+(/home)?"; target_dir=' "/proc/$$/cmdline"; then
    exec clawmanager-hermes pod-transfer "$(tr '\0' ' ' <"/proc/$$/cmdline")"
fi
