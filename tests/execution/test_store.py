import pickle
import tempfile

import numpy as np
import pytest

import kilovar as kv
from kilovar.execution.store import TemporaryStore


def test_a_store_gives_back_what_it_was_given():
    values = {name: list(range(len(name))) for name in ["zz", "a", "ccc", "b", "eeeee", "dddd", "f"]}
    store = TemporaryStore(values.items(), held=2)
    assert dict(store) == dict(pickle.loads(pickle.dumps(store))) == values
    assert list(store.in_order()) == sorted(values)
    assert store.get("missing") is None


def test_any_slice_of_an_array_comes_back_from_among_the_values():
    store = TemporaryStore([("before", "a")], held=0)
    stored = store.write([np.arange(3.0), np.arange(3.0, 9.0)])
    store.add("after", "b")
    assert store.read(stored, 2, 5).tolist() == [2, 3, 4]
    assert dict(store) == {"before": "a", "after": "b"}


def test_a_temporary_folder_that_cannot_be_written_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    with pytest.raises(kv.InputError, match=r"gone: .* set TMPDIR"):
        TemporaryStore([("a", 1)], held=0)
