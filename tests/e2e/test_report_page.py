"""The page of a report, in Chromium. `make check-browsers` adds Firefox, axe and speedscope."""

import base64
import os
import re
import shutil
from pathlib import Path

import pytest

from harness import needs_root, wait_until
from reports import MS, remember, report, save, table

if not shutil.which("chromedriver"):
    pytest.skip("needs Chromium and its driver", allow_module_level=True)

from selenium.webdriver import Keys  # noqa: E402

from browser import chromium, firefox  # noqa: E402

SHOP, CRON = {"service_name": "shop"}, {"service_name": "cron"}


BROWSERS = os.environ.get("TEST_BROWSERS")
WIDTHS = pytest.mark.parametrize("width", [390, 700, 1280])
LONG = "std::map<" + "very::long::name<and_more>, " * 8 + "int>::operator()"


@pytest.fixture(scope="module", params=["chromium", "firefox"] if BROWSERS else ["chromium"])
def browser(request, tmp_path_factory):
    with chromium() if request.param == \
            "chromium" else firefox(BROWSERS, tmp_path_factory.mktemp("firefox")) as page:
        yield page


@pytest.fixture
def show(browser, oldflame):
    """show(ARGUMENTS) opens that report. Any message on the console fails the test."""
    def open_report(*arguments, **options):
        oldflame.env["TZ"] = "CET-1"
        report(oldflame, "-o", "page.html", *arguments)
        browser.open(oldflame.folder / "page.html", **options)
        return browser
    yield open_report
    assert browser.complaints() == []


@pytest.fixture
def incident(oldflame):
    """Ten minutes of 1 s each, and 5 s more from a cron job in the eighth. From the left:
    all; shop, cron; main, main; serve, deflate; parse, sys_write; parse."""
    for minute in range(10):
        remember(oldflame, minute, [
            ("main:1 serve:2 parse:30", 40, SHOP), ("main:1 serve:2 parse:31 parse:30", 20, SHOP),
            ("main:1 serve:3 sys_write", 40, SHOP),
            *[("main:5 deflate:9", 500, CRON)] * (minute == 7)
        ], comment="oldflame 0.1: kept=100 lost_ring_full=2")


def test_heading_tooltip_colours_and_zoom(show, incident):
    page = show()
    assert page.text("#when") == "2026-03-01 04:00:00 to 04:10:00 CET, 10 profiles"
    assert page.text("#quality") == "100.0% whole stacks, 20 samples lost (ring_full 20)"
    assert page.driver.execute_script("return performance.getEntriesByType('resource')") == []
    red, _, blue, _ = page.frame_colour(0.2, 4)
    assert red > blue
    red, _, blue, _ = page.frame_colour(0.5, 4)
    assert red < blue, "the kernel has another colour"
    assert page.frame_colour(0.9, 4)[3] == 0

    page.point_at_frame(0.2, 4)
    assert page["#tooltip"].text.split("\n") == [
        "parse", "Total", "6.000 s (40.0%)", "Self", "4.000 s (26.7%)", "In", "shop",
        "4.000 s", "/src/parse.c:30", "2.000 s", "/src/parse.c:31"]
    page.click_frame(0.2, 4)
    page.point_at_frame(0.9, 4)
    assert page.text("#frame") == "parse: 6.000 s (40.0%)"
    assert page.frame_colour(0.32, 5)[3] == 255 and page.frame_colour(0.35, 5)[3] == 0
    assert set(page.table()) == {"parse", "main", "serve"}
    page["#unzoom"].click()
    page.point_at_frame(0.9, 3)
    assert page.text("#frame") == "deflate: 5.000 s (33.3%)"


@needs_root
def test_choosing_among_events(show, oldflame, program):
    oldflame.record("--event", "cpu,memory", "--", program("memory"), "mixes", 60)
    page = show(oldflame.output)
    assert page.text("#amount").startswith("CPU: ")
    page["#types button:last-child"].click()
    wait_until(lambda: "memory_growth: " in page.driver.execute_script(
        "return document.body ? document.body.innerText : ''"), "the other type")
    assert "maps_and_keeps" in page.table()


def test_search_table_and_inversion(show, incident):
    page = show()
    assert page.table()["parse"] == ("6.000 s 40.0%", "6.000 s 40.0%")
    assert list(page.table())[:3] == ["parse", "deflate", "sys_write"]
    page["#titles th:nth-child(3) button"].click()
    assert list(page.table())[:2] == ["main", "serve"]
    page["#titles button"].click()
    assert list(page.table()) == sorted(page.table())
    page["#table button"].click()
    assert page.text("#matched") == "Matched 5.000 s (33.3%)"

    page["#search"].send_keys("PARSE|(")
    assert page.text("#matched") == "Matched 0.000 s (0.0%)"
    page["#regex"].click()
    assert page.text("#matched") == "That is not a regular expression"
    page["#search"].send_keys(Keys.BACKSPACE, "defl")
    assert page.text("#matched") == "Matched 11.000 s (73.3%)"
    assert list(page.table()) == ["deflate", "parse"]
    assert page.frame_colour(0.2, 4)[3] == 255 and 0 < page.frame_colour(0.5, 4)[3] < 100

    page["#invert"].click()
    for across, depth, frame in ((0.2, 1, "parse: 6.000"), (0.35, 2, "parse: 2.000"),
                                 (0.9, 2, "serve: 4.000")):
        page.point_at_frame(across, depth)
        assert page.text("#frame").startswith(frame)


def test_range_and_service_selection(show, incident):
    page = show()
    page.drag_over_time(0.75, 0.65)
    assert page.text("#range") == "2026-03-01 04:06:00 to 04:08:00: 7.000 s, 0.06 cores"
    assert page.table()["deflate"][0] == "5.000 s 71.4%"
    page["#groups button"].click()
    assert page.text("#frame") == "all: 2.000 s (100.0%)" and "deflate" not in page.table()
    page["#groups button"].click()
    page["#all-time"].click()
    assert page.text("#frame") == "all: 15.000 s (100.0%)"


def test_the_keyboard_reaches_everything(show, incident):
    page = show()
    page.press(Keys.TAB * 4, Keys.END, Keys.LEFT)
    page.actions().key_down(Keys.SHIFT).send_keys(Keys.LEFT).key_up(Keys.SHIFT).perform()
    assert page.text("#range").startswith("2026-03-01 04:07:00 to 04:09:00")
    page.press(Keys.ESCAPE, "/", "sys_")
    assert page.text("#matched") == "Matched 4.000 s (26.7%)"
    page.press(Keys.TAB * 4, Keys.DOWN * 4, Keys.RIGHT, Keys.ENTER)
    assert page.text("#scope") == "1 found in the stacks of sys_write"
    assert page["#tooltip"].text.startswith("sys_write")
    page.press("c")
    assert page.text("#picked") == "sys_write" and page.text("#callers") == "serve4.000 s"
    page.press(Keys.ESCAPE, "i", Keys.DOWN)
    assert page.text("#frame") == "parse: 6.000 s (40.0%)"


def test_diff(show, oldflame):
    for minute in range(6):
        remember(oldflame, minute, [("main less", 100), ("main gone", 400)] if minute < 4
                 else [("main less", 50), ("main new", 100 * minute)])
    page = show("--base", "2026-03-01 04:00..04:04")
    assert "scaled by 0.5 to the same length" in page.text("#base")
    assert list(page.table().items())[:3] == [("new", ("+9.000 s +90.0%",) * 2),
                                              ("gone", ("-8.000 s -80.0%",) * 2),
                                              ("less", ("-1.000 s -10.0%",) * 2)]
    assert page["#table tr"].text.split("\n")[0].split()[:2] == ["new", "new"]
    assert page.text("#table tr:nth-child(2) .fate") == "gone"
    assert page.text("#table tr:nth-child(3) .sides") == "2.000 s → 1.000 s"
    assert page.text("#whole") == "Shares are of the base's 10.000 s."
    page["#titles th:nth-child(2) button"].click()
    assert list(page.table()) == ["new", "main", "less", "gone"]
    more, same, less = (page.frame_colour(*at) for at in ((0.5, 2), (0.5, 1), (0.95, 2)))
    assert more[0] > more[2] + 50 and less[2] > less[0] + 50 and same[0] == same[2]
    page["#base-widths"].click()
    page.point_at_frame(0.5, 2)
    assert page.text("#frame") == "gone: 8.000 s → 0.000 s (gone)"
    page.drag_over_time(0.2, 0.3)
    assert page.table()["gone"][0] == "-4.000 s -80.0%"


def test_light_and_dark(show, browser, incident):
    if not browser.is_chromium:
        pytest.skip("Firefox's driver cannot change the preferred scheme")

    def brightness():
        colour = page["body"].value_of_css_property("background-color")
        return int(re.search(r"\d+", colour)[0]), page.frame_colour(0.5, 0)[0]
    page = show(scheme="dark", width=700)
    assert max(brightness()) < 100
    page["#dark"].click()
    assert min(brightness()) > 200


def test_names_stay_text(show, tmp_path):
    name = "</script><!--<script><img src=x onerror=console.error(1)>&amp;\"\\\u2028é"
    labels = {"host": name, "service_name": name}
    page = show(save(tmp_path / "p.pb.gz", [([f"{name}:1"], 3, labels), ("a", 1), ([], 1)],
                     types=[(name, name)]))
    page.point_at_frame(0.4, 2)
    assert list(page.table()) == [name, "a"]
    assert all(name in page.text(part) for part in ("#when", "#amount", "#groups", "#tooltip"))
    assert page.driver.execute_script("return document.images.length") == 0


def test_a_long_history_and_a_deep_stack(show, oldflame):
    for minute in range(400):
        remember(oldflame, minute, [([f"f{n}" for n in range(2000 if minute == 0 else 1)], 100)])
    page = show()
    assert page.text("#frame") == "all: 400.00 s (100.0%)"
    page.drag_over_time(0.004, 0.005)
    assert page.text("#range").startswith("2026-03-01 04:00:00 to 04:05:00: 5.00 s")
    page.driver.execute_script("document.getElementById('scroller').scrollTop = 1500 * 19")
    page.point_at_frame(0.1, 3)
    assert page.text("#frame") == "f1502: 1.00 s (20.0%)"


def test_record_writes_a_page(show, browser, warm_oldflame, program):
    done = warm_oldflame("record", "-F", 999, "-o", "direct.HTML", "--", program("chain"))
    assert (done.returncode, done.stderr) == (0, "")
    browser.open(warm_oldflame.folder / "direct.HTML")
    assert next(iter(browser.table())) == "count_down"
    assert re.search(r"burn\.h:\d+", browser.text("#table td"))
    assert "whole stacks" in browser.text("#quality")

    assert warm_oldflame("record", "-F", 1, "-o", "idle.html", "--", "true").returncode == 0
    browser.open(warm_oldflame.folder / "idle.html")
    assert browser.text("#frame") == "all: 0.0 ms (0.0%)"


def test_the_view_survives_reload_and_back(show, incident):
    def seen():
        return page.table(), page.text("#matched"), page.text("#range"), \
            page["#search"].get_property("value")
    page = show()
    steps = [seen()]
    for step in (lambda: page.drag_over_time(0.55, 0.85), lambda: page["#groups button"].click(),
                 lambda: page.click_frame(0.2, 4), lambda: page["#search"].send_keys("pars")):
        step()
        steps.append(seen())
        assert steps[-1] != steps[-2]
    page.driver.refresh()
    while steps[1:]:
        assert seen() == steps.pop()
        page.driver.back()
    assert seen() == steps[0]


def test_numbers_are_those_of_report(show, oldflame, incident):
    page = show()
    page.drag_over_time(0.55, 0.85)
    page["#groups button"].click()
    expected = table(oldflame, "--since", "2026-03-01 04:05", "--until", "04:09", "--service",
                     "shop")
    assert {name: tuple(round(float(cell.split()[0]) * 1000) * MS for cell in cells)
            for name, cells in page.table().items()} == expected


def test_services_follow_the_time(show, oldflame):
    for minute in range(2):
        remember(oldflame, minute,
                 [(f"main f{n}", 100 - n, {"service_name": f"s{n}"}) for n in range(11)]
                 if minute == 0 else [("main late", 10, {"service_name": "s1"})])
    page = show()
    assert page.text("#peak") == "Peak: 0.17 cores at 2026-03-01 04:00:00, 10.450 s in 60 s"
    page["#all-groups option:last-child"].click()
    assert list(page.table()) == ["f10", "main"] and not page["#empty"].is_displayed()
    page.click_frame(0.5, 3)
    page.drag_over_time(0.7, 0.8)
    assert page["#empty"].text == "s10 has no samples in this time."
    assert page.text("#groups").split()[:4] == ["s1", "100.0%s0", "0.0%s2", "0.0%s3"]
    page["#all-time"].click()
    assert page.text("#scope") == "2", "the zoom that had vanished stays away"
    page.actions().context_click(page["#timeline"]).perform()
    assert page.text("#range") == "Drag to select a time"


def test_inverting_keeps_the_zoom(show, incident):
    page = show()
    page.click_frame(0.9, 1)
    page["#invert"].click()
    assert page.text("#frame") == "all in cron: 5.000 s (33.3%)"
    assert list(page.table()) == ["deflate", "main"]
    page["#invert"].click()
    assert page.text("#frame") == "cron: 5.000 s (33.3%)"


def test_from_a_row_to_callers_callees_and_frames(show, incident):
    page = show()
    page["#table button"].click()
    assert [page[part].text.split() for part in ("#callers", "#callees")] == [
        ["serve", "6.000", "s", "parse", "2.000", "s"], ["parse", "2.000", "s"]]
    page["#callers button"].click()
    page["#callers button"].click()
    assert page.text("#picked") == "main"
    for total in ("10.000", "5.000"):
        page["#next"].click()
        assert page.text("#frame").startswith(f"main: {total} s")
    page["#unzoom"].click()
    page["#graph-callees"].click()
    page.point_at_frame(0.9, 1)
    assert (page.text("#graph-title"), page.text("#frame")) == ("Callees of main",
                                                                "main: 15.000 s (100.0%)")
    page["#table button"].click()
    page["#groups button:last-child"].click()
    assert not page["#details"].is_displayed(), "parse is not in that service"


def test_search_is_literal_and_within_the_zoom(show, tmp_path):
    page = show(save(tmp_path / "p.pb.gz",
                     [("[truncated] operator()", 30, SHOP), ("main operator", 20, SHOP),
                      ("main tar", 50, {"service_name": "operator()"})]))
    for text in (" [truncated] ", "operator()"):
        page["#search"].send_keys(Keys.BACKSPACE * 20, text)
        assert page.text("#matched") == "Matched 300.0 ms (30.0%)"
    page.driver.execute_script("location.hash = 'search=operator()&zoom=shop'")
    wait_until(lambda: page.text("#matched") == "Matched 300.0 ms (60.0%) of the zoom", "the zoom")


@pytest.fixture
def deploy(oldflame):
    for minute in range(4):
        remember(oldflame, minute, [(["main:1", f"{LONG}:1234"], 100000 + 30000 * minute, SHOP),
                                    *((f"main f{n}", 9, {"service_name": f"s{n}"})
                                      for n in range(70))])
    return "--base", "2026-03-01 04:00..04:02"


@WIDTHS
@pytest.mark.parametrize("compares", [False, True])
def test_all_can_be_read_and_touched(show, deploy, width, compares):
    page = show(*deploy * compares, width=width)
    page.tap("#timeline", 0.9, 40)
    assert page.text("#range").startswith("2026-03-01 04:03:00 to 04:04:00")
    page.tap("#flame", 0.5, 3 * 19 + 9)
    page.tap("#inspect")
    assert page["#picked"].text == LONG and page["#lines"].text.startswith(f"/src/{LONG}.c:1234")
    assert not page["#tooltip"].is_displayed()
    for part in ("#matched", "#picked", "#lines", "#peak", "#range", "#frame span",
                 "#table td:nth-child(2)",
                 "#table td:nth-child(3)", "#amount", "#scope"):
        assert page.is_readable(part), part
    assert page.driver.execute_script("return document.documentElement.scrollWidth") <= width


def test_the_table_starts_at_its_top(show, deploy):
    page = show()
    page.driver.execute_script("arguments[0].scrollTop = 300", page["#rows"])
    assert page["#rows"].get_property("scrollTop") == 300
    page.drag_over_time(0.1, 0.4)
    assert page["#rows"].get_property("scrollTop") == 0


@pytest.mark.skipif(not BROWSERS, reason="needs speedscope, which `make check-browsers` installs")
def test_speedscope_opens_the_timeline(browser, oldflame, incident):
    report(oldflame, "-o", "out.speedscope.json")
    # As its own command hands a file over.
    encoded = base64.b64encode((oldflame.folder / "out.speedscope.json").read_bytes()).decode()
    loader = oldflame.folder / "load.js"
    loader.write_text(f"speedscope.loadFileFromBase64('out.speedscope.json', '{encoded}')")
    index = Path(BROWSERS) / "node_modules/speedscope/dist/release/index.html"
    browser.driver.get(f"{index.as_uri()}#localProfilePath={loader}&view=sandwich")
    wait_until(lambda: "sys_write" in browser["body"].text, "speedscope's table")
    shown = " ".join(browser["body"].text.split())
    assert "shop (1/2)" in shown
    assert "6.00s (60%) 6.00s (60%) parse" in shown
    assert "10.00s (100%) 0.00ns (<0.01%) main" in shown
    browser.complaints()


@pytest.mark.skipif(not BROWSERS, reason="needs axe, which `make check-browsers` installs")
@WIDTHS
@pytest.mark.parametrize("compares, is_dark", [(False, False), (True, False), (True, True)])
def test_accessibility(show, deploy, width, compares, is_dark):
    page = show(*deploy * compares, width=width)
    page["#table button"].click()
    if is_dark:
        page["#dark"].click()
    page.settle()
    page.driver.execute_script((Path(BROWSERS) / "node_modules/axe-core/axe.min.js").read_text() +
                               ";window.axe = this.axe")
    assert page.driver.execute_async_script(
        "axe.run().then(found => arguments[0]("
        "    found.violations.map(each => [each.id, each.nodes[0].html])))") == []
