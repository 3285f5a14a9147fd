import os
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from datetime import datetime, timedelta
from html.parser import HTMLParser
from itertools import accumulate

import pytest
from conftest import command, invoke, leaves, needs, photograph

from burstfuse import InputError, OutputError
from burstfuse.card.batch import plan_jobs
from burstfuse.core.burst import Camera, Exif
from burstfuse.core.tags import Code, text_tag
from burstfuse.simulate import Handling
from burstfuse.simulate.files import frame_dng

THREE, FIVE, NINE = (1, 0.25, 4), (0.25, 0.5, 1, 2, 4), (1, 1, 1, 3, 3, 3, 9, 9, 9)
# Exposures, the first frame's seconds, the pause before the set, and whether the scene is new.
SETS = [
    (THREE, 0.01, 60, True),
    (THREE, 0.01, 0.2, False),
    (THREE, 0.0125, 0.2, False),
    (FIVE, 0.002, 30, True),
    (FIVE, 0.002, 0.2, False),
    (NINE, 0.002, 0.2, True),
    ((1,), 0.004, 5, True),
    ((1, 1 / 3, 1 / 12), 6, 20, True),
    ((1, 1 / 3, 1 / 12), 6, 3, False),
    ((1,) * 5, 0.03, 8, True),
    ((1,) * 9, 0.03, 0.2, True),
    ((1,), 0.01, 4, False),
]


def make_card(folder, sets):
    """Write the sets as one camera would, and return each one's file names."""
    clock, scene, groups = datetime(2026, 6, 1, 23, 58), 0, []
    for exposures, seconds, pause, is_new in sets:
        clock, scene = clock + timedelta(seconds=pause), scene + is_new
        handling = Handling(shift_px=3, rotation_deg=0.5)
        frames = photograph(leaves((128, 192), scene), exposures, handling, seed=len(groups)).burst.frames
        groups.append([])
        for frame in frames:
            exif = Exif(photo=(text_tag(Code.DateTimeOriginal, f"{clock:%Y:%m:%d %H:%M:%S}"),))
            frame = replace(frame, exposure_s=seconds * frame.stated_exposure, camera=Camera(model="One", exif=exif))
            number = 9900 + sum(map(len, groups))
            path = folder / "DCIM" / f"{number // 10000 + 100}CAMRA" / f"IMG_{number % 10000:04}.DNG"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(frame_dng(frame))
            groups[-1].append(path)
            clock += timedelta(seconds=frame.exposure_s + 0.2)
    return groups


def results(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


def test_a_card_of_200_files_is_grouped_exactly_and_survives_a_kill(tmp_path):
    card, out = tmp_path / "card", tmp_path / "out"
    groups = make_card(card, SETS * 4)
    folder = groups[0][0].parent
    (corrupt := folder / "IMG_9899.DNG").write_bytes(groups[0][0].read_bytes()[:999])
    assert sum(map(len, groups)) + 1 > 200
    for name in ("IMG_9900.JPG", "IMG_9900.xmp", "._IMG_9900.DNG", ".Trashes/IMG_1.DNG"):
        (folder / name).parent.mkdir(exist_ok=True)
        shutil.copy(groups[0][0], folder / name)
    assert [list(job.frames) for job in plan_jobs(card, out, "dng")] == [[corrupt], *groups]

    line = ["batch", card, "-o", out, "--fast"]
    with subprocess.Popen([sys.executable, "-m", "burstfuse", *line], stdout=subprocess.PIPE) as process:
        for _ in range(3):
            process.stdout.readline()
        process.send_signal(signal.SIGKILL)
    finished = {path: time for path, time in results(out).items() if path.suffix == ".dng"}
    done = command(*line)
    assert done.returncode == 1
    assert done.stdout.splitlines()[-1] == f"{48 - len(finished)} merged, {len(finished)} already done, 1 failed."
    assert "IMG_9899.DNG" in done.stderr
    assert 3 <= len(finished) < 48 == len(results(out))
    assert finished.items() <= results(out).items()


def test_dry_run_shards_and_counting(tmp_path):
    card, out = tmp_path / "card", tmp_path / "card" / "merged"
    make_card(card, SETS[:3] + SETS[6:7])
    assert invoke("batch", card, "-o", out, "--dry-run").splitlines()[-1].startswith("4 found")
    assert invoke("batch", card, "-o", out, "--dry-run", "--frames", 5).splitlines()[-1].startswith("2 found")
    assert not out.exists()
    summaries = [invoke("batch", card, "-o", out, "--no-singles", "--shard", share) for share in ("1/2", "2/2", "1/1")]
    assert [text.splitlines()[-1][:19] for text in summaries] == [
        "2 merged, 0 already",
        "1 merged, 0 already",
        "0 merged, 3 already",
    ]
    with pytest.raises(InputError, match="from 1 to N"):
        invoke("batch", card, "-o", out, "--shard", "0/2")


def test_another_card_with_the_same_names_is_not_taken_for_done(tmp_path):
    for pause in (60, 600):
        make_card(tmp_path / "card", [(THREE, 0.01, pause, True)])
        assert "1 merged" in invoke("batch", tmp_path / "card", "-o", tmp_path / "out", "--format", "jpg")


def grouped(folder, shots):
    """Return the file numbers of each burst on a card of (number, exposure, time) in seconds."""
    for number, seconds, start in shots:
        (frame,) = photograph(leaves((64, 96)), (1,)).burst.frames
        clock = datetime(2026, 6, 1) + timedelta(seconds=start)
        camera = Camera(exif=Exif(photo=(text_tag(Code.DateTimeOriginal, f"{clock:%Y:%m:%d %H:%M:%S}"),)))
        (folder / f"IMG_{number:04}.dng").write_bytes(frame_dng(replace(frame, exposure_s=seconds, camera=camera)))
    return [[int(path.stem[4:]) for path in job.frames] for job in plan_jobs(folder, folder / "out", "dng")]


@pytest.mark.parametrize(
    ("exposures", "times", "sizes"),
    [
        ((8, 2, 30), (0, 16, 21), [3]),
        ((8, 2, 30), (8, 18, 51), [3]),
        ((30, 30, 30), (0, 61, 122), [3]),
        ((30, 30, 30), (0, 45, 145), [1, 1, 1]),
    ],
)
def test_a_dark_frame_is_no_pause_but_a_wait_is(tmp_path, exposures, times, sizes):
    assert list(map(len, grouped(tmp_path, zip(range(3), exposures, times, strict=True)))) == sizes


@pytest.mark.parametrize(
    "brackets",
    [
        [(1000, 4000, 250, 4000, 60)],
        [(1000, 4000, 250, 4000, 60)] * 2,
        [(4000, 4000, 1000, 4000, 250)],
        [(8000, 8000, 2000, 500, 125), (8000, 8000, 2000)],
        [(1 / 8, 1 / 2, 1 / 30, 2, 1 / 30)],
        [(100, 400, 25), (400, 100, 25)],
    ],
)
def test_a_bracket_that_meets_the_shutters_limit(tmp_path, brackets):
    exposures = [1 / speed for bracket in brackets for speed in bracket]
    shots = zip(range(99), exposures, accumulate(exposures, initial=0), strict=False)
    assert list(map(len, grouped(tmp_path, shots))) == list(map(len, brackets))


def test_file_numbers_that_start_again_within_one_second(tmp_path):
    numbers = [9998, 9999, 1, 2, 3, 4]
    shots = [(number, THREE[index % 3] / 100, 0) for index, number in enumerate(numbers)]
    assert grouped(tmp_path, shots) == [numbers[:3], numbers[3:]]
    assert [job.frames[0].stem for job in plan_jobs(tmp_path, tmp_path, "dng", frames=3)] == ["IMG_9998", "IMG_0002"]


def test_a_repeated_report_covers_every_result_in_the_folder(tmp_path):
    card, out = tmp_path / "card", tmp_path / "out"
    make_card(tmp_path / "other", [(THREE, 0.01, 900, True)])
    for kind in ("dng", "exr", "tif", "jpg"):
        invoke("batch", tmp_path / "other", "-o", out, "--fast", "--format", kind)
    for count in (1, 2, 2):
        make_card(card, SETS[:count])
        invoke("batch", card, "-o", out, "--fast", "--report", out / "report.html")
        page = Page((out / "report.html").read_text("utf-8"))
        assert all(path.name in page.text for path in out.rglob("*_x3.*"))
        tags = [tag for tag, _ in page.tags]
        assert (tags.count("input"), [it.get("alt") for _, it in page.tags].count("The merge")) == (count, count + 4)
    (out / "mine.html").write_text("<h1>Mine</h1>")
    with pytest.raises(OutputError, match="--force"):
        invoke("batch", card, "-o", out, "--report", out / "mine.html")


def test_the_longest_names_still_give_distinct_results(tmp_path):
    for index, (path,) in enumerate(make_card(tmp_path, [((1,), 0.01, 0, True), ((1,), 0.01, 9, True)])):
        path.rename(path.with_name("é" * 120 + f"{index}.dng"))
    for summary in ("2 merged", "2 already done"):
        assert summary in invoke("batch", tmp_path, "-o", tmp_path / "out", "--fast")


def test_copies_of_a_folder_are_not_mixed(tmp_path):
    (first,) = make_card(tmp_path / "a", SETS[9:10])
    (second,) = make_card(tmp_path / "b", SETS[9:10])
    assert [list(job.frames) for job in plan_jobs(tmp_path, tmp_path / "out", "dng")] == [first, second]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_that_are_not_utf_8(tmp_path):
    (paths,) = make_card(tmp_path, SETS[:1])
    for path in paths:
        path.rename(path.with_name(os.fsdecode(b"K\xf6ln " + path.name.encode())))
    done = command("batch", tmp_path, "-o", tmp_path / "out", "--report", tmp_path / "a.html")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "1 merged, 0 already done, 0 failed.")


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def report(tmp_path):
    markup = "<b onclick=x>$a &amp;"
    frames = photograph(leaves(), THREE, Handling(shift_px=3, subjects=1)).burst.frames
    for index, frame in enumerate(frames):
        (tmp_path / f"{markup}{index}.dng").write_bytes(frame_dng(replace(frame, camera=Camera(model="</p><i>"))))
    invoke("merge", tmp_path, "-o", tmp_path / "a.jpg", "--report", tmp_path / "a.html")
    return tmp_path / "a.html"


def test_the_report_is_self_contained_and_keeps_names_as_text(report):
    page = Page(report.read_text("utf-8"))
    assert "<b onclick=x>$a &amp;0.dng" in page.text
    assert "</p><i>" in page.text
    assert not {"b", "i", "link"} & {tag for tag, _ in page.tags}
    assert {it["src"][:11] for _, it in page.tags if "src" in it} == {"data:image/"}
    shown = {it["alt"] for tag, it in page.tags if tag == "img"}
    assert shown > {"Frame 0", "Frame 1", "Frame 2", "The merge", "Before", "After", "What moved"}


@needs("chromium")
def test_the_contact_sheet_divider_and_zoom_work_in_a_browser(report, tmp_path):
    text = report.read_text("utf-8")
    section = text[text.index("<section>") : text.index("<script>")]
    report.write_text(text.replace(section, 2 * section), "utf-8")
    probe = """<script>onload = () => {
        const input = document.querySelector("input"), style = it => getComputedStyle(document.querySelector(it));
        input.value = 20;
        input.dispatchEvent(new Event("input", { bubbles: true }));
        document.querySelector("button").click();
        document.title = [
            [...document.images].every(image => image.naturalWidth),
            [...document.querySelectorAll("nav a")].map(link => document.querySelector(link.hash).tagName),
            style(".before").clipPath,
            Math.round(100 * parseFloat(style(".divider").left) / parseFloat(style(".compare").width)),
            [".compare > img", ".before img"].map(it => new DOMMatrix(style(it).transform).a),
        ].join(" ");
    }</script>"""
    report.write_text(report.read_text("utf-8") + probe, "utf-8")
    flags = (
        "--headless --disable-gpu --no-first-run --disable-background-networking --disable-component-update --dump-dom"
    )
    line = [
        "chromium",
        *flags.split(),
        *["--no-sandbox"] * (os.geteuid() == 0),
        f"--user-data-dir={tmp_path / 'profile'}",
    ]
    shown = subprocess.run([*line, report.as_uri()], capture_output=True, text=True, check=True, timeout=120).stdout
    assert "<title>true SECTION,SECTION inset(0px 80% 0px 0px) 20 2,2</title>" in shown
