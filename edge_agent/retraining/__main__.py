"""Retraining as the agent's child process: a `Job` comes on standard input, and lines of JSON go back."""

import json
import os
import pickle
import sys
from typing import Any

from edge_agent.errors import InputError, missing_extra
from edge_agent.retraining.priority import give_way

_to_agent = os.fdopen(os.dup(sys.stdout.fileno()), "w")


def _say(**news: Any) -> None:
    print(json.dumps(news), file=_to_agent, flush=True)  # If the agent has died, this ends the child too.


def _retrain() -> None:
    from edge_agent.agent.state.choices import handed_over
    from edge_agent.retraining.candidate import Request, retrain
    from edge_agent.storage.model_file import save_model

    job = pickle.load(sys.stdin.buffer)
    model, score, scored_from_ns = retrain(
        job.settings,
        job.state_dir,
        job.same_hard_sensor,
        Request(**job.request),
        lambda note: _say(note=note),
        lambda step, done: _say(step=step, done=done),
    )
    _say(score=score.fields(), scored_from_ns=scored_from_ns)
    save_model(model, handed_over(job.state_dir, model.id))


if __name__ == "__main__":
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # What a library prints is no news.
    for warning in give_way():
        _say(note=warning)
    try:
        _retrain()
    except InputError as refusal:
        _say(refusal=str(refusal))
    except ModuleNotFoundError as error:
        if not (message := missing_extra(error, "Retraining")):
            raise
        _say(refusal=message)
