"""The README's script on real photos, on all four profiles: python -m benchmarks.providers [SET...]

The clouds are played by the emulator with the `edge` preset.
"""

import os
import sys
import tempfile
import time

from benchmarks import splits
from cvsdk import Project
from cvsdk_emulator import Emulator


def main() -> None:
    print("| Set | Profile | Result | F1 | Best F1 | Seconds |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as home, Emulator(preset="edge", environment=True):
        os.environ["CVSDK_HOME"] = home
        for name in sys.argv[1:] or ["flowers", "bccd"]:
            train, test = splits.load(name)
            for profile in ("local", "azure", "aws", "google"):
                started = time.perf_counter()
                project = Project.create(name, task=train.task, profile=profile)
                project.upload(train)
                version = project.train()
                with version.deploy():
                    found = version.evaluate(test)
                seconds = time.perf_counter() - started

                result = (
                    f"accuracy {found.accuracy:.3f}"
                    if found.map is None
                    else f"AP50 {found.map50:.3f}, AP {found.map:.3f}"
                )
                best = max(found.at(step / 20).f1 for step in range(20))
                print(f"| {name} | {profile} | {result} | {found.f1:.3f} | {best:.3f} | {seconds:.1f} |", flush=True)


if __name__ == "__main__":
    main()
