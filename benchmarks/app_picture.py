"""Draw the README's picture of the app, with the demo's simulated burst open in Chromium.

python benchmarks/app_picture.py docs/app.jpg
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from app import app, settle
from playwright.sync_api import sync_playwright

with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
    subprocess.run([sys.executable, "-m", "burstfuse", "demo", "-o", folder], check=True)
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    with app(browser, Path(folder, "frames")) as (page, _, _):
        page.set_viewport_size({"width": 1480, "height": 930})
        page.locator("#folder-path").evaluate("path => { path.style.visibility = 'hidden'; }")
        page.keyboard.press("Enter")
        settle(page)
        page.get_by_label("Move the divider").fill("26.5")
        page.locator(":focus").blur()
        page.screenshot(path=sys.argv[1], quality=88)
