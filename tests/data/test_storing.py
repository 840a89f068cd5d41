import pytest

import eagerflow as tf

Dataset = tf.data.Dataset


@pytest.mark.parametrize("compression", [None, "GZIP"])
def test_a_saved_dataset_loads_with_its_structure(tmp_path, compression):
    rows = tf.ragged.constant([[[1.0], []], [[2.0, 3.0]]])
    dataset = Dataset.from_tensor_slices({"pair": (["a", "b"], [1, 2]), "rows": rows})
    dataset.save(tmp_path, compression)
    loaded = Dataset.load(tmp_path)
    assert loaded.element_spec == dataset.element_spec
    assert len(loaded) == 2
    assert repr(list(loaded)) == repr(list(dataset))


def test_a_failed_save_keeps_the_old_elements(tmp_path):
    Dataset.range(3).save(tmp_path)
    with pytest.raises(tf.errors.InvalidArgumentError):
        Dataset.range(5).map(lambda n: tf.gather([7, 8], n)).save(tmp_path)
    assert list(Dataset.load(tmp_path).as_numpy_iterator()) == [0, 1, 2]
    Dataset.load(tmp_path).skip(1).save(tmp_path)
    assert list(Dataset.load(tmp_path).as_numpy_iterator()) == [1, 2]
    assert len(list(tmp_path.iterdir())) == 2


def test_a_folder_that_is_empty_or_damaged_is_named(tmp_path):
    with pytest.raises(tf.errors.NotFoundError, match="no dataset"):
        Dataset.load(tmp_path)
    (tmp_path / "dataset.json").write_text('{"spec": {"eval": []}}')
    with pytest.raises(tf.errors.DataLossError, match="damaged"):
        Dataset.load(tmp_path)
