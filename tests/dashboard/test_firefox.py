"""The page's main flows in Firefox. It needs Firefox and geckodriver on the path, and Selenium."""

import shutil

import pytest

from scripts.serving import TIMEOUT_MS

webdriver = pytest.importorskip("selenium.webdriver")
support = pytest.importorskip("selenium.webdriver.support.ui")

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
GECKODRIVER = shutil.which("geckodriver")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not (FIREFOX and GECKODRIVER), reason="Firefox is not installed")]

TEXT_OF = "return document.querySelector(arguments[0])?.textContent ?? ''"


class Page:
    def __init__(self, driver):
        self.driver = driver
        self._wait = support.WebDriverWait(driver, TIMEOUT_MS / 1000, poll_frequency=0.05)

    def find(self, selector):
        return self._wait.until(lambda driver: driver.find_element("css selector", selector), selector)

    def wait_for(self, selector, text):
        self._wait.until(lambda driver: text in driver.execute_script(TEXT_OF, selector), f"{selector}: {text}")

    def press(self, *keys):
        webdriver.ActionChains(self.driver).send_keys(*keys).perform()


@pytest.fixture
def page(dashboard):
    options = webdriver.FirefoxOptions()
    options.binary_location = FIREFOX
    options.add_argument("--headless")
    with webdriver.Firefox(options, webdriver.FirefoxService(GECKODRIVER)) as driver:
        driver.get(dashboard.address)
        yield Page(driver)


def test_a_lesson_is_watched_hidden_stopped_and_listed_and_both_kinds_of_game_are_played(page, dashboard):
    page.find("[name=population]")
    page.find("#start").click()
    page.wait_for("#showing", "Generation 1")
    page.find("#pause").click()
    page.wait_for("#status", "Paused")
    page.find("#pause").click()

    first_tab = page.driver.current_window_handle
    page.driver.execute_script("document.onvisibilitychange = () => (window.wasHidden ||= document.hidden)")
    page.driver.switch_to.new_window("tab")
    done = dashboard.wait_until(bool)["generations"]
    dashboard.wait_until(lambda state: state["generations"] > done + 1)
    page.driver.switch_to.window(first_tab)
    assert page.driver.execute_script("return window.wasHidden")
    page.find("#stop").click()
    page.wait_for("#status", "the champion passed")

    page.find("nav [href='#runs']").click()
    page.wait_for("#runs-success .u-legend", "jump-runner-3-ga")
    page.find("#run-list button:nth-child(2)").click()  # Play against
    page.wait_for("#standing", "to start")
    page.driver.execute_script("document.getElementById('play-env').focus()")
    page.press(" ")
    page.wait_for("#standing", "Crashed")
    page.wait_for("#score", "The ghost")

    support.Select(page.find("#play-env")).select_by_visible_text("dots-and-boxes")
    page.wait_for("#standing", "Your move")
    page.find("#moves [value='7']").click()
    page.wait_for("#verdict", "Move 1, by Red")
    page.find("#moves :focus")
    page.press(webdriver.Keys.RIGHT, webdriver.Keys.ENTER)
    page.wait_for("#verdict", "Move 3, by Red")
