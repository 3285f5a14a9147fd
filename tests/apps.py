"""The real app in a process of its own, a client for it, and cards to open in it."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from http.client import HTTPConnection
from urllib.parse import urlsplit

from conftest import BRACKET, HANDHELD, WARM, leaves, photograph

from burstfuse.core.burst import Exif
from burstfuse.core.tags import Code, text_tag
from burstfuse.simulate.files import frame_dng

PATIENCE_S = 120  # The first merge may have to compile.


def write_bracket(folder, stem, number, shape=(96, 128), **camera):
    """Write the `number`th bracket of a day, as STEM0.dng to STEM2.dng, and return its paths."""
    folder.mkdir(parents=True, exist_ok=True)
    taken = datetime(2026, 6, 1, 10) + timedelta(minutes=number)
    exif = Exif(photo=(text_tag(Code.DateTimeOriginal, f"{taken:%Y:%m:%d %H:%M:%S}"),))
    paths = []
    for index, frame in enumerate(photograph(leaves(shape, number), BRACKET, HANDHELD, colour=WARM).burst.frames):
        own = replace(frame.camera, exif=exif, **{"model": "One"} | camera)
        paths.append(folder / f"{stem}{index}.dng")
        paths[-1].write_bytes(frame_dng(replace(frame, exposure_s=0.01 * BRACKET[index], camera=own)))
    return paths


def long_card(folder):
    """Return a card that takes far longer to export at twice the size than any test waits."""
    frames = write_bracket(folder / "0", "a", 0, (384, 512))
    for number in range(1, 100):
        (folder / str(number)).mkdir()
        for frame in frames:
            (folder / str(number) / frame.name).hardlink_to(frame)
    return folder


def files_in(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def wait_for(find):
    deadline = time.monotonic() + PATIENCE_S
    while not (found := find()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


class Refused(Exception):
    pass


class App:
    def __init__(self, process):
        self.process, self.url = process, process.stdout.readline().strip()
        self.port, self.query = urlsplit(self.url).port, urlsplit(self.url).query

    def request(self, method, path, body=None, **headers):
        connection = HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_S)
        connection.request(method, path, body, {name.replace("_", "-"): value for name, value in headers.items()})
        response = connection.getresponse()
        response.data = response.read()
        connection.close()
        return response

    def call(self, method, path, /, **body):
        response = self.request(method, f"/api/{path}?{self.query}", json.dumps(body) if body else None)
        if response.status != 200:
            raise Refused(json.loads(response.data)["error"])
        return json.loads(response.data) if response.getheader("Content-Type") == "application/json" else response.data

    def finished(self, task):
        return wait_for(lambda: (found := self.call("GET", "status")[task]) and not found["running"] and found)

    def open(self, folder, **how):
        """Return the path of the folder's library."""
        self.call("POST", "open", path=str(folder), **how)
        return f"libraries/{self.finished('scan')['token']}"

    def stop(self, ending=signal.SIGINT):
        self.process.send_signal(ending)
        return self.process.wait(PATIENCE_S)


@contextmanager
def running_app(*arguments):
    line = [sys.executable, "-m", "burstfuse", "app", "--no-browser", *map(os.fspath, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # A test run in the background would pass on its deafness to Ctrl-C.
    with subprocess.Popen(line, **pipes, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        try:
            yield App(process)
        finally:
            process.kill()
