"""Which processes a contest starts, and what it makes of their results."""

from pathlib import Path

import pytest

from benchmarks import contest

SECONDS = {"ours": 1.0, "quick": 2.0, "slow": 9.0}


@pytest.fixture
def started(monkeypatch):
    """The engines run, in order. Each takes 8 s to warm up, or 2 s if it has filled its cache."""
    engines = []

    def measure(worker, engine, *arguments, is_peer, **settings):
        engines.append(engine)
        if engine == "broken":
            raise SystemExit("broken failed")
        entry = Path(settings["XDG_CACHE_HOME"], "entry")
        warm_up = 2 if entry.exists() else 8
        entry.touch()
        losses = [1.0, 0.6 if engine == "wrong" else 0.5]
        return {"seconds": SECONDS.get(engine, 5.0), "warm_up": warm_up, "losses": losses}

    monkeypatch.setattr(contest, "measure", measure)
    return engines


def play(engines=SECONDS, file=None, again=False):
    one = contest.Contest("worker", ("standard", "model", "cpu"), list(engines), ["ours"])
    faults = contest.run_contests([one], 2, 2, file, again)
    return one.results(), faults


def test_only_an_engines_first_process_is_cold(started):
    results, faults = play()
    assert (started, faults) == (["ours", "quick", "slow", "ours", "quick"], [])
    assert [(r["cold"], r.get("warm")) for r in results.values()] == [(8, 2), (8, 2), (8, None)]


@pytest.mark.parametrize(("again", "rerun"), [(False, ["ours"]), (True, ["ours", "quick"])])
def test_saved_peers_are_rerun_only_on_request_and_if_they_set_a_ratio(
    started, tmp_path, again, rerun
):
    first = play(file=tmp_path / "peers.json")
    started.clear()
    assert play(file=tmp_path / "peers.json", again=again) == first
    assert started == rerun * 2


def test_failures_and_other_losses_are_reported_beside_the_results(started):
    results, (failure, disagreement) = play(["ours", "broken", "wrong"])
    assert list(results) == ["ours", "wrong"]
    assert failure == "broken failed"
    assert "wrong has losses [1.0, 0.6]" in disagreement
