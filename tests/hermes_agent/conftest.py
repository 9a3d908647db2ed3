import json

import pytest
import yaml
from dotenv import dotenv_values

from clawmanager_client.agent import Bootstrap, Deadline
from clawmanager_client.agent._config.apply import apply_bootstrap
from clawmanager_client.skills._store.store import SkillStore
from clawmanager_client.toolkit import Variables
from hermes_agent.runtime import Hermes


class Home:
    def __init__(self, path):
        self.path = path

    def apply(self, env, **options):
        hermes = Hermes(Variables(options))
        hermes.home = self.path
        store = SkillStore(hermes.skill_layout(), hermes.state_dir, None)
        applied = apply_bootstrap(hermes, store, Bootstrap.from_env(env), Deadline(30))
        self.outcome, self.hermes = hermes._outcome, hermes
        return applied

    def health(self):
        """After one round of the agent's periodic work."""
        self.hermes.maintain()
        return self.hermes.health()

    def edit_job(self, number=0, **fields):
        """As Hermes would."""
        jobs = self.jobs
        jobs[number].update(fields)
        (self.path / "cron/jobs.json").write_text(json.dumps({"jobs": jobs}))

    def edit(self, name, old, new):
        text = (self.path / name).read_text()
        assert old in text
        (self.path / name).write_text(text.replace(old, new))

    @property
    def env(self):
        return dotenv_values(self.path / ".env")

    @property
    def config(self):
        return yaml.safe_load((self.path / "config.yaml").read_bytes())

    @property
    def jobs(self):
        return json.loads((self.path / "cron/jobs.json").read_text())["jobs"]


@pytest.fixture
def home(clawmanager_home):
    return Home(clawmanager_home)
