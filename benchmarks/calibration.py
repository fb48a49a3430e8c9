"""Simulation-based calibration of NUTS fits, and of two deliberately wrong likelihoods.

    python benchmarks/calibration.py FOLDER [--replications 200] [--plots docs/images]

Results go to FOLDER as they arrive, so a run resumes and can be extended. After a change to the
engine, use a new folder. The exit status is 1 if a right model fails or the wrong link passes.
Ignoring π moves the other parameters little, and is there to show the limit of the check's power.
"""

import argparse
import sys
from pathlib import Path

import thetatau as tt

DESIGN = {"persons": 100, "items": 5, "categories": [2, 2, 2, 2, 3]}
# On such data from the wide priors, four default chains would take hours. All else is default.
SHORT = {"method": {"method": "nuts", "chains": 1, "draws": 300}}


def without_dependence(data):
    return tt.models.describe("m1", data)


def with_logit_link(data):
    """The priors are still those that the probit data were drawn from."""
    return tt.models.describe("joint", data, link="logit", priors=tt.priors.defaults("probit"))


WRONG = {"no_dependence": ("m2", without_dependence), "logit_link": ("m1", with_logit_link)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--replications", type=int, default=200)
    parser.add_argument("--wrong-replications", type=int, default=60, help="0 skips them")
    parser.add_argument("--all-defaults", action="store_true", help="in place of SHORT; far slower")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--plots", type=Path, help="a folder for the rank plots")
    arguments = parser.parse_args()
    settings = DESIGN if arguments.all_defaults else DESIGN | SHORT

    def check(name, *models, **options):
        where = {"path": arguments.folder / name, "workers": arguments.workers}
        found = tt.calibration_study(*models, **where, **options, **settings)
        print(f"\n{name}\n{found}\n{found.table.nsmallest(5, 'p_value').to_string(index=False)}")
        sys.stdout.flush()
        if arguments.plots:
            found.plot().savefig(arguments.plots / f"calibration_{name}.png", dpi=100)
        return found.passed

    as_expected = [check("default", replications=arguments.replications)]
    for name, (model, fitted) in WRONG.items() if arguments.wrong_replications else ():
        passed = check(name, model, fitted=fitted, replications=arguments.wrong_replications)
        as_expected.append(not passed or name == "no_dependence")
    return int(not all(as_expected))


if __name__ == "__main__":
    sys.exit(main())
