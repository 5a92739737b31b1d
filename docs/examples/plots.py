"""Run the code of docs/plots.md and save its pictures. Needs the `plot` extra.

Usage: python docs/examples/plots.py OUTPUT_FOLDER
"""

import re
import sys
from pathlib import Path

import matplotlib.pyplot as plt

if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    page = (Path(__file__).parents[1] / "plots.md").read_text(encoding="utf-8")
    namespace = {}
    for code, name in re.findall(r"```python\n(.*?)```.*?\(images/(.*?)\)", page, re.S):
        exec(code, namespace)
        plt.savefig(folder / name, dpi=80)
