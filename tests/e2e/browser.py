"""A report's page in a headless browser, used as a reader would use it."""

import contextlib
import os
import shutil
from pathlib import Path

from selenium import webdriver
from selenium.webdriver import ActionChains
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.actions.action_builder import ActionBuilder
from selenium.webdriver.common.actions.pointer_input import PointerInput
from selenium.webdriver.common.by import By
from selenium.webdriver.firefox.service import Service as FirefoxService

from harness import wait_until

ROW_HEIGHT = 19
QUIET = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update",
         "--disable-dev-shm-usage", "--host-resolver-rules=MAP * ~NOTFOUND"]


class Page:
    def __init__(self, driver):
        self.driver = driver

    @property
    def is_chromium(self):
        return self.driver.name != "firefox"

    def open(self, path, scheme="light", width=1400, height=800):
        self.driver.get("about:blank")
        if self.is_chromium:
            self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {
                "features": [{"name": "prefers-color-scheme", "value": scheme}]})
            self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
                "width": width, "height": height, "deviceScaleFactor": 1, "mobile": False})
        else:
            frame = self.driver.execute_script(
                "return [outerWidth - innerWidth, outerHeight - innerHeight]")
            self.driver.set_window_size(width + frame[0], height + frame[1])
        self.driver.get(path.as_uri())
        assert self.driver.execute_script("return innerWidth") == width

    def settle(self):
        wait_until(lambda: not self.driver.find_elements(By.CSS_SELECTOR, "[aria-busy]"),
                   "the table")

    def __getitem__(self, selector):
        self.settle()
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def text(self, selector):
        return self[selector].get_property("textContent")

    def actions(self):
        return ActionChains(self.driver, duration=0)

    def press(self, *keys):
        self.actions().send_keys(*keys).perform()

    def _spot(self, selector, across, down):
        """Selenium measures from an element's centre."""
        size = self[selector].size
        return self[selector], int((across - 0.5) * size["width"]), down - size["height"] // 2

    def point_at_frame(self, across, depth):
        """`across` is a share of the width."""
        spot = self._spot("#flame", across, depth * ROW_HEIGHT + ROW_HEIGHT // 2)
        self.actions().move_to_element_with_offset(*spot).perform()

    def click_frame(self, across, depth):
        self.point_at_frame(across, depth)
        self.actions().click().perform()

    def tap(self, selector, across=0.5, down=10):
        self.driver.execute_script("arguments[0].scrollIntoView({block: 'nearest'})",
                                   self[selector])
        finger = ActionBuilder(self.driver, mouse=PointerInput("touch", "finger"), duration=0)
        finger.pointer_action.move_to(*self._spot(selector, across,
                                                  down)).pointer_down().pointer_up()
        finger.perform()

    def is_readable(self, selector):
        """Whether all of its text is drawn, within the width of the window."""
        return self[selector].is_displayed() and self.driver.execute_script(
            "const range = document.createRange(); range.selectNodeContents(arguments[0]);"
            "const text = range.getBoundingClientRect();"
            "for (let box = arguments[0]; box; box = box.parentElement) {"
            "    const {left, right} = box.getBoundingClientRect();"
            "    if (text.left < left - 1 || text.right > right + 1) return false; }"
            "return true;", self[selector])

    def drag_over_time(self, start, end):
        (self.actions().move_to_element_with_offset(*self._spot("#timeline", start, 50))
         .click_and_hold().move_to_element_with_offset(*self._spot("#timeline", end, 50))
         .release().perform())

    def frame_colour(self, across, depth):
        """Red, green, blue and alpha, above the frame's text."""
        return self.driver.execute_script(
            "const canvas = document.getElementById('flame');"
            "const dot = new OffscreenCanvas(1, 1).getContext('2d');"
            "dot.drawImage(canvas, -Math.round(canvas.width * arguments[0]), -arguments[1]);"
            "return [...dot.getImageData(0, 0, 1, 1).data];",
            across, depth * ROW_HEIGHT + 2)

    def table(self):
        """{function: (self, total)}, in the table's order."""
        self.settle()
        rows = self.driver.execute_script(
            "return [...document.querySelectorAll('#table tr')].map(row =>"
            "    [row.querySelector('.name'), ...row.querySelectorAll('td > div:first-child')]"
            "    .map(e => e.textContent))")
        return {name: (own, total) for name, own, total in rows}

    def complaints(self):
        """What the console has shown since the last call. Firefox's driver cannot tell."""
        return [entry["message"]
                for entry in self.driver.get_log("browser")] if self.is_chromium else []


@contextlib.contextmanager
def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in QUIET + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options) as driver:
        yield Page(driver)


@contextlib.contextmanager
def firefox(prefix, folder):
    """From a conda prefix. Its window is kept from being narrow by a style of its own."""
    (folder / "chrome").mkdir()
    (folder / "chrome/userChrome.css").write_text(
        ":root { min-width: 0 !important; } #navigator-toolbox { display: none !important; }")
    options = webdriver.FirefoxOptions()
    options.binary_location = str(Path(prefix) / "bin/FirefoxApp/firefox")
    options.set_preference("toolkit.legacyUserProfileCustomizations.stylesheets", True)
    options.set_preference("network.dns.disabled", True)
    for flag in ("-headless", "-profile", str(folder)):
        options.add_argument(flag)
    service = FirefoxService(str(Path(prefix) / "bin/geckodriver"), log_path=os.devnull,
                             env={**os.environ, "LD_LIBRARY_PATH": f"{prefix}/lib"})
    with webdriver.Firefox(service=service, options=options) as driver:
        yield Page(driver)
