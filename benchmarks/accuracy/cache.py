"""The peers' estimates, kept between runs because tuning them takes most of the time."""

import hashlib
import json
from pathlib import Path

import numpy as np
import sklearn

from benchmarks.accuracy import peers
from benchmarks.records import Record
from edge_agent.kernels import Floats
from edge_agent.storage.atomic import write_atomically

FOLDER = Path(__file__).parent / ".cache"


def peer_estimate(name: str, record: Record) -> tuple[Floats, str]:
    """`peers.estimate`, computed again whenever the record, the peers' source or scikit-learn has changed."""
    digest = hashlib.sha256(f"{name} {record.training_rows} {sklearn.__version__}".encode())
    for part in (Path(peers.__file__).read_bytes(), record.inputs.tobytes(), record.target.tobytes()):
        digest.update(part)
    path = FOLDER / f"{digest.hexdigest()[:20]}.json"
    if not path.exists():
        estimates, chosen = peers.estimate(peers.PEERS[name], record)
        FOLDER.mkdir(exist_ok=True)
        write_atomically(path, json.dumps({"chosen": chosen, "estimates": estimates.tolist()}).encode())
    kept = json.loads(path.read_bytes())
    return np.array(kept["estimates"]), kept["chosen"]
