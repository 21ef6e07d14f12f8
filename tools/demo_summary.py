"""The last words of `make demo`: python tools/demo_summary.py RUN NOTEBOOKS"""

import json
import sys
from pathlib import Path

run, notebooks = map(Path, sys.argv[1:])
scores = json.loads((run / "eval/metrics.json").read_bytes())
videos = [path for path in sorted(run.rglob("*")) if path.suffix in (".mp4", ".gif")]
if not videos:
    sys.exit(f"Lesson 8 left no video in {run}")
print(f"\nScore:     {scores['psnr']:.2f} dB, SSIM {scores['ssim']:.3f}, on the test views")
print("Video:    ", *videos)
print("Notebooks:", *sorted(notebooks.glob("*.ipynb")))
