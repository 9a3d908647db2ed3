from argparse import Namespace

from clawmanager_client._terminal import print_json, say
from clawmanager_client.agent import Applied, Bootstrap, Deadline
from clawmanager_client.agent._apply import apply_bootstrap, pending_steps
from hermes_agent.commands.offline import open_home


def run(arguments: Namespace) -> int:
    hermes, store = open_home()
    bootstrap, deadline = Bootstrap.from_env(), Deadline(120)
    plan = hermes.map_config(bootstrap, dry_run=True)  # It refuses a shell without our variables.
    if arguments.dry_run:
        store.read_only = True
        steps = [change for change, _ in pending_steps(store, bootstrap, deadline)]
        applied = Applied(
            plan.changes + steps, plan.restart_needed, [*bootstrap.problems, *plan.problems]
        )
    else:
        applied = apply_bootstrap(hermes, store, bootstrap, deadline)
    if arguments.json:
        print_json({"dry_run": arguments.dry_run, **vars(applied)})
    else:
        for change in applied.changes:
            say("would" if arguments.dry_run else "done", change)
        for problem in applied.problems:
            say("error", problem)
        if not applied.changes:
            say(f"nothing to change in {hermes.home}")
        elif applied.restart_needed and hermes.status().pid:
            say("warning", "the running gateway needs a restart to take this up")
    return 1 if applied.problems else 0
