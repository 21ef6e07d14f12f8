"""Kill `nerf-utils train` at seeded moments. As a script, this file is the trainer that dies.

    python crashing.py STEP OPERATIONS SECONDS train ...

It waits for the first save of STEP or later, then for so many more operations on files, and then
for so many seconds. So a kill lands inside a save as surely on a fast machine as on a slow one.
"""

import os
import random
import re
import signal
import sys
import threading

KILL = getattr(signal, "SIGKILL", signal.SIGTERM)  # on Windows, os.kill lets nothing run either
CHECKPOINT_EVERY = 5


def die_later(step, operations, seconds):
    armed = False

    def watch(event, arguments):
        nonlocal armed, operations
        if event not in ("open", "os.mkdir", "os.rename", "os.remove", "os.rmdir"):
            return
        path = str(arguments[0])
        if draft := re.search(r"(\d{9}|run\.json)\.unfinished", path):
            armed |= (0 if draft[1] == "run.json" else int(draft[1])) >= step
        if armed and (event != "open" or draft or path.endswith(".csv")):
            operations -= 1
            if operations == -1 and seconds:
                threading.Timer(seconds, os.kill, (os.getpid(), KILL)).start()
            elif operations == -1:
                os.kill(os.getpid(), KILL)

    sys.addaudithook(watch)


def assert_kills_change_nothing(folder, preset, kills):
    import tiny

    import nerf_utils as nu

    steps, dice = CHECKPOINT_EVERY * (2 * kills + 10), random.Random(0)
    name, weight = ("depth", 0.01) if preset == "splats" else ("spread", 1)
    given = {"steps": steps, "loss_weights": f"{name}={weight}"}
    whole = tiny.config(preset, **given, checkpoint_every=None)
    losses = f"{tiny.__file__}:{name}"
    spread = nu.train(tiny.scene(), whole, folder / "whole", losses=losses).history[name]

    out = folder / "killed"
    command = tiny.arguments(out, preset, **given, checkpoint_every=CHECKPOINT_EVERY)
    command += ["--losses", losses]
    in_a_save, reached = 0, []
    for kill in range(kills):
        step = round(0.7 * steps * (kill + 1) / kills) if kill != 2 else 0  # 0: in starting up
        moment = [(dice.randrange(1, 6), 0), (0, dice.uniform(0, 0.1)), (dice.randrange(30), 0)]
        launcher = [__file__, *map(str, (step, *moment[kill % 3]))]
        status, output = tiny.finish(tiny.start(command, launcher))
        assert abs(status) == KILL, output
        assert "damaged" not in output
        in_a_save += any(out.glob("checkpoints/*.unfinished"))
        reached.append(max(tiny.saved_steps(out), default=0))
    print(f"{in_a_save} of {kills} kills were in a save. The steps kept: {reached}")
    assert in_a_save >= kills // 4 + 1
    assert reached == sorted(reached)

    status, output = tiny.finish(tiny.start(command))
    assert status == 0, output
    assert f"Resuming from step {reached[-1]} " in output
    assert not list(out.rglob("*.unfinished"))
    tiny.assert_same_state(out, folder / "whole")
    assert nu.load_run(out).history[name].tolist() == spread.tolist()


if __name__ == "__main__":
    from nerf_utils.cli import main

    die_later(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]))
    sys.exit(main(sys.argv[4:]))
