"""Runs a function of `programs.py` on several workers."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def launch(workers, program, folder, module="programs", **environment):
    """With 0 workers, the program is started without mpiexec."""
    launcher = [str(Path(sys.executable).with_name("mpiexec")), "-n", str(workers)]
    command = [sys.executable, "-m", f"tests.distribute.{module}", program, str(folder)]
    return subprocess.run(
        (launcher if workers else []) + command,
        cwd=ROOT,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=240,
    )


def results_of(workers, program, folder, **options):
    """What the program returned on each worker."""
    done = launch(workers, program, folder, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return [pickle.loads((folder / f"{n}.pickle").read_bytes()) for n in range(workers or 1)]


def serve(programs):
    """The other end of `launch`."""
    import eagerflow as tf

    strategy, folder = tf.distribute.MultiWorkerMirroredStrategy(), Path(sys.argv[2])
    result = programs[sys.argv[1]](strategy, folder)
    plain = tf.nest.map_structure(lambda x: x.numpy() if hasattr(x, "numpy") else x, result)
    (folder / f"{strategy.worker_number}.pickle").write_bytes(pickle.dumps(plain))
