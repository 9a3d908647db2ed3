"""The `apply` subcommand."""

from dataclasses import replace

from clawmanager_client._base.errors import ClawManagerError
from clawmanager_client._base.state_file import read_only_state
from clawmanager_client._base.terminal import print_json, say
from clawmanager_client.agent import Applied, Deadline
from clawmanager_client.agent._config.apply import pending_steps, unsupported_in_words
from clawmanager_client.cli._context import Context


def run(context: Context) -> int:
    dry_run = context.arguments.dry_run
    applied = _preview(context) if dry_run else context.apply()
    if context.arguments.json:
        print_json({"dry_run": dry_run, **vars(applied)})
    else:
        for change in applied.changes:
            say("would" if dry_run else "done", change)
        for warning in applied.warnings:
            say("warning", warning)
        for problem in applied.problems:
            say("error", problem)
        if not (applied.changes or applied.problems):
            say(f"nothing to change in {context.runtime.home}")
        elif applied.restart_needed and context.runtime.status().pid:
            say("warning", f"the running {context.runtime.name} needs a restart to take this up")
    return 1 if applied.problems else 0


def preview_runtime(context: Context) -> Applied | None:
    """What the runtime's own `apply` would do, or None if it cannot tell."""
    context._require_instance_variables()
    try:
        plan = context.runtime.preview_apply(context.bootstrap)
    except ClawManagerError as error:
        plan = Applied(problems=[str(error)])
    ignored = unsupported_in_words(context.runtime, context.bootstrap)
    return plan and replace(plan, warnings=[*plan.warnings, *ignored])


def _preview(context: Context) -> Applied:
    context._prepare_to_write()
    bootstrap = context.bootstrap
    with read_only_state():
        plan = preview_runtime(context)
        if plan is None:
            plan = Applied(problems=[f"{context.runtime.name} cannot preview its own files"])
        steps = pending_steps(context._store(read_only=True), bootstrap, Deadline(120))
        changes = [*plan.changes, *(change for change, _ in steps)]
    return replace(plan, changes=changes, problems=[*bootstrap.problems, *plan.problems])
