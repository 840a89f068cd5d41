"""`read_data_sets`. Every download here is from a server that the test starts."""

import functools
import http.server
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest

from eagerflow import errors
from eagerflow.compat.v1.examples.tutorials.mnist import input_data

SAMPLE = Path(__file__).parents[2] / "examples" / "mnist_sample"


@pytest.fixture(autouse=True)
def url(monkeypatch):
    """Serves the sample, in place of the default source too."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=SAMPLE)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        address = f"http://127.0.0.1:{server.server_port}/"
        monkeypatch.setattr(f"{input_data.DataSet.__module__}.DEFAULT_SOURCE_URL", address)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield address
        server.shutdown()


def test_it_splits_and_scales_the_files_in_a_read_only_folder(tmp_path):
    folder = Path(shutil.copytree(SAMPLE, tmp_path / "mnist"))
    before = sorted(folder.iterdir())
    folder.chmod(0o555)
    mnist = input_data.read_data_sets(folder, one_hot=True)
    assert [part.images.shape for part in mnist] == [(50, 784), (5000, 784), (1000, 784)]
    assert mnist.validation.labels[:5].argmax(1).tolist() == [5, 0, 4, 1, 9]
    assert (mnist.test.images.dtype, mnist.test.images.max()) == (np.float32, 1)
    assert sorted(folder.iterdir()) == before


def test_each_epoch_gives_every_example_once():
    data = input_data.DataSet(np.arange(10).reshape(10, 1, 1), np.arange(10), dtype="uint8", seed=1)
    images, labels = map(np.concatenate, zip(*[data.next_batch(4) for _ in range(5)], strict=True))
    assert images.ravel().tolist() == labels.tolist()
    assert sorted(labels[:10]) == sorted(labels[10:]) == list(range(10))
    assert labels[:10].tolist() != labels[10:].tolist()
    assert data.epochs_completed == 1


def test_missing_files_are_downloaded(tmp_path, url):
    mnist = input_data.read_data_sets(tmp_path / "new", reshape=False, source_url=f"{url}./")
    assert mnist.test.images.shape == (1000, 28, 28, 1)
    assert len(list((tmp_path / "new").iterdir())) == 4


def test_a_download_with_the_wrong_checksum_is_not_kept(tmp_path):
    with pytest.raises(errors.DataLossError, match="wrong checksum"):
        input_data.read_data_sets(tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_truncated_file_is_named(tmp_path):
    name = "train-images-idx3-ubyte.gz"
    (tmp_path / name).write_bytes((SAMPLE / name).read_bytes()[:1000])
    with pytest.raises(errors.DataLossError, match=f"{name} is truncated"):
        input_data.read_data_sets(tmp_path)
