"""Speed and scale, each figure measured beside a peer in the same run."""
