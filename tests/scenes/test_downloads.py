"""Against a server on loopback. No test reaches a real address."""

import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from scene_files import Capture, assert_is, load, write_blender, write_npz

import nerf_utils as nu
from nerf_utils.errors import NerfWarning
from nerf_utils.scenes.readers.downloads import DOWNLOADS

CAPTURE = Capture.make()


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Points a scene's name at one of the server's behaviours, and returns the requests made."""
    write_blender(CAPTURE, tmp_path / "top" / "lego")
    whole = Path(shutil.make_archive(tmp_path / "lego", "zip", tmp_path / "top")).read_bytes()
    replies = {
        "/whole.zip": (200, whole, {}),
        "/tiny.npz": (200, write_npz(CAPTURE, tmp_path).read_bytes(), {}),
        "/unsized.zip": (200, whole, {"Content-Length": None}),
        "/moved.zip": (302, b"", {"Location": "/whole.zip"}),
        "/cut.zip": (200, whole[: len(whole) // 2], {"Content-Length": len(whole)}),
        "/half.zip": (200, whole[: len(whole) // 2], {}),
        "/damaged.zip": (200, whole[:400] + bytes(200) + whole[600:], {}),
        "/page.zip": (200, b"\n<!doctype html><p>Sign in", {}),
        "/gone.zip": (404, b"", {}),
    }
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            status, body, headers = replies[self.path]
            self.send_response(status)
            for key, value in {"Content-Length": len(body), **headers}.items():
                if value is not None:
                    self.send_header(key, str(value))
            self.end_headers()
            self.wfile.write(body)

    def point(name, file):
        url = f"http://127.0.0.1:{server.server_port}/{file}"
        monkeypatch.setitem(DOWNLOADS, name, DOWNLOADS[name]._replace(url=url))
        return requests

    monkeypatch.chdir(tmp_path / "top" / "lego")
    monkeypatch.setenv("NERF_UTILS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield point
        server.shutdown()


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("lego", "whole.zip"),
        ("lego", "moved.zip"),
        ("lego", "unsized.zip"),
        ("tiny-lego", "tiny.npz"),
    ],
)
def test_a_scene_is_fetched_once_with_its_credit(name, file, serve):
    requests = serve(name, file)
    with pytest.warns(NerfWarning, match="Heinzelnisse, CC-BY-NC"):
        scene = nu.load_scene(name)
    assert_is(scene, CAPTURE)
    assert scene.name == scene.source == name
    requests.clear()
    assert_is(load(name), CAPTURE)
    assert requests == []


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ("cut.zip", "[Ii]ncomplete"),
        ("half.zip", "incomplete"),
        ("damaged.zip", ""),
        ("page.zip", "web page"),
        ("gone.zip", "404"),
    ],
)
def test_a_bad_download_is_explained_and_not_kept(file, cause, serve, tmp_path):
    serve("lego", file)
    with pytest.raises(nu.NerfError, match=f"Can't download lego .*{cause}.* need no download"):
        load("lego")
    assert list((tmp_path / "cache").iterdir()) == []
    serve("lego", "whole.zip")
    assert_is(load("lego"), CAPTURE)
