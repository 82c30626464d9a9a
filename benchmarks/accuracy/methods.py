"""Every method beside every peer, on the same test rows."""

from collections.abc import Mapping, Sequence

from benchmarks.accuracy.peers import PEERS
from benchmarks.accuracy.scoring import geometric_mean, method_errors, peer_errors, rmse
from benchmarks.accuracy.tables import print_table
from benchmarks.accuracy.tasks import REAL, TASKS
from benchmarks.records import Record

PAPER_CENTRES = 35
# With the same seed and number of centres, each pair shares its centres and differs only in its spreads.
SAME_CENTRES = {
    f"{method}, {PAPER_CENTRES} centres{', current inputs' * current}": (method, current)
    for current in (False, True)
    for method in ("ef-rbf", "sa-rbf")
}
OURS = ("linear", "ri-rbf", "ef-rbf", "sa-rbf", *SAME_CENTRES, "elman", "improved-elman", "manifold-elman", "auto")
METHODS = ("training mean", *PEERS, *OURS)

BEST_PEER = "best peer"
RATIOS = (
    ("auto", BEST_PEER),
    ("auto", "lagged ridge"),
    *((name, name.replace("sa-", "ef-")) for name in SAME_CENTRES if name.startswith("sa-")),
    ("improved-elman", "elman"),
    ("manifold-elman", "elman"),
    ("manifold-elman", "improved-elman"),
)


def run(tasks: Sequence[str], methods: Sequence[str] = METHODS, seed: int = 0) -> None:
    scores: dict[str, list[float]] = {method: [] for method in methods}
    for task in tasks:
        record = TASKS[task]()
        for method, row in scores.items():
            row.append(_score(record, method, seed))
    print_table("Test RMSE", ["Method", *tasks], scores, "#.4g")
    if found := ratios(tasks, scores):
        print_table("Ratios of test RMSE", ["Ratio", *tasks, "Geometric mean, real tasks"], found, ".3f")


def ratios(tasks: Sequence[str], scores: Mapping[str, Sequence[float]]) -> dict[str, list[float | str]]:
    """Those whose both sides were run. A task's best peer is picked by its test score, which favours the peers."""
    if all(peer in scores for peer in PEERS):
        scores = {**scores, BEST_PEER: [min(column) for column in zip(*(scores[peer] for peer in PEERS), strict=True)]}
    found: dict[str, list[float | str]] = {}
    for over, under in RATIOS:
        if over in scores and under in scores:
            row = [a / b for a, b in zip(scores[over], scores[under], strict=True)]
            real = [ratio for task, ratio in zip(tasks, row, strict=True) if task in REAL]
            found[f"{over} / {under}"] = [*row, geometric_mean(real) if real else ""]
    return found


def _score(record: Record, method: str, seed: int) -> float:
    if method == "training mean":
        return rmse(record.target[: record.training_rows].mean() - record.target[record.training_rows :])
    if method in PEERS:
        return rmse(peer_errors(record, method))
    if method in SAME_CENTRES:
        name, current = SAME_CENTRES[method]
        return rmse(method_errors(record, name, centres=PAPER_CENTRES, current_inputs=current, seed=seed))
    return rmse(method_errors(record, method, seed=seed))
