import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pandas as pd
import pooch
import pytest
import rdata
from data.samples import SCORES, TIMES, assert_cells, wide_table

from thetatau import datasets


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A stand-in for the file, on a local server, with an empty cache."""
    path = tmp_path / "site" / datasets.PISA_FILE
    path.parent.mkdir()
    rdata.write_rda(path, {"pisaW": wide_table()[["ID", *SCORES, *TIMES]].astype(float)})
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=path.parent))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.setattr(datasets, "PISA_URL", f"http://127.0.0.1:{server.server_port}/{path.name}")
    monkeypatch.setattr(datasets, "PISA_SHA256", hashlib.sha256(path.read_bytes()).hexdigest())
    monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("THETATAU_DATA", raising=False)
    yield path
    server.shutdown()
    server.server_close()


def test_the_download_is_cached(served):
    assert_cells(datasets.pisa2018_canada(), wide_table())
    served.unlink()
    assert_cells(datasets.pisa2018_canada(), wide_table())


def test_a_changed_file_is_refused(served, monkeypatch):
    served.write_bytes(b"something else")
    with pytest.raises(ValueError, match="SHA256"):
        datasets.pisa2018_canada()
    monkeypatch.setenv("THETATAU_DATA", str(served.parent))
    with pytest.raises(ValueError, match="checksum"):
        datasets.pisa2018_canada()


def test_a_failed_download_says_what_to_do(served):
    served.unlink()
    with pytest.raises(ConnectionError, match=r"offline.*THETATAU_DATA"):
        datasets.pisa2018_canada()


def test_a_local_folder_gives_the_published_data(real_data, monkeypatch):
    monkeypatch.setenv("THETATAU_DATA", str(real_data))
    data = datasets.pisa2018_canada()
    expected = pd.read_csv(real_data / "pisa2018_canada.csv", index_col="ID")
    for prefix, found in {"y_": data.scores, "RT_": data.times}.items():
        pd.testing.assert_frame_equal(
            found.add_prefix(prefix),
            expected.filter(like=prefix),
            check_dtype=False,
            check_names=False,
        )
