"""Check that an installed app starts, and serves its page with every file that the page names."""

import re
import subprocess
from urllib.parse import urljoin
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

with subprocess.Popen(["burstfuse", "app", "--no-browser"], stdout=subprocess.PIPE, text=True) as app:
    try:
        browser, start = build_opener(HTTPCookieProcessor(), ProxyHandler({})), app.stdout.readline().strip()
        addresses = [start, urljoin(start, "/api/status")]
        for address in addresses:
            named = re.findall(r'"(?:\./)?([a-z]+\.(?:js|css|svg))"', browser.open(address, timeout=60).read().decode())
            addresses += {urljoin(start, name) for name in named}.difference(addresses)
        assert urljoin(start, "viewer.js") in addresses
    finally:
        app.terminate()
