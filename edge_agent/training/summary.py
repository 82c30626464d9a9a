"""What `train` prints."""

from edge_agent.core.model import Model


def summary(model: Model) -> str:
    card = model.card
    unit = model.units.get(model.target, "")
    rows = [{**card["validation"], "name": card["method"]}, *card["members"], *card["baselines"]]
    lines = [f"{row['name']:<24} RMSE {row['rmse']:.4g} {unit}  R² {row['r2']:.3f}" for row in rows]
    lines += [f'Dropped "{one["name"]}": it {one["reason"]}.' for one in card["dropped"]]
    return "\n".join(lines + [f"Warning: {warning}" for warning in card["warnings"]])
