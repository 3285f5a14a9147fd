"""The app as its user meets it, in Chromium."""

import base64
import os
import shutil

import cv2
import numpy as np
import pytest
from apps import PATIENCE_S, files_in, long_card, running_app, wait_for, write_bracket
from conftest import command, invoke, leaves, needs
from playwright.sync_api import expect, sync_playwright

pytestmark = needs("chromium")


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=1000 * PATIENCE_S)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser):
    """A page that must raise no error and ask nothing of another machine."""
    page, faults = browser.new_page(viewport={"width": 1280, "height": 720}), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda it: it.url.startswith("http://127.0.0.1:") or faults.append(it.url))
    yield page
    page.close()
    assert not faults


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def shown(page):
    """Return the merge's canvas as BGRA, once nothing more is being merged for it."""
    expect(page.locator("#stage.ready")).to_have_attribute("aria-busy", "false")
    data = base64.b64decode(page.locator("#after").evaluate("it => it.toDataURL()").partition(",")[2])
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)


def redrawn(page, action, request="picture"):
    with page.expect_response(f"**/{request}"):
        action()
    return shown(page)


def start_export(page, folder, *choices):
    button(page, "Export…").click()
    page.get_by_role("textbox", name="Folder").fill(str(folder))
    for choice in choices:
        page.get_by_role("radio", name=choice).check()
    button(page, "Export").click()


def test_from_an_empty_start_to_the_commands_file(page, tmp_path):
    write_bracket(tmp_path / "card", "a", 0)
    frames = write_bracket(tmp_path / "card", "b", 1)
    with running_app() as app:
        page.goto(app.url)
        button(page, "Choose a card or folder…").click()
        page.get_by_label("Path").fill(str(tmp_path))
        page.keyboard.press("Enter")
        button(page, "card").click()
        expect(page.get_by_label("Path")).to_have_value(str(tmp_path / "card"))
        button(page, "Choose this folder").click()
        expect(page.get_by_role("option")).to_have_count(2)
        page.get_by_role("option", name="b0.dng").dblclick()
        plain = shown(page)
        assert redrawn(page, lambda: page.get_by_role("slider", name="Exposure").fill("1")).mean() > plain.mean()
        page.get_by_role("radio", name="Vivid").check()
        page.get_by_role("slider", name="Denoise").fill("0.5")
        page.get_by_role("slider", name="Warmth").fill("0.25")
        button(page, "Reference: b1.dng").click()
        expect(button(page, "Reference: b1.dng")).to_have_attribute("aria-pressed", "true")

        page.reload()
        expect(page.get_by_role("radio", name="Vivid")).to_be_checked()
        expect(page.get_by_role("slider", name="Warmth")).to_have_value("0.25")
        start_export(page, tmp_path / "out", "PNG", "16")
        expect(page.locator("#job")).to_contain_text("1 file written")
        (result,) = (tmp_path / "out").iterdir()
        flags = "--exposure 1 --style vivid --denoise 0.5 --wb 2.378,1.177 --reference 1 --bits 16"
        command("merge", *frames, "-o", tmp_path / "command.png", *flags.split()).check_returncode()
        assert result.read_bytes() == (tmp_path / "command.png").read_bytes()

        result.write_bytes(b"mine")
        start_export(page, tmp_path / "out")
        page.get_by_role("dialog", name="A file of that name exists").get_by_text("Cancel").click()
        assert result.read_bytes() == b"mine"
        button(page, "Export").click()
        button(page, "Replace").click()
        wait_for(lambda: result.read_bytes() == (tmp_path / "command.png").read_bytes())

        assert app.stop() == 0
        expect(page.get_by_text("burstfuse has stopped")).to_be_visible()


def test_the_full_size_view_shows_the_exports_pixels(page, tmp_path):
    frames = write_bracket(tmp_path / "card", "a", 0, (1000, 640), orientation=6)
    invoke("merge", *frames, "-o", tmp_path / "whole.png")
    whole = cv2.imread(str(tmp_path / "whole.png"))
    with running_app(tmp_path / "card") as app:
        page.goto(app.url)
        expect(page.get_by_role("option")).to_be_focused()
        page.keyboard.press("Enter")
        shown(page)
        page.keyboard.press("z")
        expect(page.get_by_label("Present zoom")).to_have_text("100%")
        page.mouse.move(200, 200)
        page.mouse.down()
        page.mouse.move(600, 500)
        page.mouse.up()
        corner = shown(page)[..., :3]
        assert cv2.PSNR(corner, whole[: corner.shape[0], : corner.shape[1]]) > 36
        assert cv2.PSNR(corner, whole[1 : corner.shape[0] + 1, : corner.shape[1]]) < 30

        page.keyboard.press("0")
        page.mouse.move(482, 300)
        page.mouse.down()
        page.mouse.move(246, 300)
        page.mouse.up()
        expect(page.get_by_label("Move the divider")).to_have_value("25")
        grey = redrawn(page, lambda: page.keyboard.press("m"), "movement")
        assert np.median(np.ptp(grey[..., :3], axis=2)) <= 1
        assert page.evaluate("document.documentElement.scrollWidth") == 1280
        assert page.locator("input").evaluate_all("all => all.every(it => it.labels.length || it.ariaLabel)")


def test_an_export_outlasts_a_reload_and_can_be_cancelled(page, tmp_path):
    with running_app(long_card(tmp_path / "card")) as app:
        page.goto(app.url)
        page.get_by_role("option").first.dblclick()
        page.get_by_role("radio", name="2\N{MULTIPLICATION SIGN}").check()
        button(page, "Apply to all").click()
        expect(page.get_by_text("Applied to 99 other bursts.")).to_be_visible()
        app.finished("scan")
        start_export(page, tmp_path / "out", "All 100")
        wait_for(lambda: list(tmp_path.glob("out/*/*.jpg")))
        page.reload()
        button(page, "Cancel export").click()
        expect(page.locator("#job")).to_contain_text("Cancelled.")
        written = files_in(tmp_path / "out")
        assert 0 < len(written) < 100
        expect(page.locator("#job")).to_contain_text(f"Cancelled. {len(written)} file")
        assert {cv2.imread(str(tmp_path / "out" / name)).shape for name in written} == {(768, 1024, 3)}


def test_a_corrupt_file_and_odd_names_stop_nothing_else(page, tmp_path):
    stem, card = "<img src=x onerror=alert(1)>&amp;", tmp_path / os.fsdecode(b"<b>card\xff")
    broken = write_bracket(card, stem, 0)[2]
    os.truncate(broken, broken.stat().st_size // 2)
    write_bracket(card, os.fsdecode(b"caf\xe9"), 1)
    with running_app(card) as app:
        page.goto(app.url)
        tiles = page.get_by_role("option")
        expect(tiles).to_have_count(3)
        app.finished("scan")
        tiles.filter(has_text=f"{stem}0.dng").click()
        tiles.filter(has_text=f"{stem}2.dng").first.click(modifiers=["Control"])
        button(page, "Join").click()
        expect(tiles).to_have_count(2)
        start_export(page, tmp_path / "out", "All 2")
        expect(page.locator("#job")).to_contain_text("1 failed.")
        expect(page.locator("#job-lines .error")).to_contain_text(f"{stem}2.dng is")
        assert list(map(os.fsencode, files_in(tmp_path / "out"))) == [b"caf\xe90_20260601-100100_x3.jpg"]

        tiles.filter(has_text="Export failed").dblclick()
        expect(page.locator("#stage-error")).to_contain_text(f"{stem}2.dng is")
        button(page, f"Leave out: {stem}2.dng").click()
        assert shown(page).any()
        expect(page.locator("#stage-error")).to_be_hidden()
        button(page, f"Split: {stem}1.dng").click()
        button(page, "All bursts").click()
        expect(tiles).to_have_count(3)
        expect(page.locator("img[src=x], b")).to_have_count(0)


def test_a_folder_without_bursts_says_so_and_offers_its_pictures(page, tmp_path):
    with running_app(tmp_path) as app:
        page.goto(app.url)
        expect(page.get_by_text("There are no RAW files")).to_be_visible()
        for name in "ab":
            cv2.imwrite(str(tmp_path / f"{name}.jpg"), (255 * leaves((96, 128)) ** 0.45).astype(np.uint8))
        page.keyboard.press("o")
        button(page, "Choose this folder").click()
        button(page, "Take them as one burst").click()
        page.get_by_role("option", name="2 frames").dblclick()
        assert shown(page).any()
        expect(page.get_by_role("radio", name="Best")).to_be_disabled()


def test_a_browser_without_the_key_is_refused(page):
    with running_app() as app:
        assert page.goto(f"http://127.0.0.1:{app.port}/").status == 403
        expect(page.get_by_text("lacks the key")).to_be_visible()
        page.goto(app.url)
        expect(page).to_have_url(f"http://127.0.0.1:{app.port}/")
        assert page.reload().status == 200
        assert page.request.get(app.url, headers={"Host": f"example.test:{app.port}"}).status == 403
