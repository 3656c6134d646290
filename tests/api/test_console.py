"""The console, in Chromium."""

import shutil
from contextlib import contextmanager
from threading import Thread

import pytest
from playwright.sync_api import expect, sync_playwright
from pydantic import SecretStr

from duecast.api.server import http_server, listen
from tests.support.events import draw
from tests.support.queries import Served, late_payer

MARKUP = '../<img src="x"> &amp; ação#?'
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    busy = [draw(f"<b>{n}</b>", 199, user="busy") for n in range(25)]
    return Served(tmp_path_factory.mktemp("book"), [*late_payer(MARKUP), *busy])


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "chromium is not on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@contextmanager
def opened(browser, app):
    """Also fails on a script error, a breach of the content policy or an outside request."""
    with listen("127.0.0.1", 0) as listener, browser.new_page() as page:
        origin, server = f"http://127.0.0.1:{listener.getsockname()[1]}/", http_server(app)
        thread = Thread(target=server.run, args=([listener],))
        thread.start()
        errors, urls = [], []
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda said: said.type == "error" and errors.append(said.text))
        page.on("request", lambda request: urls.append(request.url))
        try:
            assert "default-src 'none'" in page.goto(origin).headers["content-security-policy"]
            yield page, urls
        finally:
            server.should_exit = True
            thread.join()
    assert [error for error in errors if "status of 4" not in error] == []
    assert all(url.startswith(origin) for url in urls)


def test_from_the_book_to_a_user(browser, served):
    answer = served.queries.explain(MARKUP)
    with opened(browser, served.app()) as (page, _):

        def card(title):
            return page.get_by_role("region", name=title)

        def find(user):
            page.get_by_label("User id").fill(user)
            page.keyboard.press("Enter")

        expect(page.locator("dd")).to_have_text(["2", "1", "1", "0"])
        expect(card("Score distribution").locator("rect")).to_have_count(2)
        expect(card("Newest warnings")).to_contain_text("61 days past due")
        card("Newest warnings").get_by_role("link", name=MARKUP).first.click()

        expect(page.locator("h1")).to_have_text(MARKUP)
        expect(page.locator("dd").first).to_have_text(str(answer.score))
        expect(card("Reasons")).to_contain_text(answer.reasons[0].text)
        expect(card("Open transactions")).to_contain_text("350.00 EUR")
        expect(card("Delay curve").locator("path").first).to_be_visible()
        line = card("Score over time").locator("path").last.get_attribute("d")
        assert line.count("H") == len(served.index.history(MARKUP).scores)
        assert "NaN" not in page.content()
        expect(page.locator("main img")).to_have_count(0)

        find("busy")
        page.get_by_role("button", name="Show more").click()
        expect(card("Open transactions").locator("tbody tr")).to_have_count(25)
        expect(page.locator("main b")).to_have_count(0)
        find("nobody")
        expect(page.get_by_role("alert")).to_have_text("there is no account for user 'nobody'")


def test_it_asks_for_the_token_and_keeps_it_out_of_urls(browser, served):
    token = "0123456789abcdef"
    with opened(browser, served.app(SecretStr(token))) as (page, urls):
        for typed, shown in (("mistyped", "That token is wrong."), (token, "The book")):
            page.get_by_label("Token", exact=True).fill(typed)
            page.keyboard.press("Enter")
            expect(page.locator("main")).to_contain_text(shown)
    assert not any(token in url for url in urls)
