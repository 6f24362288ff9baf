"""Where the studies find their cards and put what they make."""

from pathlib import Path

import bayes_freezein as bf

CARDS = Path(__file__).parent.parent / "inference"
RESULTS = Path("results")

bf.enable_cache()


def log_uniform(low, high):
    return {"prior": "log_uniform", "low": low, "high": high}


def save(name, figure, table):
    """Write a study's figure and table under results/, and print the table."""
    RESULTS.mkdir(exist_ok=True)
    figure.savefig(RESULTS / f"{name}.png", dpi=150)
    table.to_csv(RESULTS / f"{name}.csv", index=False)
    print(table.to_string(index=False, float_format="{:.5g}".format, max_rows=60))
