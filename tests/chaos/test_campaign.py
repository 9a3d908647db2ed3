from tests.chaos.campaign import main
from tests.support import BROKEN_AGENT


def test_the_campaign_fails_when_the_journal_is_broken(capsys):
    options = ["--commands", "80", "--kills", "6", "--fault-rate", "0.1"]
    assert main([*options, "--", *BROKEN_AGENT, "journal"]) == 1
    assert "was journaled, and is unfinished" in capsys.readouterr().out
