"""Compile the kernels once, so that the test workers and the agents they start all find them in the cache."""

from edge_agent.training.options import Method
from tests.core.plant import Watch, history, train_on

if __name__ == "__main__":
    Watch(history(10), model=train_on(history(600), Method.AUTO))
