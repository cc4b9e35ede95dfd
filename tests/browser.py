"""The page, in the words that a person would use."""

import re

from playwright.sync_api import expect

expect.set_options(timeout=60_000)


class Tab:
    def __init__(self, page, server):
        self.page, self.server = page, server
        self.message = page.get_by_role("textbox", name="Message", exact=True)
        self.slider = page.get_by_role("slider", name="Guidance", exact=True)
        self.words = page.locator("#guidance-words")
        self.replies = page.get_by_role("article", name="Reply")
        self.reply = self.replies.last
        self.text = self.reply.locator(".body")
        self.alert = page.locator("#notice").get_by_role("alert")
        self.status = page.locator("#status").get_by_role("status")

    def open(self, chat="new"):
        self.page.goto(f"{self.server.url}/" + (f"?chat={chat}" if chat else ""))
        return self.ready()

    def ready(self):
        expect(self.words).not_to_be_empty()
        expect(self.picker("Persona A")).not_to_have_value("")
        expect(self.picker("Model")).not_to_have_value("")
        return self

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def picker(self, name):
        return self.page.get_by_role("combobox", name=name, exact=True)

    def field(self, name):
        return self.page.get_by_role("textbox", name=re.compile(f"^{name}"))

    def pick(self, name, option):
        self.picker(name).click()
        self.page.get_by_role("option", name=option, exact=True).click()

    def start(self, text):
        count = self.replies.count()
        self.message.fill(text)
        self.message.press("Enter")
        expect(self.replies).to_have_count(count + 1)

    def say(self, text, status="complete"):
        self.start(text)
        self.finished(status)

    def finished(self, status="complete"):
        expect(self.reply).to_have_attribute("data-status", status)
        expect(self.button("Send")).to_be_visible()
