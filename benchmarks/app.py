"""The app's waits and memory, each beside its target, as a user meets them in Chromium.

    python benchmarks/app.py FOLDER

FOLDER holds the RAW frames of one burst, such as a bracket of three 12 MP frames. The card is 200 links to them, in
folders of one burst each. Every wait ends when the page has drawn the picture. Linux only.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
from playwright.sync_api import sync_playwright
from timing import row, table

from burstfuse.formats.inputs import frame_paths

CARD_FILES, FEW_BURSTS, MANY_BURSTS = 200, 5, 50
WINDOW = {"width": 1920, "height": 1080}
THINKING_S = 1  # A user looks at the thumbnails before opening one.
# Returns the seconds from an action until the frame after the one in which the stage has asked for and drawn a merge.
TIMED = """action => new Promise(resolve => {
    const started = performance.now(), canvas = document.getElementById("after").getContext("2d");
    const made = window.createImageBitmap, draw = CanvasRenderingContext2D.prototype.drawImage;
    let fresh;
    window.createImageBitmap = async blob => { const bitmap = await made(blob); fresh ??= bitmap; return bitmap; };
    canvas.drawImage = (bitmap, ...area) => {
        draw.call(canvas, bitmap, ...area);
        if (bitmap != fresh) return;
        delete canvas.drawImage;
        window.createImageBitmap = made;
        requestAnimationFrame(() => resolve((performance.now() - started) / 1000));
    };
    document.querySelector(action).click();
})"""
FIRST_ROW = """() => {
    const row = [...document.querySelectorAll(".tile img")].slice(0, 7);
    return row.length && row.every(image => image.naturalWidth);
}"""


def make_card(folder, frames):
    for number in range(CARD_FILES):
        burst, frame = divmod(number, len(frames))
        (folder / f"{burst:03}").mkdir(exist_ok=True)
        (folder / f"{burst:03}" / frames[frame].name).symlink_to(frames[frame].resolve())


@contextmanager
def app(browser, folder):
    """Yield the page and the server, from a new process."""
    page = browser.new_page(viewport=WINDOW, bypass_csp=True)
    page.set_default_timeout(120_000)
    line = [sys.executable, "-m", "burstfuse", "app", folder, "--no-browser"]
    started = time.perf_counter()
    with psutil.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            page.goto(server.stdout.readline().strip())
            page.wait_for_function(FIRST_ROW)
            yield page, server, time.perf_counter() - started
        finally:
            page.close()
            server.terminate()


def settle(page):
    page.wait_for_timeout(100)
    page.wait_for_selector("#stage.ready[aria-busy=false]")


def timed(page, action):
    seconds = page.evaluate(TIMED, action)
    settle(page)
    return seconds


def waits(browser, burst, card):
    with app(browser, card) as (_, _, thumbnails):
        pass
    with app(browser, burst) as (page, _, _):
        time.sleep(THINKING_S)
        preview = timed(page, "#open-burst")
        looks = [timed(page, f"[data-name=style] label:nth-child({choice}) input") for choice in (2, 3, 1)]
        full_size = timed(page, "#zoom-full")
        zoomed_looks = [timed(page, f"[data-name=style] label:nth-child({choice}) input") for choice in (2, 3, 1)]
    return thumbnails, preview, statistics.median(looks), statistics.median(zoomed_looks), full_size


def memory(browser, card, count):
    """Return the server's megabytes after each burst has been opened, compared and seen at 100%."""
    with app(browser, card) as (page, server, _):
        sizes = []
        for number in range(count):
            timed(page, "#next" if number else "#open-burst")
            timed(page, "#zoom-full")
            sizes.append(server.memory_info().rss / 1e6)
        return sizes


def verdict(work, ours, most, unit):
    digits = {"s": 2, "ms": 0, "MB": 0}[unit]
    row(work, *(f"{it:,.{digits}f} {unit}" for it in (ours, most)), "yes" if ours <= most else "**no**")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("burst", type=Path, metavar="FOLDER")
    parser.add_argument("--runs", type=int, default=5, help="of the waits, whose median is shown")
    parser.add_argument("--bursts", type=int, default=MANY_BURSTS, help="to open for the memory; 0 for none")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as card, sync_playwright() as playwright:
        make_card(Path(card), frame_paths(given.burst))
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        # The first round compiles, and fills the system's cache of files.
        _, *rounds = (waits(browser, given.burst, card) for _ in range(given.runs + 1))
        thumbnails, preview, look, zoomed_look, full_size = map(statistics.median, zip(*rounds, strict=True))
        table("The app, in a window of {width} x {height}".format(**WINDOW), "Wait", "Ours", "At most", "Met")
        verdict(f"From the command to the first row of thumbnails, of {CARD_FILES} files", thumbnails, 2, "s")
        verdict("The first preview", preview, 1.5, "s")
        verdict("A change of look", 1000 * look, 150, "ms")
        verdict("A change of look at 100%", 1000 * zoomed_look, 150, "ms")
        verdict("A 100% view", 1000 * full_size, 500, "ms")
        if given.bursts:
            sizes = memory(browser, card, given.bursts)
            few = sizes[:FEW_BURSTS][-1]
            verdict(f"Memory after {len(sizes)} bursts; {few:.0f} MB after {FEW_BURSTS}", sizes[-1], 1.2 * few, "MB")


if __name__ == "__main__":
    main()
