"""A page in an ordinary Firefox, with the few calls of Playwright's page that a journey needs.

Playwright cannot drive Debian's Firefox ESR, so this speaks Marionette, Firefox's own remote protocol.
"""

import json
import os
import re
import socket
import subprocess
import time
from contextlib import contextmanager

OFFLINE = {
    "app.normandy.enabled": False,
    "app.update.disabledForTesting": True,
    "browser.newtabpage.enabled": False,
    "browser.region.network.url": "",
    "browser.safebrowsing.downloads.enabled": False,
    "browser.safebrowsing.malware.enabled": False,
    "browser.safebrowsing.phishing.enabled": False,
    "browser.search.update": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.usage.uploadEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.systemAddon.update.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "toolkit.telemetry.enabled": False,
    "toolkit.telemetry.unified": False,
}
WAIT_S = 60


class Page:
    """Selectors are XPath, and each call waits for its element."""

    def __init__(self, stream):
        self._stream = stream
        self._receive()  # The greeting.
        self._call("NewSession", timeouts={"implicit": WAIT_S * 1000})

    def goto(self, url):
        self._call("Navigate", url=url)

    def go_back(self):
        self._call("Back")

    def wait_for_selector(self, selector):
        (element,) = self._call("FindElement", using="xpath", value=selector)["value"].values()
        return element

    def click(self, selector):
        self._call("ElementClick", id=self.wait_for_selector(selector))

    def fill(self, selector, text):
        self._call("ElementSendKeys", id=self.wait_for_selector(selector), text=text)

    def inner_text(self, selector):
        return self._call("GetElementText", id=self.wait_for_selector(selector))["value"]

    def is_checked(self, selector):
        return self._call("IsElementSelected", id=self.wait_for_selector(selector))["value"]

    def _call(self, command, **arguments):
        message = json.dumps([0, 0, f"WebDriver:{command}", arguments]).encode()
        self._stream.write(b"%d:%b" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._receive()
        assert not error, error["message"]
        return result

    def _receive(self):
        length = b""
        while (digit := self._stream.read(1)).isdigit():
            length += digit
        return json.loads(self._stream.read(int(length)))


@contextmanager
def firefox(path, profile):
    """It makes no request of its own, looks up no name, and stops if it is led to another machine."""
    preferences = OFFLINE | {"marionette.port": 0}
    lines = (f'user_pref("{name}", {json.dumps(value)});\n' for name, value in preferences.items())
    (profile / "user.js").write_text("".join(lines))
    words = [path, "--headless", "--marionette", "--no-remote", "--profile", profile]
    env = os.environ | {
        "HOME": str(profile),
        "MOZ_CRASHREPORTER_DISABLE": "1",
        "MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1",
    }
    said = profile / "output.txt"
    with said.open("w") as output, subprocess.Popen(words, env=env, stdout=output, stderr=output) as process:
        try:
            deadline = time.monotonic() + WAIT_S
            while not (port := re.search(r"Listening on port (\d+)\n", said.read_text())):
                assert process.poll() is None and time.monotonic() < deadline, said.read_text()
                time.sleep(0.1)
            with (
                socket.create_connection(("127.0.0.1", int(port[1])), 2 * WAIT_S) as connection,
                connection.makefile("rwb") as stream,
            ):
                yield Page(stream)
        finally:
            process.terminate()
