"""The worker's script: start_worker.py EXCHANGE_FOLDER [PACKAGES_FOLDER]"""

import sys
from pathlib import Path

if __name__ == "__main__":
    # Not through PYTHONPATH, where Slicer's launcher would put its own packages ahead of ours.
    sys.path[:1] = [str(Path(__file__).resolve().parents[1]), *sys.argv[2:]]
    from msumlp.worker.server import serve

    serve(Path(sys.argv[1]))
