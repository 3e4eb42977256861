"""A kopf timer for each DeadlineJob. It reads no pods or stats, and writes no status."""

import sys
from typing import Any

import kopf

from benchmarks.scale.nodes import POLL_SECONDS


def main(expected: int) -> None:
    ticked: set[str] = set()

    @kopf.timer("kubepace.io", "v1alpha1", "deadlinejobs", interval=POLL_SECONDS)
    async def tick(uid: str, **_: Any) -> None:
        if uid not in ticked:
            ticked.add(uid)
            if len(ticked) == expected:
                print("ready", flush=True)

    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    kopf.run(settings=settings, clusterwide=True, standalone=True)


if __name__ == "__main__":
    main(int(sys.argv[1]))
