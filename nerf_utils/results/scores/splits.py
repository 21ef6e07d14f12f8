"""Which of a scene's views a run has trained on. The scene's own split may have shifted since.

A scene without a list of test views holds out every eighth photo, so deleting one photo turns
training views into test views. The run's stored cameras say what it really saw.
"""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from ...errors import NerfError, warn
from ...runs.run import Run
from ...scenes.readers.files import some
from ...scenes.scene import Scene, View, held_out

SAME = 1e-4  # between two poses in the unit frame
ADJUSTED = 0.05  # how far a new calibration may have moved a stored pose that has no exact match


def stored_cameras(run: Run, views: Sequence[View]) -> dict[View, int]:
    """The views that the run was given, each with the number of its camera in the run."""
    stored = run.scene.places(run.scene.cameras)
    now = run.scene.places([view.camera for view in views])
    apart, nearest = KDTree(stored).query(now)
    gone = KDTree(now).query(stored)[0] > SAME
    is_stored = apart <= np.where(gone[nearest], ADJUSTED, SAME)
    return {view: at for view, at, found in zip(views, nearest, is_stored, strict=True) if found}


def views_of_run(run: Run, scene: Scene, split: str) -> Sequence[View]:
    """The views of a split as the run knew it: none that it trained on, unless for "train"."""
    everything = [*scene.train, *scene.val, *scene.test]
    stored = stored_cameras(run, everything)
    trained = {view for view, at in stored.items() if at in run.model.views}
    if split == "train":
        return [view for view in everything if view in trained]
    if split == "val" and run.config.holdout:
        kept_back = held_out(len(run.scene.cameras))
        is_held_out = not set(kept_back) & set(run.model.views)
        # A scene with validation views holds none out, but `train_views` may skip the same ones.
        if is_held_out and not (scene.val and run.config.train_views):
            return [view for view in everything if stored.get(view, -1) in kept_back]

    listed = scene.test if split == "test" else scene.val
    seen = [view for view in listed if view in (stored if split == "test" else trained)]
    if not seen:
        return listed
    # If the split has shifted, the old test views are now among the training views.
    unseen = [view for view in scene.train if view not in stored] if split == "test" else []
    views = [view for view in (*unseen, *listed) if view not in seen]
    which = f"what {scene.name} now lists as {split} views ({some([v.name for v in seen], 3)})"
    found = f"{run.path} trained on {len(seen)} of {which}"
    if not views:
        raise NerfError(f'{found}, which leaves none. To score training views, use split="train"')
    warn(f"{found}. In their place, {len(views)} views that it never saw are scored", stacklevel=4)
    return views
